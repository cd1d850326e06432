/* OpenCL 1.2, through the ICD loader. */
#ifndef QG_OPENCL_DRIVER_H
#define QG_OPENCL_DRIVER_H
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "backend.h"

#define OPENCL_FUNCTIONS(X)                                                                        \
    X(clGetPlatformIDs)                                                                            \
    X(clGetDeviceIDs)                                                                              \
    X(clGetDeviceInfo)                                                                             \
    X(clCreateContext)                                                                             \
    X(clGetContextInfo)                                                                            \
    X(clRetainContext)                                                                             \
    X(clReleaseContext)                                                                            \
    X(clCreateCommandQueue)                                                                        \
    X(clGetCommandQueueInfo)                                                                       \
    X(clRetainCommandQueue)                                                                        \
    X(clReleaseCommandQueue)                                                                       \
    X(clCreateBuffer)                                                                              \
    X(clGetMemObjectInfo)                                                                          \
    X(clRetainMemObject)                                                                           \
    X(clReleaseMemObject)                                                                          \
    X(clEnqueueWriteBuffer)                                                                        \
    X(clEnqueueReadBuffer)                                                                         \
    X(clCreateProgramWithSource)                                                                   \
    X(clCreateProgramWithBinary)                                                                   \
    X(clBuildProgram)                                                                              \
    X(clGetProgramInfo)                                                                            \
    X(clGetProgramBuildInfo)                                                                       \
    X(clReleaseProgram)                                                                            \
    X(clCreateKernel)                                                                              \
    X(clSetKernelArg)                                                                              \
    X(clReleaseKernel)                                                                             \
    X(clEnqueueNDRangeKernel)                                                                      \
    X(clFlush)                                                                                     \
    X(clFinish)

typedef struct qg_opencl_driver {
#define DECLARE(name) typeof(name) *(name);
    OPENCL_FUNCTIONS(DECLARE)
#undef DECLARE
} qg_opencl_driver;

extern qg_opencl_driver qg_opencl;

qg_status qg_opencl_check(cl_int result, const char *call);

#define OPENCL(name, ...) qg_opencl_check(qg_opencl.name(__VA_ARGS__), #name)

/* For the calls that return an object, and their status through a last argument. */
#define OPENCL_CREATE(object, name, ...)                                                           \
    __extension__({                                                                                \
        cl_int created = CL_SUCCESS;                                                               \
        (object) = qg_opencl.name(__VA_ARGS__, &created);                                          \
        qg_opencl_check(created, #name);                                                           \
    })

typedef struct qg_opencl_device {
    cl_device_id id;
    cl_context context;
    const char *language; /* the compiler option under which the extensions exist */
    char identity[768];   /* of the device and its compiler */
    bool is_emulated;
    bool has_own_cache; /* PoCL does, and would compile a second time to hand out a binary */
} qg_opencl_device;

qg_status qg_opencl_count(uint32_t *devices);

/* Device `index` of the context, or of all platforms if that is NULL. */
qg_status qg_opencl_find(cl_context context, uint32_t index, qg_opencl_device *device,
                         qg_traits *traits);

qg_status qg_opencl_build(void *state, const qg_kernel_spec *spec, void **kernel);

#endif
