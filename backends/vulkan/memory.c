/* Device-local buffers, and the staging buffer through which the host reaches them. */
#include <stdlib.h>
#include <string.h>

#include "state.h"

/* Drivers list memory types best first. Returns the count if none has the flags. */
static uint32_t find_type(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed,
                          VkMemoryPropertyFlags flags)
{
    uint32_t type = 0;

    while (type < memory->memoryTypeCount &&
           !((allowed >> type & 1) && (memory->memoryTypes[type].propertyFlags & flags) == flags))
        type++;
    return type;
}

/* On failure the caller destroys what there is. */
static qg_status create_buffer(vulkan_state *vk, uint64_t bytes, VkMemoryPropertyFlags needed,
                               VkMemoryPropertyFlags wanted, vulkan_buffer *buffer)
{
    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = QG_ROUND_UP(bytes, 16), /* kernels reach a 16-bit element through its word */
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                 VK_BUFFER_USAGE_TRANSFER_DST_BIT,
    };
    VkMemoryRequirements requirements;

    buffer->bytes = info.size;
    QG_TRY(VULKAN_CREATE(vk, vkCreateBuffer, &info, &buffer->buffer));
    vk->table.vkGetBufferMemoryRequirements(vk->device, buffer->buffer, &requirements);

    VkMemoryAllocateInfo allocation = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = requirements.size,
        .memoryTypeIndex =
            find_type(&vk->adapter.memory, requirements.memoryTypeBits, needed | wanted),
    };

    if (allocation.memoryTypeIndex == vk->adapter.memory.memoryTypeCount)
        allocation.memoryTypeIndex =
            find_type(&vk->adapter.memory, requirements.memoryTypeBits, needed);
    QG_TRY(VULKAN_CREATE(vk, vkAllocateMemory, &allocation, &buffer->memory));
    return VULKAN(vk, vkBindBufferMemory, vk->device, buffer->buffer, buffer->memory, 0);
}

void qg_vulkan_destroy_buffer(vulkan_state *vk, const vulkan_buffer *buffer)
{
    vk->table.vkDestroyBuffer(vk->device, buffer->buffer, nullptr);
    vk->table.vkFreeMemory(vk->device, buffer->memory, nullptr);
}

qg_status qg_vulkan_open_staging(vulkan_state *vk)
{
    QG_TRY(create_buffer(vk, VULKAN_STAGING_BYTES,
                         VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                         VK_MEMORY_PROPERTY_HOST_CACHED_BIT, &vk->staging));
    return VULKAN(vk, vkMapMemory, vk->device, vk->staging.memory, 0, VK_WHOLE_SIZE, 0,
                  &vk->staging_bytes);
}

void qg_vulkan_release(void *state, qg_memory *memory, [[maybe_unused]] bool is_wrapped)
{
    qg_vulkan_destroy_buffer(state, memory->handle);
    free(memory->handle);
}

qg_status qg_vulkan_allocate(void *state, uint64_t bytes, qg_memory *memory)
{
    vulkan_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer)
        return QG_OUT_OF_HOST_MEMORY();

    qg_memory made = {.handle = buffer, .bytes = bytes, .space = buffer};
    qg_status status = create_buffer(state, bytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0, buffer);
    if (status == QG_OK)
        *memory = made;
    else
        qg_vulkan_release(state, &made, false);
    return status;
}

qg_status qg_vulkan_write(void *state, [[maybe_unused]] void *stream, qg_binding target,
                          const void *source)
{
    vulkan_state *vk = state;
    const vulkan_buffer *buffer = target.memory->handle;

    for (uint64_t done = 0; done < target.bytes; done += VULKAN_STAGING_BYTES) {
        VkBufferCopy range = {0, target.offset + done,
                              QG_MIN(target.bytes - done, VULKAN_STAGING_BYTES)};
        memcpy(vk->staging_bytes, (const char *)source + done, range.size);
        QG_TRY(qg_vulkan_copy(vk, vk->staging.buffer, buffer->buffer, range));
    }
    return QG_OK;
}

qg_status qg_vulkan_read(void *state, [[maybe_unused]] void *stream, qg_binding source,
                         void *target)
{
    vulkan_state *vk = state;
    const vulkan_buffer *buffer = source.memory->handle;

    for (uint64_t done = 0; done < source.bytes; done += VULKAN_STAGING_BYTES) {
        VkBufferCopy range = {source.offset + done, 0,
                              QG_MIN(source.bytes - done, VULKAN_STAGING_BYTES)};
        QG_TRY(qg_vulkan_copy(vk, buffer->buffer, vk->staging.buffer, range));
        memcpy((char *)target + done, vk->staging_bytes, range.size);
    }
    return QG_OK;
}
