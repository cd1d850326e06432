/* The process's Vulkan instance, and what its physical devices can do. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"
#include "state.h"

#define MAX_DEVICES 64u
#define MAX_FAMILIES 32u
#define MAX_MATRIX_SHAPES 64u
#define ASSUMED_UNITS 32u   /* Vulkan has no portable count */
#define BINDING_SLACK 1024u /* aligning a descriptor's offset and range adds to its size */

static qg_load_result loaded;
static VkPhysicalDevice all_devices[MAX_DEVICES];
static uint32_t device_count;

qg_status qg_vulkan_check(VkResult result, const char *call)
{
    if (result >= VK_SUCCESS)
        return QG_OK;
    if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
        result == VK_ERROR_TOO_MANY_OBJECTS)
        return QG_FAIL(QG_NO_MEMORY, "%s: out of memory (%d)", call, result);
    if (result == VK_ERROR_DEVICE_LOST)
        return QG_FAIL(QG_DEVICE_ERROR, "%s: the device is lost", call);
    return QG_FAIL(QG_DEVICE_ERROR, "%s: Vulkan error %d", call, result);
}

/* volk keeps one instance's functions in globals, so there is one instance and it stays. */
static qg_status open_instance(void)
{
    VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
        .pEngineName = "quadriga",
        .apiVersion = VK_API_VERSION_1_1,
    };
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application};
    VkInstance instance = VK_NULL_HANDLE;

    if (volkInitialize() != VK_SUCCESS)
        return QG_FAIL(QG_UNAVAILABLE, "no Vulkan loader: libvulkan.so.1 cannot be loaded");
    if (qg_vulkan_check(vkCreateInstance(&info, nullptr, &instance), "vkCreateInstance") != QG_OK)
        return QG_FAIL(QG_UNAVAILABLE, "the Vulkan loader found no driver for version 1.1 (%s)",
                       qg_error());
    volkLoadInstanceOnly(instance);
    device_count = MAX_DEVICES;
    if (vkEnumeratePhysicalDevices(instance, &device_count, all_devices) < VK_SUCCESS)
        device_count = 0;
    return device_count ? QG_OK : QG_FAIL(QG_UNAVAILABLE, "no Vulkan driver has a device");
}

static void load_once(void)
{
    qg_keep_result(&loaded, open_instance());
}

qg_status qg_vulkan_count(uint32_t *devices)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_once);
    *devices = device_count;
    return qg_recall_result(&loaded);
}

/* Those that a feature needs are consecutive. */
enum {
    DOT_PRODUCT,
    BYTE_STORAGE,
    MATRICES,
    MEMORY_MODEL,
    INT8,
    NVIDIA_UNITS,
    AMD_UNITS,
    EXTENSION_COUNT
};

static const char *const extension_names[EXTENSION_COUNT] = {
    VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, VK_KHR_8BIT_STORAGE_EXTENSION_NAME,
    VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME,          VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME,
    VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME,        VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME,
    VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME,
};

typedef struct optional_features {
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot;
    VkPhysicalDevice8BitStorageFeatures bytes;
    VkPhysicalDevice16BitStorageFeatures halves;
    VkPhysicalDeviceCooperativeMatrixFeaturesNV matrices;
    VkPhysicalDeviceVulkanMemoryModelFeatures model;
    VkPhysicalDeviceShaderFloat16Int8Features int8;
} optional_features;

/* A chain that asks for what the features need, and that a query overwrites with the answers. */
static void *chain_features(uint32_t features, optional_features *f)
{
    *f = (optional_features){
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR, &f->bytes,
         .shaderIntegerDotProduct = VK_TRUE},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES, &f->halves,
         .storageBuffer8BitAccess = VK_TRUE},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES,
         features & QG_HAS_TENSOR ? &f->matrices : nullptr, .storageBuffer16BitAccess = VK_TRUE},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_NV, &f->model,
         .cooperativeMatrix = VK_TRUE},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES, &f->int8,
         .vulkanMemoryModel = VK_TRUE},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, nullptr,
         .shaderInt8 = VK_TRUE},
    };
    return features & QG_HAS_DOT ? f : nullptr;
}

static qg_status find_extensions(VkPhysicalDevice physical, bool found[EXTENSION_COUNT])
{
    static const char call[] = "vkEnumerateDeviceExtensionProperties";
    uint32_t count = 0;

    QG_TRY(qg_vulkan_check(vkEnumerateDeviceExtensionProperties(physical, nullptr, &count, nullptr),
                           call));
    VkExtensionProperties *list = calloc(count + 1, sizeof *list);
    if (!list)
        return QG_OUT_OF_HOST_MEMORY();
    qg_status status = qg_vulkan_check(
        vkEnumerateDeviceExtensionProperties(physical, nullptr, &count, list), call);
    for (uint32_t i = 0; i < count; i++) {
        for (size_t known = 0; known < EXTENSION_COUNT; known++)
            found[known] |= strcmp(list[i].extensionName, extension_names[known]) == 0;
    }
    free(list);
    return status;
}

static void query(VkPhysicalDevice physical, void *structure)
{
    VkPhysicalDeviceProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = structure};
    vkGetPhysicalDeviceProperties2(physical, &properties);
}

static uint32_t count_units(const vulkan_adapter *adapter, const bool has[EXTENSION_COUNT])
{
    if (has[NVIDIA_UNITS]) {
        VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
        query(adapter->physical, &nvidia);
        return nvidia.shaderSMCount;
    }
    if (has[AMD_UNITS]) {
        VkPhysicalDeviceShaderCorePropertiesAMD amd = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
        query(adapter->physical, &amd);
        return amd.shaderEngineCount * amd.shaderArraysPerEngineCount *
               amd.computeUnitsPerShaderArray;
    }
    return adapter->traits.emulated ? 4 : ASSUMED_UNITS;
}

/* The one shape that kernels/prelude/matrices.glsl uses. */
static bool has_int8_matrices(VkPhysicalDevice physical)
{
    VkCooperativeMatrixPropertiesNV shapes[MAX_MATRIX_SHAPES];
    uint32_t count = MAX_MATRIX_SHAPES;

    for (uint32_t i = 0; i < count; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesNV){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_NV,
            .scope = VK_SCOPE_DEVICE_NV};
    if (vkGetPhysicalDeviceCooperativeMatrixPropertiesNV(physical, &count, shapes) < VK_SUCCESS)
        return false;
    for (const VkCooperativeMatrixPropertiesNV *s = shapes; s < shapes + count; s++) {
        if (s->MSize == 16 && s->NSize == 8 && s->KSize == 32 &&
            s->AType == VK_COMPONENT_TYPE_SINT8_NV && s->BType == s->AType &&
            s->scope == VK_SCOPE_SUBGROUP_NV)
            return true;
    }
    return false;
}

static qg_status find_features(vulkan_adapter *adapter)
{
    VkPhysicalDeviceSubgroupProperties subgroup = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    bool has[EXTENSION_COUNT] = {};
    optional_features f;

    QG_TRY(find_extensions(adapter->physical, has));
    query(adapter->physical, &subgroup);
    uint32_t features = has[DOT_PRODUCT] && has[BYTE_STORAGE] ? QG_HAS_DOT : 0;
    if (features && has[MATRICES] && has[MEMORY_MODEL] && has[INT8] &&
        subgroup.subgroupSize == MATRIX_LANES && has_int8_matrices(adapter->physical))
        features |= QG_HAS_TENSOR;
    all.pNext = chain_features(features, &f);
    vkGetPhysicalDeviceFeatures2(adapter->physical, &all);
    if (!f.matrices.cooperativeMatrix || !f.model.vulkanMemoryModel || !f.int8.shaderInt8)
        features &= ~(uint32_t)QG_HAS_TENSOR;
    if (!f.dot.shaderIntegerDotProduct || !f.bytes.storageBuffer8BitAccess ||
        !f.halves.storageBuffer16BitAccess)
        features = 0;
    if ((subgroup.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) &&
        (subgroup.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) && subgroup.subgroupSize >= 4)
        features |= QG_HAS_SHUFFLE;
    adapter->traits.features = features;
    adapter->traits.units = QG_MAX(count_units(adapter, has), 1);
    return QG_OK;
}

static qg_status find_queue_family(vulkan_adapter *adapter)
{
    VkQueueFamilyProperties families[MAX_FAMILIES];
    uint32_t count = MAX_FAMILIES;

    vkGetPhysicalDeviceQueueFamilyProperties(adapter->physical, &count, families);
    adapter->queue_family = count;
    for (uint32_t i = 0; i < count; i++) { /* one without graphics has cheaper barriers */
        if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) &&
            (adapter->queue_family == count || !(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT)))
            adapter->queue_family = i;
    }
    if (adapter->queue_family == count)
        return QG_FAIL(QG_UNAVAILABLE, "%s has no compute queue", adapter->traits.description);
    return QG_OK;
}

qg_status qg_vulkan_inspect(uint32_t index, vulkan_adapter *adapter)
{
    const VkPhysicalDeviceLimits *limits = &adapter->properties.limits;
    VkPhysicalDeviceMaintenance3Properties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
    qg_traits *traits = &adapter->traits;

    *adapter = (vulkan_adapter){.physical = all_devices[index]};
    vkGetPhysicalDeviceProperties(adapter->physical, &adapter->properties);
    snprintf(traits->description, sizeof traits->description, "%s", adapter->properties.deviceName);
    if (adapter->properties.apiVersion < VK_API_VERSION_1_1 ||
        limits->maxPerStageDescriptorStorageBuffers < VULKAN_DESCRIPTORS)
        return QG_FAIL(QG_UNAVAILABLE, "%s lacks Vulkan 1.1 or %d storage buffers",
                       traits->description, VULKAN_DESCRIPTORS);

    query(adapter->physical, &sizes);
    vkGetPhysicalDeviceMemoryProperties(adapter->physical, &adapter->memory);
    for (uint32_t i = 0; i < adapter->memory.memoryHeapCount; i++) {
        if (adapter->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            traits->memory_bytes =
                QG_MAX(traits->memory_bytes, adapter->memory.memoryHeaps[i].size);
    }
    traits->max_threads =
        QG_MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
    traits->shared_bytes = limits->maxComputeSharedMemorySize;
    traits->max_binding =
        QG_MIN(limits->maxStorageBufferRange, (uint32_t)INT32_MAX) - BINDING_SLACK;
    traits->max_allocation =
        QG_MIN(sizes.maxMemoryAllocationSize, traits->memory_bytes) - BINDING_SLACK;
    traits->emulated = adapter->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    traits->integrated = adapter->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    QG_TRY(find_features(adapter));
    return find_queue_family(adapter);
}

qg_status qg_vulkan_create_device(vulkan_state *vk)
{
    static const float priority = 1;
    uint32_t features = vk->adapter.traits.features;
    optional_features wanted;
    VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = vk->adapter.queue_family,
        .queueCount = 1,
        .pQueuePriorities = &priority,
    };
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = chain_features(features, &wanted),
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = features & QG_HAS_TENSOR ? NVIDIA_UNITS
                                 : features & QG_HAS_DOT  ? MATRICES
                                                          : 0,
        .ppEnabledExtensionNames = extension_names,
    };
    VkDevice device = VK_NULL_HANDLE;

    QG_TRY(qg_vulkan_check(vkCreateDevice(vk->adapter.physical, &info, nullptr, &device),
                           "vkCreateDevice"));
    vk->device = device;
    volkLoadDeviceTable(&vk->table, vk->device);
    vk->table.vkGetDeviceQueue(vk->device, vk->adapter.queue_family, 0, &vk->queue);
    return QG_OK;
}
