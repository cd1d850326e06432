/* A libcuda and NVRTC that keep memory and run no kernels, so that the CUDA backend's error paths
 * are tested where there is no GPU. It aborts on the misuses that those paths risk. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/driver.h"
#include "stand_in_cuda.h"

#define DEVICES 8 /* more than a list of devices has room to spare for */
#define ARCHITECTURE 90
#define CUBIN "cubin"

static thread_local void *context;
static thread_local int capture_mode;

static int require(bool condition, const char *misuse)
{
    if (!condition) {
        fprintf(stderr, "stand-in CUDA: %s\n", misuse);
        abort();
    }
    return 0;
}

static int in_context(void)
{
    return require(context != nullptr, "a call without a context");
}

static int give(int *place, int value)
{
    *place = value;
    return 0;
}

static int give_size(size_t *place, size_t value)
{
    *place = value;
    return 0;
}

static int give_pointer(void **place, void *value)
{
    *place = value;
    return 0;
}

static int create(void **object, size_t bytes)
{
    *object = calloc(bytes, 1);
    return *object ? in_context() : CUDA_OUT_OF_MEMORY;
}

static int destroy(void *object)
{
    free(object);
    return 0;
}

static int copy(void *target, const void *source, size_t bytes)
{
    memcpy(target, source, bytes);
    return 0;
}

static int attribute(int id)
{
    switch (id) {
    case CUDA_DEVICE_MAJOR:
        return ARCHITECTURE / 10;
    case CUDA_DEVICE_MULTIPROCESSORS:
        return 132;
    case CUDA_DEVICE_UNIT_SHARED_BYTES:
        return 228 << 10;
    case CUDA_DEVICE_BLOCK_SHARED_BYTES:
        return 227 << 10;
    default:
        return 0;
    }
}

static int push_context(void *pushed)
{
    require(!context, "a context was left current");
    require(capture_mode != CUDA_CAPTURE_RELAXED, "the caller's capture mode was left relaxed");
    context = pushed;
    return 0;
}

static int pop_context(void **popped)
{
    in_context();
    *popped = context;
    return give_pointer(&context, nullptr);
}

static int exchange_mode(int *mode)
{
    int previous = capture_mode;

    capture_mode = *mode;
    return give(mode, previous);
}

/* A stream is one int: whether it is being captured. */
static int set_capture(void *stream, bool is_capturing)
{
    require(*(int *)stream != is_capturing, "a capture was begun or ended twice");
    return give(stream, is_capturing);
}

static int ordinals[DEVICES] = {0, 1, 2, 3, 4, 5, 6, 7}; /* each is its device's context */

/* The parameters that a function ignores at its end are left out, as the calling convention allows.
 */
#define EXPORT(name, parameters, result)                                                           \
    __attribute__((visibility("default"))) int name parameters                                     \
    {                                                                                              \
        return (result);                                                                           \
    }

/* clang-format off */
/* NOLINTBEGIN(misc-use-internal-linkage): dlsym finds these */
EXPORT(cuInit, (void), 0)
EXPORT(cuGetErrorString, (void), 1)
EXPORT(cuDriverGetVersion, (int *version), give(version, 13000))
EXPORT(cuDeviceGetCount, (int *count), give(count, DEVICES))
EXPORT(cuDeviceGet, (int *device, int index), give(device, index))
EXPORT(cuDeviceGetName, (char *name), copy(name, STAND_IN_NAME, sizeof STAND_IN_NAME))
EXPORT(cuDeviceGetAttribute, (int *value, int id), give(value, attribute(id)))
EXPORT(cuDeviceTotalMem_v2, (size_t *bytes), give_size(bytes, (size_t)1 << 30))
EXPORT(cuDevicePrimaryCtxRetain, (void **made, int device), give_pointer(made, &ordinals[device]))
EXPORT(cuDevicePrimaryCtxRelease_v2, (void), 0)
EXPORT(cuCtxPushCurrent_v2, (void *pushed), push_context(pushed))
EXPORT(cuCtxPopCurrent_v2, (void **popped), pop_context(popped))
EXPORT(cuCtxGetDevice, (int *device), in_context() || give(device, *(int *)context))
EXPORT(cuMemAlloc_v2, (void **memory, size_t bytes), create(memory, bytes))
EXPORT(cuMemFree_v2, (void *memory), destroy(memory))
EXPORT(cuMemcpyHtoDAsync_v2, (void *to, void *from, size_t bytes), copy(to, from, bytes))
EXPORT(cuMemcpyDtoHAsync_v2, (void *to, void *from, size_t bytes), copy(to, from, bytes))
EXPORT(cuPointerGetAttribute, (void **value, int id, void *pointer),
       id != CUDA_POINTER_DEVICE_ADDRESS || give_pointer(value, pointer))
EXPORT(cuStreamCreate, (void **stream), create(stream, sizeof(int)))
EXPORT(cuStreamDestroy_v2, (void *stream), destroy(stream))
EXPORT(cuStreamSynchronize, (void), in_context())
EXPORT(cuStreamIsCapturing, (int *stream, int *status), give(status, *stream))
EXPORT(cuStreamBeginCapture_v2, (void *stream), set_capture(stream, true))
EXPORT(cuStreamEndCapture, (void *stream, void **graph), set_capture(stream, false) || create(graph, 1))
EXPORT(cuThreadExchangeStreamCaptureMode, (int *mode), exchange_mode(mode))
EXPORT(cuGraphInstantiateWithFlags, (void **executable), create(executable, 1))
EXPORT(cuGraphLaunch, (void), in_context())
EXPORT(cuGraphExecDestroy, (void *executable), destroy(executable))
EXPORT(cuGraphDestroy, (void *graph), destroy(graph))
EXPORT(cuModuleLoadData, (void **module, const char *cubin),
       require(strcmp(cubin, CUBIN) == 0, "damaged machine code") || create(module, 1))
EXPORT(cuModuleUnload, (void *module), destroy(module))
EXPORT(cuModuleGetFunction, (void **function, void *module), give_pointer(function, module))
EXPORT(cuFuncSetAttribute, (void), in_context())
EXPORT(cuLaunchKernelEx, (void), in_context())

EXPORT(nvrtcVersion, (int *major, int *minor), give(major, 13) || give(minor, 0))
EXPORT(nvrtcGetNumSupportedArchs, (int *count), give(count, 1))
EXPORT(nvrtcGetSupportedArchs, (int *architectures), give(architectures, ARCHITECTURE))
EXPORT(nvrtcCreateProgram, (void **program), give_pointer(program, malloc(1)))
EXPORT(nvrtcCompileProgram, (void), 0)
EXPORT(nvrtcGetProgramLogSize, (void *program, size_t *bytes), !program || give_size(bytes, 1))
EXPORT(nvrtcGetProgramLog, (void *program, char *log), !program || copy(log, "", 1))
EXPORT(nvrtcGetCUBINSize, (void *program, size_t *bytes), !program || give_size(bytes, sizeof CUBIN))
EXPORT(nvrtcGetCUBIN, (void *program, char *code), !program || copy(code, CUBIN, sizeof CUBIN))
EXPORT(nvrtcDestroyProgram, (void **program), destroy(*program) || give_pointer(program, nullptr))
/* clang-format on */
/* NOLINTEND(misc-use-internal-linkage) */
