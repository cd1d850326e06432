/* Vulkan 1.1: opening and closing a device. */
#include <stdlib.h>

#include "state.h"

static qg_status vulkan_describe(uint32_t index, qg_traits *traits)
{
    vulkan_adapter adapter;
    qg_status status = qg_vulkan_inspect(index, &adapter);

    *traits = adapter.traits;
    return status;
}

static void vulkan_close(void *state)
{
    vulkan_state *vk = state;

    if (vk->device) {
        for (size_t i = 0; i < VULKAN_BATCHES; i++) {
            vk->table.vkDestroyFence(vk->device, vk->batches[i].fence, nullptr);
            vk->table.vkDestroyDescriptorPool(vk->device, vk->batches[i].descriptors, nullptr);
        }
        vk->table.vkDestroyCommandPool(vk->device, vk->command_pool, nullptr);
        qg_vulkan_destroy_buffer(vk, &vk->staging);
        vk->table.vkDestroyPipelineLayout(vk->device, vk->pipeline_layout, nullptr);
        vk->table.vkDestroyDescriptorSetLayout(vk->device, vk->set_layout, nullptr);
        vk->table.vkDestroyDevice(vk->device, nullptr);
    }
    free(vk);
}

static qg_status connect(const qg_open_request *request, vulkan_state *vk)
{
    QG_TRY(qg_vulkan_inspect(request->index, &vk->adapter));
    QG_TRY(qg_vulkan_create_device(vk));
    QG_TRY(qg_vulkan_open_layouts(vk));
    QG_TRY(qg_vulkan_open_batches(vk));
    return qg_vulkan_open_staging(vk);
}

static qg_status vulkan_open(const qg_open_request *request, qg_traits *traits, void **state)
{
    vulkan_state *vk = calloc(1, sizeof *vk);
    if (!vk)
        return QG_OUT_OF_HOST_MEMORY();

    qg_status status = connect(request, vk);
    if (status != QG_OK) {
        vulkan_close(vk);
        return status;
    }
    *traits = vk->adapter.traits;
    *state = vk;
    return QG_OK;
}

const qg_backend qg_vulkan_backend = {
    .name = "vulkan",
    .count = qg_vulkan_count,
    .describe = vulkan_describe,
    .open = vulkan_open,
    .close = vulkan_close,
    .allocate = qg_vulkan_allocate,
    .release = qg_vulkan_release,
    .write = qg_vulkan_write,
    .read = qg_vulkan_read,
    .finish = qg_vulkan_finish,
    .build = qg_vulkan_build,
    .discard = qg_vulkan_discard,
    .submit = qg_vulkan_submit,
    .record = qg_vulkan_record,
    .replay = qg_vulkan_replay,
    .forget = qg_vulkan_forget,
};
