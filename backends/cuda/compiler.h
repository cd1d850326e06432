/* NVRTC, opened at run time. It emits machine code, so it may be a newer minor version than the
 * driver, and it needs no toolkit header. */
#ifndef QG_CUDA_COMPILER_H
#define QG_CUDA_COMPILER_H
#include "backend.h"
#include "cache.h"

typedef struct qg_nvrtc {
    int (*nvrtcVersion)(int *major, int *minor);
    int (*nvrtcGetNumSupportedArchs)(int *count);
    int (*nvrtcGetSupportedArchs)(int *architectures);
    int (*nvrtcCreateProgram)(void **program, const char *source, const char *name, int headers,
                              const char *const *contents, const char *const *names);
    int (*nvrtcCompileProgram)(void *program, int count, const char *const *options);
    int (*nvrtcGetProgramLogSize)(void *program, size_t *bytes);
    int (*nvrtcGetProgramLog)(void *program, char *log);
    int (*nvrtcGetCUBINSize)(void *program, size_t *bytes);
    int (*nvrtcGetCUBIN)(void *program, char *code);
    int (*nvrtcDestroyProgram)(void **program);
    int major;
    int minor;
    int architecture; /* 90 for sm_90 */
} qg_nvrtc;

/* Finds the newest NVRTC that knows the architecture and whose code the driver can load. */
qg_status qg_nvrtc_open(int driver_major, int architecture, qg_nvrtc *nvrtc);
qg_status qg_nvrtc_build(const qg_nvrtc *nvrtc, const qg_kernel_spec *spec, qg_blob *cubin);

/* What kernels may use on an architecture. */
uint32_t qg_cuda_features(int architecture);

#endif
