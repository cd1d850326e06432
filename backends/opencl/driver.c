/* Loading the ICD loader, and finding out what its devices can do. */
#include "driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"

#define MAX_PLATFORMS 16u
#define MAX_DEVICES 64u
#define MIN_THREADS 32u
#define NVIDIA_COMPUTE_MAJOR 0x4000 /* cl_nv_device_attribute_query */
#define NVIDIA_COMPUTE_MINOR 0x4001

qg_opencl_driver qg_opencl;
static qg_load_result loaded;
static cl_device_id all_devices[MAX_DEVICES];
static uint32_t device_count;

qg_status qg_opencl_check(cl_int result, const char *call)
{
    if (result == CL_SUCCESS)
        return QG_OK;
    if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY)
        return QG_FAIL(QG_NO_MEMORY, "%s: out of memory (%d)", call, result);
    return QG_FAIL(QG_DEVICE_ERROR, "%s: OpenCL error %d", call, result);
}

static qg_status open_loader(void)
{
#define SYMBOL(name) {#name, offsetof(qg_opencl_driver, name)},
    static const qg_symbol symbols[] = {OPENCL_FUNCTIONS(SYMBOL)};
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;

    if (qg_library_open("libOpenCL.so.1", symbols, QG_COUNT(symbols), &qg_opencl) != QG_OK)
        return QG_FAIL(QG_UNAVAILABLE, "no OpenCL loader: %s", qg_error());
    if (qg_opencl.clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS || count == 0)
        return QG_FAIL(QG_UNAVAILABLE, "the OpenCL loader found no driver");
    for (cl_uint i = 0; i < QG_MIN(count, MAX_PLATFORMS) && device_count < MAX_DEVICES; i++) {
        cl_uint found = 0;
        if (qg_opencl.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES - device_count,
                                     all_devices + device_count, &found) == CL_SUCCESS)
            device_count = QG_MIN(device_count + found, MAX_DEVICES);
    }
    return device_count ? QG_OK : QG_FAIL(QG_UNAVAILABLE, "no OpenCL driver has a device");
}

static void load_once(void)
{
    qg_keep_result(&loaded, open_loader());
}

qg_status qg_opencl_count(uint32_t *devices)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_once);
    *devices = device_count;
    return qg_recall_result(&loaded);
}

#define DEVICE_INFO(id, name, value)                                                               \
    OPENCL(clGetDeviceInfo, id, name, sizeof(value), &(value), nullptr)

static qg_status find_features(qg_opencl_device *device, int major_version, qg_traits *traits)
{
    size_t bytes = 0;
    QG_TRY(OPENCL(clGetDeviceInfo, device->id, CL_DEVICE_EXTENSIONS, 0, nullptr, &bytes));
    char *extensions = calloc(bytes + 2, 1);
    if (!extensions)
        return QG_OUT_OF_HOST_MEMORY();

    qg_status status =
        OPENCL(clGetDeviceInfo, device->id, CL_DEVICE_EXTENSIONS, bytes, extensions, nullptr);
    extensions[strlen(extensions)] = ' ';
    bool is_nvidia = strstr(extensions, "cl_nv_compiler_options ") != nullptr;
    if (major_version >= 3 && strstr(extensions, "cl_khr_integer_dot_product "))
        traits->features |= QG_HAS_DOT;
    if (major_version >= 2 && strstr(extensions, "cl_khr_subgroup_shuffle ") && !traits->emulated)
        traits->features |= QG_HAS_SHUFFLE;
    free(extensions);
    device->language = major_version >= 3 ? "-cl-std=CL3.0" : "-cl-std=CL2.0";
    if (status != QG_OK || !is_nvidia)
        return status;

    cl_uint major = 0;
    cl_uint minor = 0;
    QG_TRY(DEVICE_INFO(device->id, NVIDIA_COMPUTE_MAJOR, major));
    QG_TRY(DEVICE_INFO(device->id, NVIDIA_COMPUTE_MINOR, minor));
    if (10 * major + minor >= 61)
        traits->features = QG_HAS_DOT | QG_HAS_SHUFFLE | QG_HAS_INLINE_PTX;
    if (major >= 8)
        traits->features |= QG_HAS_TENSOR;
    return QG_OK;
}

static qg_status inspect(qg_opencl_device *device, qg_traits *traits)
{
    char version[256] = "";
    char driver[192] = "";
    cl_device_type type = 0;
    cl_ulong shared_bytes = 0;
    cl_bool is_little_endian = 0;
    cl_bool has_compiler = 0;
    cl_bool is_integrated = 0;
    size_t max_threads = 0;

    *traits = (qg_traits){};
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_NAME, traits->description));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_VERSION, version));
    QG_TRY(DEVICE_INFO(device->id, CL_DRIVER_VERSION, driver));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_TYPE, type));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_MAX_COMPUTE_UNITS, traits->units));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_MAX_WORK_GROUP_SIZE, max_threads));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_LOCAL_MEM_SIZE, shared_bytes));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, traits->max_allocation));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_GLOBAL_MEM_SIZE, traits->memory_bytes));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_ENDIAN_LITTLE, is_little_endian));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_COMPILER_AVAILABLE, has_compiler));
    QG_TRY(DEVICE_INFO(device->id, CL_DEVICE_HOST_UNIFIED_MEMORY, is_integrated));

    const char *number = version + strlen("OpenCL ");
    if (strncmp(number, "1.2", 3) < 0 || !is_little_endian || !has_compiler ||
        max_threads < MIN_THREADS)
        return QG_FAIL(
            QG_UNAVAILABLE,
            "%s (%s) lacks OpenCL 1.2, a compiler, little-endian memory or work-groups of %u",
            traits->description, version, MIN_THREADS);
    traits->max_threads = (uint32_t)QG_MIN(max_threads, 1024);
    /* Drivers keep a little local memory for themselves. */
    traits->shared_bytes = (uint32_t)QG_MIN(shared_bytes, 1u << 20) - 256;
    traits->max_binding = traits->max_allocation;
    traits->emulated = (type & CL_DEVICE_TYPE_CPU) != 0;
    traits->integrated = is_integrated != 0;
    snprintf(device->identity, sizeof device->identity, "%s; %s; %s", traits->description, version,
             driver);
    device->is_emulated = traits->emulated;
    device->has_own_cache = strcasestr(version, "pocl") != nullptr;
    return find_features(device, number[0] - '0', traits);
}

qg_status qg_opencl_find(cl_context context, uint32_t index, qg_opencl_device *device,
                         qg_traits *traits)
{
    cl_device_id own[MAX_DEVICES];
    size_t bytes = 0;

    if (context) {
        QG_TRY(OPENCL(clGetContextInfo, context, CL_CONTEXT_DEVICES, sizeof own, own, &bytes));
        if (index >= bytes / sizeof(cl_device_id))
            return QG_FAIL(QG_INVALID, "context has no device %u", index);
    }
    device->id = context ? own[index] : all_devices[index];
    return inspect(device, traits);
}
