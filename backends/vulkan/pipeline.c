/* Compute pipelines from the embedded SPIR-V, each with a pipeline cache on disk. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache.h"
#include "catalog.h"
#include "state.h"

qg_status qg_vulkan_open_layouts(vulkan_state *vk)
{
    VkDescriptorSetLayoutBinding bindings[] = {
        {0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SLOT_COUNT, VK_SHADER_STAGE_COMPUTE_BIT},
        {1, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT},
    };
    VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = QG_COUNT(bindings),
        .pBindings = bindings,
    };
    VkPushConstantRange constants = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(vulkan_push_constants)};
    VkPipelineLayoutCreateInfo layout = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &vk->set_layout,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &constants,
    };

    QG_TRY(qg_vulkan_unpack_shaders());
    QG_TRY(VULKAN_CREATE(vk, vkCreateDescriptorSetLayout, &set, &vk->set_layout));
    return VULKAN_CREATE(vk, vkCreatePipelineLayout, &layout, &vk->pipeline_layout);
}

/* The build leaves out a feature that a kernel has no use for, so subsets are tried too. */
static const qg_embedded_file *find_module(const qg_kernel_spec *spec)
{
    for (uint32_t features = spec->features;; features = (features - 1) & spec->features) {
        char name[96];
        snprintf(name, sizeof name, "%s.%s.%u", spec->name, spec->decoder ? spec->decoder : "",
                 features);
        const qg_embedded_file *module = qg_find_file(qg_spirv_modules, name);
        if (module || features == 0)
            return module;
    }
}

static qg_status create_pipeline(vulkan_state *vk, const qg_kernel_spec *spec,
                                 const qg_embedded_file *module, VkPipelineCache cache,
                                 VkPipeline *pipeline)
{
    VkSpecializationMapEntry entries[C_COUNT];
    VkSpecializationInfo constants = {C_COUNT, entries, sizeof spec->constants, spec->constants};
    VkShaderModuleCreateInfo code = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
        .codeSize = module->bytes,
        .pCode = module->data,
    };
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = vk->pipeline_layout,
    };

    for (uint32_t i = 0; i < C_COUNT; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * 4, sizeof(uint32_t)};
    QG_TRY(VULKAN_CREATE(vk, vkCreateShaderModule, &code, &info.stage.module));
    qg_status status =
        VULKAN(vk, vkCreateComputePipelines, vk->device, cache, 1, &info, nullptr, pipeline);
    vk->table.vkDestroyShaderModule(vk->device, info.stage.module, nullptr);
    return status;
}

static void store_cache(vulkan_state *vk, VkPipelineCache cache, const qg_cache_key *key)
{
    qg_blob data = {};

    if (VULKAN(vk, vkGetPipelineCacheData, vk->device, cache, &data.bytes, nullptr) != QG_OK ||
        data.bytes == 0)
        return;
    data.data = malloc(data.bytes);
    if (data.data &&
        VULKAN(vk, vkGetPipelineCacheData, vk->device, cache, &data.bytes, data.data) == QG_OK)
        qg_cache_store(key, data);
    free(data.data);
}

static void name_compiler(const VkPhysicalDeviceProperties *device, const qg_kernel_spec *spec,
                          char name[256])
{
    name += sprintf(name, "Vulkan %x %x %x ", device->vendorID, device->deviceID,
                    device->driverVersion);
    for (size_t i = 0; i < VK_UUID_SIZE; i++)
        name += sprintf(name, "%02x", device->pipelineCacheUUID[i]);
    for (size_t i = 0; i < C_COUNT; i++)
        name += sprintf(name, " %u", spec->constants[i]);
}

qg_status qg_vulkan_build(void *state, const qg_kernel_spec *spec, void **kernel)
{
    vulkan_state *vk = state;
    const qg_embedded_file *module = find_module(spec);
    if (!module)
        return QG_FAIL(QG_UNSUPPORTED, "the library holds no shader %s", spec->name);

    char compiler[256];
    qg_cache_key key = {compiler, module->data, module->bytes};
    qg_blob cached = {};
    name_compiler(&vk->adapter.properties, spec, compiler);
    bool is_cached = qg_cache_load(&key, &cached);

    VkPipelineCacheCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
        .initialDataSize = cached.bytes,
        .pInitialData = cached.data,
    };
    VkPipelineCache cache = VK_NULL_HANDLE;
    qg_status status = VULKAN_CREATE(vk, vkCreatePipelineCache, &info, &cache);
    free(cached.data);
    if (status == QG_OK)
        status = create_pipeline(vk, spec, module, cache, (VkPipeline *)kernel);
    if (status == QG_OK && !is_cached)
        store_cache(vk, cache, &key);
    vk->table.vkDestroyPipelineCache(vk->device, cache, nullptr);
    return status;
}

void qg_vulkan_discard(void *state, void *kernel)
{
    vulkan_state *vk = state;
    vk->table.vkDestroyPipeline(vk->device, kernel, nullptr);
}
