#include "backend.h"

#if !QG_WITH_VULKAN
static qg_status count_without_vulkan(uint32_t *devices)
{
    *devices = 0;
    return QG_FAIL(QG_UNAVAILABLE,
                   "left out of this build, which needs volk.h, Vulkan's headers and glslang");
}
const qg_backend qg_vulkan_backend = {.name = "vulkan", .count = count_without_vulkan};
#endif

#if !QG_WITH_OPENCL
static qg_status count_without_opencl(uint32_t *devices)
{
    *devices = 0;
    return QG_FAIL(QG_UNAVAILABLE, "left out of this build, which needs CL/cl.h");
}
const qg_backend qg_opencl_backend = {.name = "opencl", .count = count_without_opencl};
#endif

const qg_backend *const qg_backends[QG_BACKEND_COUNT] = {
    &qg_cuda_backend,
    &qg_vulkan_backend,
    &qg_opencl_backend,
    &qg_cpu_backend,
};
