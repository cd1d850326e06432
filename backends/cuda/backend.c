/* CUDA, through the driver API. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler.h"
#include "driver.h"

#define OLDEST_ARCHITECTURE 61      /* the first with DP4A */
#define OLDEST_OVERLAP_DRIVER 12030 /* the first that captures dependent launches */

typedef struct cuda_state {
    int device;
    void *context;
    bool holds_primary;
    void *capture_stream;
    qg_nvrtc nvrtc;
    qg_traits traits;
} cuda_state;

typedef struct cuda_kernel {
    void *module;
    void *function;
} cuda_kernel;

typedef struct cuda_recording {
    void *graph;
    const qg_launch *launches;
    size_t count;
} cuda_recording;

/* As kernels/prelude/cuda.cuh declares it. */
typedef struct launch_args {
    char *slots[SLOT_COUNT];
    char *upcoming;
    uint32_t upcoming_bytes;
    uint32_t params[P_COUNT];
} launch_args;

/* Makes our context current. Relaxed mode keeps our own allocations and module loads from breaking
 * a capture that the caller has under way. */
static qg_status enter(const cuda_state *cuda, int *mode)
{
    *mode = CUDA_CAPTURE_RELAXED;
    QG_TRY(CUDA(cuCtxPushCurrent, cuda->context));

    qg_status status = CUDA(cuThreadExchangeStreamCaptureMode, mode);
    if (status != QG_OK) /* leave() would take the relaxed mode for the caller's, and keep it */
        qg_cuda.cuCtxPopCurrent(&(void *){nullptr});
    return status;
}

static qg_status leave(int *mode, qg_status status)
{
    void *context = nullptr;

    qg_cuda.cuThreadExchangeStreamCaptureMode(mode);
    qg_cuda.cuCtxPopCurrent(&context);
    return status;
}

/* Evaluates a status in our context, and leaves the caller's as it was. */
#define IN_CONTEXT(state, call)                                                                    \
    __extension__({                                                                                \
        int mode;                                                                                  \
        qg_status entered = enter(state, &mode);                                                   \
        entered != QG_OK ? entered : leave(&mode, call);                                           \
    })

/* A release is tried even if our context cannot be entered, since there is no later chance. */
static void release(const cuda_state *cuda, int (*destroy)(void *), void *object)
{
    int mode;
    bool has_entered = enter(cuda, &mode) == QG_OK;

    destroy(object);
    if (has_entered)
        leave(&mode, QG_OK);
}

static qg_status cuda_count(uint32_t *devices)
{
    int count = 0;

    QG_TRY(qg_cuda_load());
    QG_TRY(CUDA(cuDeviceGetCount, &count));
    *devices = (uint32_t)count;
    return count ? QG_OK : QG_FAIL(QG_UNAVAILABLE, "the NVIDIA driver has no device");
}

static qg_status inspect(uint32_t index, cuda_state *cuda)
{
    qg_traits *traits = &cuda->traits;
    uint32_t major = 0;
    uint32_t minor = 0;
    uint32_t integrated = 0;
    size_t memory_bytes = 0;
    const struct {
        int id;
        uint32_t *value;
    } attributes[] = {
        {CUDA_DEVICE_MAJOR, &major},
        {CUDA_DEVICE_MINOR, &minor},
        {CUDA_DEVICE_INTEGRATED, &integrated},
        {CUDA_DEVICE_CACHE_BYTES, &traits->cache_bytes},
        {CUDA_DEVICE_MULTIPROCESSORS, &traits->units},
        {CUDA_DEVICE_BLOCK_SHARED_BYTES, &traits->shared_bytes},
        {CUDA_DEVICE_UNIT_SHARED_BYTES, &traits->unit_shared_bytes},
    };

    *traits = (qg_traits){.max_threads = 1024,
                          .max_binding = INT64_MAX,
                          .max_allocation = INT64_MAX,
                          .sizes_shared_at_launch = true};
    QG_TRY(CUDA(cuDeviceGet, &cuda->device, (int)index));
    QG_TRY(CUDA(cuDeviceGetName, traits->description, sizeof traits->description, cuda->device));
    QG_TRY(CUDA(cuDeviceTotalMem, &memory_bytes, cuda->device));
    for (size_t i = 0; i < QG_COUNT(attributes); i++)
        QG_TRY(
            CUDA(cuDeviceGetAttribute, (int *)attributes[i].value, attributes[i].id, cuda->device));

    int architecture = (int)(10 * major + minor);
    if (architecture < OLDEST_ARCHITECTURE)
        return QG_FAIL(QG_UNAVAILABLE, "%s is sm_%d, and sm_%d is the oldest supported",
                       traits->description, architecture, OLDEST_ARCHITECTURE);
    traits->memory_bytes = memory_bytes;
    traits->integrated = integrated != 0;
    traits->features = qg_cuda_features(architecture);
    if (architecture >= 90 && qg_cuda.version >= OLDEST_OVERLAP_DRIVER)
        traits->features |= QG_HAS_OVERLAP;
    return qg_nvrtc_open(qg_cuda.version / 1000, architecture, &cuda->nvrtc);
}

static qg_status cuda_describe(uint32_t index, qg_traits *traits)
{
    cuda_state cuda = {};
    qg_status status = inspect(index, &cuda);

    *traits = cuda.traits;
    return status;
}

static qg_status cuda_open_stream(void *state, void **stream)
{
    return IN_CONTEXT(state, CUDA(cuStreamCreate, stream, CUDA_STREAM_NON_BLOCKING));
}

static qg_status cuda_wrap_stream([[maybe_unused]] void *state, [[maybe_unused]] void *native)
{
    return QG_OK;
}

static void cuda_close_stream(void *state, void *stream, bool is_wrapped)
{
    if (!is_wrapped)
        release(state, qg_cuda.cuStreamDestroy, stream);
}

static void cuda_close(void *state)
{
    cuda_state *cuda = state;

    if (cuda->capture_stream)
        cuda_close_stream(cuda, cuda->capture_stream, false);
    if (cuda->holds_primary)
        qg_cuda.cuDevicePrimaryCtxRelease(cuda->device);
    free(cuda);
}

static qg_status connect(const qg_open_request *request, cuda_state *cuda)
{
    int device = 0;

    QG_TRY(inspect(request->index, cuda));
    cuda->context = request->context;
    if (!cuda->context) {
        QG_TRY(CUDA(cuDevicePrimaryCtxRetain, &cuda->context, cuda->device));
        cuda->holds_primary = true;
    }
    QG_TRY(IN_CONTEXT(cuda, CUDA(cuCtxGetDevice, &device)));
    if (device != cuda->device)
        return QG_FAIL(QG_INVALID, "context belongs to cuda:%d", device);
    return cuda_open_stream(cuda, &cuda->capture_stream);
}

static qg_status cuda_open(const qg_open_request *request, qg_traits *traits, void **state)
{
    cuda_state *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return QG_OUT_OF_HOST_MEMORY();

    qg_status status = connect(request, cuda);
    if (status != QG_OK) {
        cuda_close(cuda);
        return status;
    }
    *traits = cuda->traits;
    *state = cuda;
    return QG_OK;
}

static qg_status cuda_allocate(void *state, uint64_t bytes, qg_memory *memory)
{
    void *pointer = nullptr;

    QG_TRY(IN_CONTEXT(state, CUDA(cuMemAlloc, &pointer, bytes)));
    *memory = (qg_memory){.handle = pointer, .bytes = bytes, .origin = (uintptr_t)pointer};
    return QG_OK;
}

/* A kernel that touched a wrong address would ruin the whole context, so it is checked here. */
static qg_status find_memory(void *native, uint64_t bytes, qg_memory *memory)
{
    void *first = nullptr;
    void *last = nullptr;

    if (CUDA(cuPointerGetAttribute, &first, CUDA_POINTER_DEVICE_ADDRESS, native) != QG_OK)
        return QG_FAIL(QG_INVALID, "native is no pointer that this device can use: %s", qg_error());
    if (CUDA(cuPointerGetAttribute, &last, CUDA_POINTER_DEVICE_ADDRESS,
             (char *)native + bytes - 1) != QG_OK)
        return QG_FAIL(QG_INVALID, "bytes runs past the allocation: %s", qg_error());
    *memory = (qg_memory){.handle = first, .bytes = bytes, .origin = (uintptr_t)first};
    return QG_OK;
}

static qg_status cuda_wrap(void *state, void *native, uint64_t bytes, qg_memory *memory)
{
    return IN_CONTEXT(state, find_memory(native, bytes, memory));
}

static void cuda_release(void *state, qg_memory *memory, bool is_wrapped)
{
    if (!is_wrapped)
        release(state, qg_cuda.cuMemFree, memory->handle);
}

static char *device_address(qg_binding binding)
{
    return (char *)binding.memory->handle + binding.offset;
}

static qg_status refuse_under_capture(void *stream)
{
    int capture = 0;

    QG_TRY(CUDA(cuStreamIsCapturing, stream, &capture));
    return capture ? QG_FAIL(QG_INVALID,
                             "the queue's stream is being captured, so it cannot be waited for")
                   : QG_OK;
}

static qg_status cuda_finish(void *state, void *stream)
{
    QG_TRY(IN_CONTEXT(state, refuse_under_capture(stream)));
    return IN_CONTEXT(state, CUDA(cuStreamSynchronize, stream));
}

static qg_status cuda_write(void *state, void *stream, qg_binding target, const void *source)
{
    QG_TRY(IN_CONTEXT(state, refuse_under_capture(stream)));
    QG_TRY(IN_CONTEXT(
        state, CUDA(cuMemcpyHtoDAsync, device_address(target), source, target.bytes, stream)));
    return cuda_finish(state, stream);
}

static qg_status cuda_read(void *state, void *stream, qg_binding source, void *target)
{
    QG_TRY(IN_CONTEXT(state, refuse_under_capture(stream)));
    QG_TRY(IN_CONTEXT(
        state, CUDA(cuMemcpyDtoHAsync, target, device_address(source), source.bytes, stream)));
    return cuda_finish(state, stream);
}

static void cuda_discard(void *state, void *handle)
{
    cuda_kernel *kernel = handle;

    if (kernel->module)
        release(state, qg_cuda.cuModuleUnload, kernel->module);
    free(kernel);
}

static qg_status load_kernel(const cuda_state *cuda, const qg_kernel_spec *spec, const void *cubin,
                             cuda_kernel *kernel)
{
    QG_TRY(CUDA(cuModuleLoadData, &kernel->module, cubin));
    QG_TRY(CUDA(cuModuleGetFunction, &kernel->function, kernel->module, "entry"));
    QG_TRY(CUDA(cuFuncSetAttribute, kernel->function, CUDA_FUNCTION_DYNAMIC_SHARED_BYTES,
                (int)cuda->traits.shared_bytes));
    /* Kernels overlap on a multiprocessor only if they split its L1 cache the same way. Those with
     * a mode stream through memory, and need the cache more than the overlap. */
    if ((cuda->traits.features & QG_HAS_OVERLAP) && spec->constants[C_MODE] == 0)
        QG_TRY(CUDA(cuFuncSetAttribute, kernel->function, CUDA_FUNCTION_SHARED_CARVEOUT, 100));
    return QG_OK;
}

static qg_status cuda_build(void *state, const qg_kernel_spec *spec, void **handle)
{
    cuda_state *cuda = state;
    qg_blob cubin;

    QG_TRY(qg_nvrtc_build(&cuda->nvrtc, spec, &cubin));
    cuda_kernel *kernel = calloc(1, sizeof *kernel);
    qg_status status = kernel ? IN_CONTEXT(cuda, load_kernel(cuda, spec, cubin.data, kernel))
                              : QG_OUT_OF_HOST_MEMORY();
    free(cubin.data);
    if (status == QG_OK)
        *handle = kernel;
    else if (kernel)
        cuda_discard(cuda, kernel);
    return status;
}

static qg_status launch_all(const cuda_state *cuda, void *stream, const qg_launch *launches,
                            size_t count)
{
    cuda_launch_attribute overlap = {.id = CUDA_LAUNCH_MAY_OVERLAP, .value = {1}};

    for (const qg_launch *launch = launches; launch < launches + count; launch++) {
        launch_args args;
        void *arguments[] = {&args};
        cuda_launch_config config = {
            .grid = {launch->groups, 1, 1},
            .block = {launch->threads, 1, 1},
            .shared_bytes = launch->shared_bytes,
            .stream = stream,
            .attributes = &overlap,
            .attribute_count = (cuda->traits.features & QG_HAS_OVERLAP) != 0,
        };
        for (size_t slot = 0; slot < SLOT_COUNT; slot++)
            args.slots[slot] = device_address(launch->slots[slot]);
        args.upcoming = launch->upcoming.memory ? device_address(launch->upcoming) : nullptr;
        args.upcoming_bytes = (uint32_t)launch->upcoming.bytes;
        memcpy(args.params, launch->params, sizeof args.params);
        QG_TRY(CUDA(cuLaunchKernelEx, &config, ((cuda_kernel *)launch->kernel)->function, arguments,
                    nullptr));
    }
    return QG_OK;
}

static qg_status cuda_submit(void *state, void *stream, const qg_launch *launches, size_t count)
{
    return IN_CONTEXT(state, launch_all(state, stream, launches, count));
}

static qg_status capture_graph(const cuda_state *cuda, cuda_recording *recording)
{
    void *graph = nullptr;

    QG_TRY(CUDA(cuStreamBeginCapture, cuda->capture_stream, CUDA_CAPTURE_RELAXED));
    qg_status status =
        launch_all(cuda, cuda->capture_stream, recording->launches, recording->count);
    int ended = qg_cuda.cuStreamEndCapture(cuda->capture_stream, &graph);
    if (status == QG_OK)
        status = qg_cuda_check(ended, "cuStreamEndCapture");
    if (status == QG_OK)
        status = CUDA(cuGraphInstantiateWithFlags, &recording->graph, graph, 0);
    if (graph)
        qg_cuda.cuGraphDestroy(graph);
    return status;
}

static qg_status cuda_record(void *state, const qg_launch *launches, size_t count, void **handle)
{
    cuda_recording *recording = malloc(sizeof *recording);
    if (!recording)
        return QG_OUT_OF_HOST_MEMORY();

    *recording = (cuda_recording){.launches = launches, .count = count};
    qg_status status = IN_CONTEXT(state, capture_graph(state, recording));
    if (status == QG_OK)
        *handle = recording;
    else
        free(recording);
    return status;
}

/* A graph cannot be launched into another's capture, so there its kernels are. */
static qg_status launch_graph(const cuda_state *cuda, void *stream, const cuda_recording *recording)
{
    int capture = 0;

    QG_TRY(CUDA(cuStreamIsCapturing, stream, &capture));
    if (capture)
        return launch_all(cuda, stream, recording->launches, recording->count);
    return CUDA(cuGraphLaunch, recording->graph, stream);
}

static qg_status cuda_replay(void *state, void *stream, void *recording)
{
    return IN_CONTEXT(state, launch_graph(state, stream, recording));
}

static void cuda_forget(void *state, void *recording)
{
    release(state, qg_cuda.cuGraphExecDestroy, ((cuda_recording *)recording)->graph);
    free(recording);
}

const qg_backend qg_cuda_backend = {
    .name = "cuda",
    .count = cuda_count,
    .describe = cuda_describe,
    .open = cuda_open,
    .close = cuda_close,
    .allocate = cuda_allocate,
    .wrap = cuda_wrap,
    .release = cuda_release,
    .write = cuda_write,
    .read = cuda_read,
    .finish = cuda_finish,
    .open_stream = cuda_open_stream,
    .wrap_stream = cuda_wrap_stream,
    .close_stream = cuda_close_stream,
    .build = cuda_build,
    .discard = cuda_discard,
    .submit = cuda_submit,
    .record = cuda_record,
    .replay = cuda_replay,
    .forget = cuda_forget,
};
