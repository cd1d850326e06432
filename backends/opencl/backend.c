/* OpenCL: memory, queues and launches. */
#include <stdlib.h>
#include <string.h>

#include "driver.h"

/* As kernels/prelude/opencl.cl declares it. */
typedef struct launch_args {
    cl_ulong offsets[SLOT_COUNT];
    cl_uint params[P_COUNT + 1];
} launch_args;

static qg_status opencl_describe(uint32_t index, qg_traits *traits)
{
    qg_opencl_device device;
    return qg_opencl_find(nullptr, index, &device, traits);
}

static qg_status connect(const qg_open_request *request, qg_traits *traits,
                         qg_opencl_device *device)
{
    cl_platform_id platform = nullptr;

    QG_TRY(qg_opencl_find(request->context, request->index, device, traits));
    device->context = request->context;
    if (device->context)
        return OPENCL(clRetainContext, device->context);

    QG_TRY(OPENCL(clGetDeviceInfo, device->id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id),
                  &platform, nullptr));
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)platform, 0};
    return OPENCL_CREATE(device->context, clCreateContext, properties, 1, &device->id, nullptr,
                         nullptr);
}

static qg_status opencl_open(const qg_open_request *request, qg_traits *traits, void **state)
{
    qg_opencl_device *device = calloc(1, sizeof *device);
    if (!device)
        return QG_OUT_OF_HOST_MEMORY();

    qg_status status = connect(request, traits, device);
    if (status == QG_OK)
        *state = device;
    else
        free(device);
    return status;
}

static void opencl_close(void *state)
{
    qg_opencl.clReleaseContext(((qg_opencl_device *)state)->context);
    free(state);
}

static qg_status opencl_allocate(void *state, uint64_t bytes, qg_memory *memory)
{
    const qg_opencl_device *device = state;
    cl_mem buffer = nullptr;

    QG_TRY(
        OPENCL_CREATE(buffer, clCreateBuffer, device->context, CL_MEM_READ_WRITE, bytes, nullptr));
    *memory = (qg_memory){.handle = buffer, .bytes = bytes, .space = buffer};
    return QG_OK;
}

static qg_status opencl_wrap(void *state, void *native, uint64_t bytes, qg_memory *memory)
{
    cl_context context = nullptr;
    cl_mem parent = nullptr;
    void *host = nullptr;
    size_t size = 0;
    size_t origin = 0;

    QG_TRY(
        OPENCL(clGetMemObjectInfo, native, CL_MEM_CONTEXT, sizeof(cl_context), &context, nullptr));
    QG_TRY(OPENCL(clGetMemObjectInfo, native, CL_MEM_SIZE, sizeof size, &size, nullptr));
    QG_TRY(OPENCL(clGetMemObjectInfo, native, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem), &parent,
                  nullptr));
    QG_TRY(OPENCL(clGetMemObjectInfo, native, CL_MEM_OFFSET, sizeof origin, &origin, nullptr));
    QG_TRY(OPENCL(clGetMemObjectInfo, native, CL_MEM_HOST_PTR, sizeof host, &host, nullptr));
    if (context != ((qg_opencl_device *)state)->context)
        return QG_FAIL(QG_INVALID,
                       "native belongs to another cl_context: open the device with that one");
    if (bytes > size)
        return QG_FAIL(QG_INVALID, "bytes is %zu, and the cl_mem holds %zu", (size_t)bytes, size);
    QG_TRY(OPENCL(clRetainMemObject, native));
    *memory = (qg_memory){.handle = native, .bytes = bytes, .origin = (uintptr_t)host};
    if (!host) { /* a driver may use the caller's host memory directly, at whatever alignment */
        memory->space = parent ? parent : native;
        memory->origin = origin;
    }
    return QG_OK;
}

static void opencl_release([[maybe_unused]] void *state, qg_memory *memory,
                           [[maybe_unused]] bool is_wrapped)
{
    qg_opencl.clReleaseMemObject(memory->handle);
}

static qg_status opencl_finish([[maybe_unused]] void *state, void *stream)
{
    return OPENCL(clFinish, stream);
}

/* A blocking write promises only that the source may be reused; other queues need it complete. */
static qg_status opencl_write(void *state, void *stream, qg_binding target, const void *source)
{
    QG_TRY(OPENCL(clEnqueueWriteBuffer, stream, target.memory->handle, CL_TRUE, target.offset,
                  target.bytes, source, 0, nullptr, nullptr));
    return opencl_finish(state, stream);
}

static qg_status opencl_read([[maybe_unused]] void *state, void *stream, qg_binding source,
                             void *target)
{
    return OPENCL(clEnqueueReadBuffer, stream, source.memory->handle, CL_TRUE, source.offset,
                  source.bytes, target, 0, nullptr, nullptr);
}

static qg_status opencl_open_stream(void *state, void **stream)
{
    const qg_opencl_device *device = state;
    return OPENCL_CREATE(*stream, clCreateCommandQueue, device->context, device->id, 0);
}

static qg_status opencl_wrap_stream(void *state, void *native)
{
    const qg_opencl_device *device = state;
    cl_command_queue_properties properties = 0;
    cl_context context = nullptr;
    cl_device_id id = nullptr;

    if (!native)
        return QG_FAIL(QG_INVALID, "native must be a cl_command_queue");
    QG_TRY(OPENCL(clGetCommandQueueInfo, native, CL_QUEUE_CONTEXT, sizeof(cl_context), &context,
                  nullptr));
    QG_TRY(
        OPENCL(clGetCommandQueueInfo, native, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, nullptr));
    QG_TRY(OPENCL(clGetCommandQueueInfo, native, CL_QUEUE_PROPERTIES, sizeof properties,
                  &properties, nullptr));
    if (context != device->context || id != device->id)
        return QG_FAIL(QG_INVALID, "native belongs to another cl_context or device");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return QG_FAIL(QG_INVALID, "native is an out-of-order queue");
    return OPENCL(clRetainCommandQueue, native);
}

static void opencl_close_stream([[maybe_unused]] void *state, void *stream,
                                [[maybe_unused]] bool is_wrapped)
{
    qg_opencl.clReleaseCommandQueue(stream);
}

static void opencl_discard([[maybe_unused]] void *state, void *kernel)
{
    qg_opencl.clReleaseKernel(kernel);
}

static qg_status opencl_submit([[maybe_unused]] void *state, void *stream,
                               const qg_launch *launches, size_t count)
{
    for (const qg_launch *launch = launches; launch < launches + count; launch++) {
        launch_args args = {};
        size_t local = launch->threads;
        size_t global = local * launch->groups;

        for (cl_uint slot = 0; slot < SLOT_COUNT; slot++) {
            args.offsets[slot] = launch->slots[slot].offset;
            QG_TRY(OPENCL(clSetKernelArg, launch->kernel, slot, sizeof(cl_mem),
                          &launch->slots[slot].memory->handle));
        }
        memcpy(args.params, launch->params, sizeof launch->params);
        QG_TRY(OPENCL(clSetKernelArg, launch->kernel, SLOT_COUNT, sizeof args, &args));
        QG_TRY(OPENCL(clEnqueueNDRangeKernel, stream, launch->kernel, 1, nullptr, &global, &local,
                      0, nullptr, nullptr));
    }
    return OPENCL(clFlush, stream);
}

const qg_backend qg_opencl_backend = {
    .name = "opencl",
    .count = qg_opencl_count,
    .describe = opencl_describe,
    .open = opencl_open,
    .close = opencl_close,
    .allocate = opencl_allocate,
    .wrap = opencl_wrap,
    .release = opencl_release,
    .write = opencl_write,
    .read = opencl_read,
    .finish = opencl_finish,
    .open_stream = opencl_open_stream,
    .wrap_stream = opencl_wrap_stream,
    .close_stream = opencl_close_stream,
    .build = qg_opencl_build,
    .discard = opencl_discard,
    .submit = opencl_submit,
};
