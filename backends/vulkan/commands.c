/* Command buffers: a ring of batches for calls, and a reusable one for each program. */
#include <stdlib.h>
#include <string.h>

#include "state.h"

#define SHADER_ACCESS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT)
#define TRANSFER_ACCESS (VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)

/* On failure the caller destroys what there is. */
static qg_status create_batch(vulkan_state *vk, uint32_t launches, vulkan_batch *batch)
{
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, launches * VULKAN_DESCRIPTORS};
    VkDescriptorPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = launches,
        .poolSizeCount = 1,
        .pPoolSizes = &size,
    };
    VkCommandBufferAllocateInfo commands = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = vk->command_pool,
        .commandBufferCount = 1,
    };

    QG_TRY(VULKAN_CREATE(vk, vkCreateDescriptorPool, &pool, &batch->descriptors));
    return VULKAN(vk, vkAllocateCommandBuffers, vk->device, &commands, &batch->commands);
}

qg_status qg_vulkan_open_batches(vulkan_state *vk)
{
    VkCommandPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
        .queueFamilyIndex = vk->adapter.queue_family,
    };
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};

    QG_TRY(VULKAN_CREATE(vk, vkCreateCommandPool, &pool, &vk->command_pool));
    for (size_t i = 0; i < VULKAN_BATCHES; i++) {
        QG_TRY(create_batch(vk, VULKAN_BATCH_LAUNCHES, &vk->batches[i]));
        QG_TRY(VULKAN_CREATE(vk, vkCreateFence, &fence, &vk->batches[i].fence));
    }
    return QG_OK;
}

static qg_status begin(vulkan_state *vk, VkCommandBuffer commands, VkCommandBufferUsageFlags usage)
{
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = usage};
    return VULKAN(vk, vkBeginCommandBuffer, commands, &info);
}

static void barrier(vulkan_state *vk, VkCommandBuffer commands, VkPipelineStageFlags from,
                    VkAccessFlags written, VkPipelineStageFlags to, VkAccessFlags accessed)
{
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, written, accessed};
    vk->table.vkCmdPipelineBarrier(commands, from, to, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

static qg_status bind_slots(vulkan_state *vk, const vulkan_batch *batch, const qg_launch *launch,
                            VkDescriptorBufferInfo ranges[SLOT_COUNT], uint16_t offsets[SLOT_COUNT])
{
    uint64_t alignment = QG_MAX(vk->adapter.properties.limits.minStorageBufferOffsetAlignment, 16);
    VkDescriptorSetAllocateInfo allocation = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = batch->descriptors,
        .descriptorSetCount = 1,
        .pSetLayouts = &vk->set_layout,
    };
    VkWriteDescriptorSet write = {
        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        .descriptorCount = SLOT_COUNT,
        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        .pBufferInfo = ranges,
    };

    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        const qg_binding *binding = &launch->slots[slot];
        offsets[slot] = (uint16_t)(binding->offset % alignment);
        ranges[slot] = (VkDescriptorBufferInfo){
            .buffer = ((const vulkan_buffer *)binding->memory->handle)->buffer,
            .offset = binding->offset - offsets[slot],
            .range = QG_ROUND_UP(offsets[slot] + binding->bytes, 16),
        };
    }
    QG_TRY(VULKAN(vk, vkAllocateDescriptorSets, vk->device, &allocation, &write.dstSet));
    VkWriteDescriptorSet writes[] = {write, write};
    writes[1].dstBinding = writes[1].descriptorCount = 1;
    writes[1].pBufferInfo = &ranges[SLOT_Y];
    vk->table.vkUpdateDescriptorSets(vk->device, QG_COUNT(writes), writes, 0, nullptr);
    vk->table.vkCmdBindDescriptorSets(batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                                      vk->pipeline_layout, 0, 1, &write.dstSet, 0, nullptr);
    return QG_OK;
}

static bool touches_any(VkDescriptorBufferInfo y, const VkDescriptorBufferInfo ranges[SLOT_COUNT])
{
    for (const VkDescriptorBufferInfo *r = ranges; r < ranges + SLOT_COUNT; r++) {
        if (r->buffer == y.buffer && r->offset < y.offset + y.range &&
            y.offset < r->offset + r->range)
            return true;
    }
    return false;
}

/* Two products of a group run side by side, unless one's y meets a range that the other binds. */
static bool needs_barrier(vulkan_batch *batch, const qg_launch *launch,
                          const VkDescriptorBufferInfo ranges[SLOT_COUNT])
{
    batch->last_had_barrier = !(launch->params[P_FLAGS] & FLAG_BESIDE) || batch->launches == 0 ||
                              !batch->last_had_barrier ||
                              touches_any(ranges[SLOT_Y], batch->last_ranges) ||
                              touches_any(batch->last_ranges[SLOT_Y], ranges);
    memcpy(batch->last_ranges, ranges, sizeof batch->last_ranges);
    return batch->last_had_barrier;
}

static qg_status encode(vulkan_state *vk, vulkan_batch *batch, const qg_launch *launch)
{
    uint32_t most_groups = vk->adapter.properties.limits.maxComputeWorkGroupCount[0];
    vulkan_push_constants constants;
    VkDescriptorBufferInfo ranges[SLOT_COUNT];

    QG_TRY(bind_slots(vk, batch, launch, ranges, constants.offsets));
    bool waits = needs_barrier(batch, launch, ranges);
    batch->launches++;
    memcpy(constants.params, launch->params, sizeof constants.params);
    vk->table.vkCmdBindPipeline(batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE, launch->kernel);
    for (uint64_t first = 0; first < launch->groups; first += most_groups) {
        constants.first_group = (uint32_t)first;
        if (waits || first > 0)
            barrier(vk, batch->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                    VK_ACCESS_SHADER_WRITE_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                    SHADER_ACCESS);

        vk->table.vkCmdPushConstants(batch->commands, vk->pipeline_layout,
                                     VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof constants, &constants);
        vk->table.vkCmdDispatch(batch->commands,
                                (uint32_t)QG_MIN(launch->groups - first, most_groups), 1, 1);
    }
    return QG_OK;
}

/* Once queued work is dropped or the device is lost, every later call fails and none waits. */
static qg_status check_health(const vulkan_state *vk)
{
    if (vk->has_lost_work)
        return QG_FAIL(QG_DEVICE_ERROR,
                       "the device is lost after an earlier failure: close it and open it again");
    return QG_OK;
}

static qg_status note_health(vulkan_state *vk, qg_status status)
{
    vk->has_lost_work |= status != QG_OK;
    return status;
}

static qg_status wait_for(vulkan_state *vk, vulkan_batch *batch)
{
    if (!batch->is_in_flight)
        return QG_OK;
    QG_TRY(VULKAN(vk, vkWaitForFences, vk->device, 1, &batch->fence, VK_TRUE, UINT64_MAX));
    batch->is_in_flight = false;
    return VULKAN(vk, vkResetFences, vk->device, 1, &batch->fence);
}

/* Sends commands under the current batch's fence, and moves on to the next batch. */
static qg_status send(vulkan_state *vk, VkCommandBuffer commands)
{
    vulkan_batch *batch = &vk->batches[vk->current];
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &commands};

    QG_TRY(wait_for(vk, batch));
    QG_TRY(VULKAN(vk, vkQueueSubmit, vk->queue, 1, &info, batch->fence));
    batch->is_in_flight = true;
    vk->current = (vk->current + 1) % VULKAN_BATCHES;
    return QG_OK;
}

static qg_status flush(vulkan_state *vk)
{
    vulkan_batch *batch = &vk->batches[vk->current];

    if (!batch->is_open)
        return QG_OK;
    batch->is_open = false;
    QG_TRY(VULKAN(vk, vkEndCommandBuffer, batch->commands));
    return send(vk, batch->commands);
}

static qg_status open_batch(vulkan_state *vk, vulkan_batch **opened)
{
    if (vk->batches[vk->current].launches == VULKAN_BATCH_LAUNCHES)
        QG_TRY(flush(vk));

    vulkan_batch *batch = *opened = &vk->batches[vk->current];
    if (batch->is_open)
        return QG_OK;
    QG_TRY(wait_for(vk, batch));
    QG_TRY(VULKAN(vk, vkResetDescriptorPool, vk->device, batch->descriptors, 0));
    QG_TRY(begin(vk, batch->commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT));
    batch->launches = 0;
    batch->is_open = true;
    return QG_OK;
}

static qg_status drain(vulkan_state *vk)
{
    QG_TRY(flush(vk));
    for (size_t i = 0; i < VULKAN_BATCHES; i++)
        QG_TRY(wait_for(vk, &vk->batches[i]));
    return QG_OK;
}

qg_status qg_vulkan_finish(void *state, [[maybe_unused]] void *stream)
{
    vulkan_state *vk = state;
    qg_status status = vk->has_lost_work ? check_health(vk) : note_health(vk, drain(vk));

    if (status !=
        QG_OK) /* what was sent may still be running, and the caller may free its memory */
        vk->table.vkDeviceWaitIdle(vk->device);
    return status;
}

qg_status qg_vulkan_copy(vulkan_state *vk, VkBuffer source, VkBuffer target, VkBufferCopy range)
{
    vulkan_batch *batch = nullptr;

    QG_TRY(check_health(vk));
    QG_TRY(note_health(vk, open_batch(vk, &batch)));
    barrier(vk, batch->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
            VK_PIPELINE_STAGE_TRANSFER_BIT, TRANSFER_ACCESS);
    vk->table.vkCmdCopyBuffer(batch->commands, source, target, 1, &range);
    barrier(vk, batch->commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT,
            VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT |
                VK_PIPELINE_STAGE_HOST_BIT,
            SHADER_ACCESS | TRANSFER_ACCESS | VK_ACCESS_HOST_READ_BIT);
    return qg_vulkan_finish(vk, nullptr);
}

/* A submission costs more than a small kernel, so calls gather while the device is busy. */
static qg_status enqueue(vulkan_state *vk, const qg_launch *launches, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        vulkan_batch *batch = nullptr;
        QG_TRY(open_batch(vk, &batch));
        QG_TRY(encode(vk, batch, &launches[i]));
    }
    const vulkan_batch *last = &vk->batches[(vk->current + VULKAN_BATCHES - 1) % VULKAN_BATCHES];
    bool is_busy =
        last->is_in_flight && vk->table.vkGetFenceStatus(vk->device, last->fence) == VK_NOT_READY;
    return is_busy ? QG_OK : flush(vk);
}

qg_status qg_vulkan_submit(void *state, [[maybe_unused]] void *stream, const qg_launch *launches,
                           size_t count)
{
    QG_TRY(check_health(state));
    return note_health(state, enqueue(state, launches, count));
}

static qg_status fill_recording(vulkan_state *vk, vulkan_batch *batch, const qg_launch *launches,
                                size_t count)
{
    QG_TRY(create_batch(vk, (uint32_t)count, batch));
    QG_TRY(begin(vk, batch->commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT));
    for (size_t i = 0; i < count; i++)
        QG_TRY(encode(vk, batch, &launches[i]));
    return VULKAN(vk, vkEndCommandBuffer, batch->commands);
}

qg_status qg_vulkan_record(void *state, const qg_launch *launches, size_t count, void **recording)
{
    vulkan_batch *batch = calloc(1, sizeof *batch);
    if (!batch)
        return QG_OUT_OF_HOST_MEMORY();

    qg_status status = fill_recording(state, batch, launches, count);
    if (status == QG_OK)
        *recording = batch;
    else
        qg_vulkan_forget(state, batch);
    return status;
}

qg_status qg_vulkan_replay(void *state, [[maybe_unused]] void *stream, void *recording)
{
    QG_TRY(check_health(state));
    QG_TRY(note_health(state, flush(state)));
    return note_health(state, send(state, ((vulkan_batch *)recording)->commands));
}

void qg_vulkan_forget(void *state, void *recording)
{
    vulkan_state *vk = state;
    vulkan_batch *batch = recording;

    if (batch->commands)
        vk->table.vkFreeCommandBuffers(vk->device, vk->command_pool, 1, &batch->commands);
    vk->table.vkDestroyDescriptorPool(vk->device, batch->descriptors, nullptr);
    free(batch);
}
