/* Projects a token through one matrix of a model: example-matmul MODEL.gguf TENSOR */
#include <quadriga.h>
#include <stdio.h>
#include <stdlib.h>

static void require(qg_status status)
{
    if (status == QG_OK)
        return;
    fprintf(stderr, "%s\n", qg_error());
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    qg_gguf *model = NULL;
    qg_device *device = NULL;
    qg_weights *weights = NULL;
    qg_view x = {.type = QG_F32};
    qg_view y = {.type = QG_F32};
    float result = 0;

    if (argc != 3)
        return fputs("usage: example-matmul MODEL.gguf TENSOR\n", stderr), EXIT_FAILURE;
    require(qg_gguf_open(argv[1], &model));
    const qg_gguf_tensor *tensor = qg_gguf_find_tensor(model, argv[2]);
    if (!tensor)
        return fputs("the model has no such tensor\n", stderr), EXIT_FAILURE;
    qg_weights_params matrix = {.type = tensor->type,
                                .rows = tensor->rows,
                                .cols = tensor->dims[0],
                                .data = tensor->data,
                                .bytes = tensor->bytes};

    require(qg_device_open(&(qg_device_params){.name = "auto"}, &device));
    require(qg_weights_upload(device, &matrix, &weights));
    require(qg_buffer_create(device, matrix.cols * sizeof(float), &x.buffer));
    require(qg_buffer_create(device, matrix.rows * sizeof(float), &y.buffer));

    qg_queue *queue = qg_device_queue(device);
    float *token = calloc(matrix.cols, sizeof *token);
    if (!token)
        return EXIT_FAILURE;
    token[0] = 1;
    require(qg_buffer_write(queue, x.buffer, 0, token, matrix.cols * sizeof *token));
    require(qg_matmul(queue, &(qg_matmul_params){.weights = weights, .x = x, .y = y, .batch = 1}));
    require(qg_buffer_read(queue, y.buffer, 0, &result, sizeof result));
    printf("the first weight, on %s: %g\n", qg_device_describe(device)->name, result);

    free(token);
    qg_device_close(device);
    qg_gguf_close(model);
    return EXIT_SUCCESS;
}
