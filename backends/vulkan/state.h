/* What the files of the Vulkan backend share. */
#ifndef QG_VULKAN_STATE_H
#define QG_VULKAN_STATE_H
#include <volk.h>

#include "backend.h"

#define VULKAN_BATCHES 4u
#define VULKAN_BATCH_LAUNCHES 128u
#define VULKAN_STAGING_BYTES ((uint64_t)16 << 20)

typedef struct vulkan_adapter {
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t queue_family;
    qg_traits traits;
} vulkan_adapter;

typedef struct vulkan_buffer {
    VkBuffer buffer;
    VkDeviceMemory memory;
    uint64_t bytes;
} vulkan_buffer;

#define VULKAN_DESCRIPTORS (SLOT_COUNT + 1) /* the slots, then y again */

/* Commands on their way to the queue. */
typedef struct vulkan_batch {
    VkCommandBuffer commands;
    VkDescriptorPool descriptors;
    VkFence fence;
    uint32_t launches;
    VkDescriptorBufferInfo last_ranges[SLOT_COUNT]; /* of the last launch */
    bool last_had_barrier;
    bool is_open;
    bool is_in_flight;
} vulkan_batch;

/* All of a device's queues share one Vulkan queue, so they run in the order of their calls. */
typedef struct vulkan_state {
    vulkan_adapter adapter;
    struct VolkDeviceTable table;
    VkDevice device;
    VkQueue queue;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout pipeline_layout;
    VkCommandPool command_pool;
    vulkan_batch batches[VULKAN_BATCHES];
    uint32_t current;
    vulkan_buffer staging;
    void *staging_bytes;
    bool has_lost_work; /* after that, results would be wrong without a sign */
} vulkan_state;

/* As kernels/prelude/vulkan.glsl declares it. */
typedef struct vulkan_push_constants {
    uint16_t offsets[SLOT_COUNT];
    uint32_t first_group;
    uint32_t params[P_COUNT];
} vulkan_push_constants;

static_assert(sizeof(vulkan_push_constants) <= 128, "Vulkan promises 128 bytes of push constants");

qg_status qg_vulkan_check(VkResult result, const char *call);

#define VULKAN(vk, name, ...) qg_vulkan_check((vk)->table.name(__VA_ARGS__), #name)

/* A failure leaves the handle undefined, so it is cleared for whoever cleans up. */
#define VULKAN_CREATE(vk, name, info, handle)                                                      \
    __extension__({                                                                                \
        VkResult created = (vk)->table.name((vk)->device, info, nullptr, handle);                  \
        if (created < VK_SUCCESS)                                                                  \
            *(handle) = VK_NULL_HANDLE;                                                            \
        qg_vulkan_check(created, #name);                                                           \
    })

/* adapter.c */
qg_status qg_vulkan_count(uint32_t *devices);
qg_status qg_vulkan_inspect(uint32_t index, vulkan_adapter *adapter);
qg_status qg_vulkan_create_device(vulkan_state *vk);

/* memory.c */
qg_status qg_vulkan_open_staging(vulkan_state *vk);
void qg_vulkan_destroy_buffer(vulkan_state *vk, const vulkan_buffer *buffer);
qg_status qg_vulkan_allocate(void *state, uint64_t bytes, qg_memory *memory);
void qg_vulkan_release(void *state, qg_memory *memory, bool is_wrapped);
qg_status qg_vulkan_write(void *state, void *stream, qg_binding target, const void *source);
qg_status qg_vulkan_read(void *state, void *stream, qg_binding source, void *target);

/* pipeline.c */
qg_status qg_vulkan_unpack_shaders(void);
qg_status qg_vulkan_open_layouts(vulkan_state *vk);
qg_status qg_vulkan_build(void *state, const qg_kernel_spec *spec, void **kernel);
void qg_vulkan_discard(void *state, void *kernel);

/* commands.c */
qg_status qg_vulkan_open_batches(vulkan_state *vk);
qg_status qg_vulkan_copy(vulkan_state *vk, VkBuffer source, VkBuffer target, VkBufferCopy range);
qg_status qg_vulkan_finish(void *state, void *stream);
qg_status qg_vulkan_submit(void *state, void *stream, const qg_launch *launches, size_t count);
qg_status qg_vulkan_record(void *state, const qg_launch *launches, size_t count, void **recording);
qg_status qg_vulkan_replay(void *state, void *stream, void *recording);
void qg_vulkan_forget(void *state, void *recording);

#endif
