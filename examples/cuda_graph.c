/* A projection on the caller's CUDA stream and memory, captured in the caller's graph. */
#include <cuda_runtime_api.h>
#include <quadriga.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static void require(qg_status status)
{
    if (status != QG_OK)
        fail(qg_error());
}

static void require_cuda(cudaError_t error)
{
    if (error != cudaSuccess)
        fail(cudaGetErrorString(error));
}

int main(void)
{
    const float matrix[2][4] = {{1, 1, 1, 1}, {1, 0, -1, 0}};
    float *memory = NULL; /* x, then y */
    cudaStream_t stream = NULL;
    cudaGraph_t graph = NULL;
    cudaGraphExec_t runnable = NULL;
    qg_device *device = NULL;
    qg_queue *queue = NULL;
    qg_buffer *buffer = NULL;
    qg_weights *weights = NULL;

    /* The library shares the runtime's primary context. */
    require(qg_device_open(&(qg_device_params){.name = "cuda:0"}, &device));
    require_cuda(cudaStreamCreate(&stream));
    require_cuda(cudaMalloc((void **)&memory, 6 * sizeof *memory));
    require(qg_queue_wrap(device, stream, &queue));
    require(qg_buffer_wrap(device, memory, 6 * sizeof *memory, &buffer));
    require(qg_weights_upload(device, &(qg_weights_params){QG_F32, 2, 4, matrix, sizeof matrix},
                              &weights));

    require_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    require(qg_matmul(queue, &(qg_matmul_params){.weights = weights,
                                                 .batch = 1,
                                                 .x = {buffer, QG_F32},
                                                 .y = {buffer, QG_F32, 4 * sizeof *memory}}));
    require_cuda(cudaStreamEndCapture(stream, &graph));
    require_cuda(cudaGraphInstantiateWithFlags(&runnable, graph, 0));

    for (int step = 1; step <= 2; step++) {
        const float x[4] = {(float)step, 2, 3, 4};
        float y[2] = {0};
        require_cuda(cudaMemcpyAsync(memory, x, sizeof x, cudaMemcpyHostToDevice, stream));
        require_cuda(cudaGraphLaunch(runnable, stream));
        require_cuda(cudaMemcpyAsync(y, memory + 4, sizeof y, cudaMemcpyDeviceToHost, stream));
        require_cuda(cudaStreamSynchronize(stream));
        printf("%g %g\n", y[0], y[1]); /* 10 -2, then 11 -1 */
    }
    require_cuda(cudaGraphExecDestroy(runnable));
    require_cuda(cudaGraphDestroy(graph));
    qg_device_close(device);
    require_cuda(cudaFree(memory));
    require_cuda(cudaStreamDestroy(stream));
}
