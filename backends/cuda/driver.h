/* The part of the CUDA driver's ABI that we call, declared here so that no toolkit is needed. */
#ifndef QG_CUDA_DRIVER_H
#define QG_CUDA_DRIVER_H
#include "error.h"

enum {
    CUDA_OUT_OF_MEMORY = 2,

    CUDA_DEVICE_MULTIPROCESSORS = 16,
    CUDA_DEVICE_INTEGRATED = 18,
    CUDA_DEVICE_CACHE_BYTES = 38,
    CUDA_DEVICE_MAJOR = 75,
    CUDA_DEVICE_MINOR = 76,
    CUDA_DEVICE_UNIT_SHARED_BYTES = 81,
    CUDA_DEVICE_BLOCK_SHARED_BYTES = 97,

    CUDA_FUNCTION_DYNAMIC_SHARED_BYTES = 8,
    CUDA_FUNCTION_SHARED_CARVEOUT = 9,
    CUDA_POINTER_DEVICE_ADDRESS = 3,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_CAPTURE_RELAXED = 2,
    CUDA_LAUNCH_MAY_OVERLAP = 6
};

typedef struct cuda_launch_attribute {
    int id;
    alignas(8) int value[16];
} cuda_launch_attribute;

typedef struct cuda_launch_config {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void *stream;
    cuda_launch_attribute *attributes;
    unsigned attribute_count;
} cuda_launch_config;

/* Name, suffix of the exported symbol, parameters. A device address is as wide as a pointer. */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(cuInit, "", unsigned)                                                                        \
    X(cuGetErrorString, "", int, const char **)                                                    \
    X(cuDriverGetVersion, "", int *)                                                               \
    X(cuDeviceGetCount, "", int *)                                                                 \
    X(cuDeviceGet, "", int *, int)                                                                 \
    X(cuDeviceGetName, "", char *, int, int)                                                       \
    X(cuDeviceGetAttribute, "", int *, int, int)                                                   \
    X(cuDeviceTotalMem, "_v2", size_t *, int)                                                      \
    X(cuDevicePrimaryCtxRetain, "", void **, int)                                                  \
    X(cuDevicePrimaryCtxRelease, "_v2", int)                                                       \
    X(cuCtxPushCurrent, "_v2", void *)                                                             \
    X(cuCtxPopCurrent, "_v2", void **)                                                             \
    X(cuCtxGetDevice, "", int *)                                                                   \
    X(cuMemAlloc, "_v2", void **, size_t)                                                          \
    X(cuMemFree, "_v2", void *)                                                                    \
    X(cuMemcpyHtoDAsync, "_v2", void *, const void *, size_t, void *)                              \
    X(cuMemcpyDtoHAsync, "_v2", void *, const void *, size_t, void *)                              \
    X(cuPointerGetAttribute, "", void *, int, void *)                                              \
    X(cuStreamCreate, "", void **, unsigned)                                                       \
    X(cuStreamDestroy, "_v2", void *)                                                              \
    X(cuStreamSynchronize, "", void *)                                                             \
    X(cuStreamIsCapturing, "", void *, int *)                                                      \
    X(cuStreamBeginCapture, "_v2", void *, int)                                                    \
    X(cuStreamEndCapture, "", void *, void **)                                                     \
    X(cuThreadExchangeStreamCaptureMode, "", int *)                                                \
    X(cuGraphInstantiateWithFlags, "", void **, void *, unsigned long long)                        \
    X(cuGraphLaunch, "", void *, void *)                                                           \
    X(cuGraphExecDestroy, "", void *)                                                              \
    X(cuGraphDestroy, "", void *)                                                                  \
    X(cuModuleLoadData, "", void **, const void *)                                                 \
    X(cuModuleUnload, "", void *)                                                                  \
    X(cuModuleGetFunction, "", void **, void *, const char *)                                      \
    X(cuFuncSetAttribute, "", void *, int, int)                                                    \
    X(cuLaunchKernelEx, "", const cuda_launch_config *, void *, void **, void **)

typedef struct qg_cuda_driver {
#define DECLARE(name, suffix, ...)                                                                 \
    int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
    CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
    int version; /* 1000 * major + 10 * minor */
} qg_cuda_driver;

extern qg_cuda_driver qg_cuda;

qg_status qg_cuda_load(void);
qg_status qg_cuda_check(int result, const char *call);

#define CUDA(name, ...) qg_cuda_check(qg_cuda.name(__VA_ARGS__), #name)

#endif
