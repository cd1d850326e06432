/* Devices, queues, buffers and programs. */
#ifndef QUADRIGA_DEVICE_H
#define QUADRIGA_DEVICE_H
#include "base.h"

typedef struct qg_device qg_device;
typedef struct qg_device_list qg_device_list;
typedef struct qg_queue qg_queue;
typedef struct qg_buffer qg_buffer;
typedef struct qg_program qg_program;

typedef struct qg_device_info {
    const char *name;            /* "cuda:0", or the backend's name where it has no device */
    const char *backend;         /* "cuda", "vulkan", "opencl" or "cpu" */
    const char *unavailable;     /* the reason, or NULL if the device can be opened */
    const char *description;     /* the hardware's own name */
    const char *const *features; /* ends with NULL */
    const char *const *variants; /* kernel families that it can run, best first; ends with NULL */
    uint64_t memory_bytes;
    uint32_t units; /* multiprocessors, compute units or threads */
    bool emulated;  /* a GPU API that runs on the CPU */
} qg_device_info;

/* Every device, best first, then every backend or device that is missing. */
QG_API qg_status qg_device_list_create(qg_device_list **list);
/* NULL past the end. */
QG_API const qg_device_info *qg_device_list_get(const qg_device_list *list, size_t index);
QG_API void qg_device_list_free(qg_device_list *list);

typedef struct qg_device_params {
    /* "auto" (the default), "cpu", "cuda:0", "vulkan:1"... Only "auto" ever falls back. A suffix
     * forces a variant: "cpu/avx2", "cuda:0/dp4a". */
    const char *name;
    uint32_t threads; /* of the CPU device; by default, OpenMP's */
    /* The caller's CUcontext or cl_context. In a cl_context the name's index counts its devices. */
    void *context;
} qg_device_params;

QG_API qg_status qg_device_open_sized(const qg_device_params *params, size_t size,
                                      qg_device **device);
static inline qg_status qg_device_open(const qg_device_params *params, qg_device **device)
{
    return qg_device_open_sized(params, sizeof *params, device);
}

/* Waits for the device, then frees it and all its queues, buffers, weights and programs. */
QG_API void qg_device_close(qg_device *device);
QG_API const qg_device_info *qg_device_describe(const qg_device *device);

/* A queue runs operations in order. Each has its own scratch area, so queues do not race. */
QG_API qg_queue *qg_device_queue(qg_device *device);
QG_API qg_status qg_queue_create(qg_device *device, qg_queue **queue);
/* Over the caller's CUDA stream (NULL is the default stream) or in-order cl_command_queue. */
QG_API qg_status qg_queue_wrap(qg_device *device, void *native, qg_queue **queue);
QG_API qg_status qg_queue_finish(qg_queue *queue);
QG_API void qg_queue_free(qg_queue *queue);

/* A queue on which operations are checked and compiled but not run. Afterwards the same call on
 * a real queue compiles nothing. */
QG_API qg_queue *qg_prepare(qg_device *device);

QG_API qg_status qg_buffer_create(qg_device *device, size_t bytes, qg_buffer **buffer);
/* Over the caller's host pointer (cpu), device pointer (cuda) or cl_mem, without a copy. */
QG_API qg_status qg_buffer_wrap(qg_device *device, void *native, size_t bytes, qg_buffer **buffer);
/* The host pointer, device pointer or cl_mem; NULL on Vulkan. */
QG_API void *qg_buffer_native(const qg_buffer *buffer);
/* These follow the queue's earlier work and return when the copy is complete. */
QG_API qg_status qg_buffer_write(qg_queue *queue, qg_buffer *buffer, size_t offset,
                                 const void *source, size_t bytes);
QG_API qg_status qg_buffer_read(qg_queue *queue, const qg_buffer *buffer, size_t offset,
                                void *target, size_t bytes);
/* Memory that the library allocated is freed once the work that may use it is done. */
QG_API void qg_buffer_free(qg_buffer *buffer);

/* Rows of elements in a buffer. Offset and stride are in bytes, and multiples of the element's
 * size (of 4 for Q8_1 blocks). */
typedef struct qg_view {
    qg_buffer *buffer;
    qg_type type;
    size_t offset;
    size_t stride; /* from one row to the next; 0 means no gap */
} qg_view;

/* Between begin and end, the queue records operations and runs none. If one of them fails, end
 * fails too. A program replays on that queue, as one CUDA graph, Vulkan command buffer or parallel
 * region. Running it after a buffer, weights or queue that it uses was freed is an error. */
QG_API qg_status qg_program_begin(qg_queue *queue);
QG_API qg_status qg_program_end(qg_queue *queue, qg_program **program);
QG_API qg_status qg_program_run(qg_program *program);
QG_API void qg_program_free(qg_program *program);

/* Reads a range, in multiples of 16 bytes, and does nothing with it. Its time is the floor under
 * any operation that reads as much. */
QG_API qg_status qg_scan(qg_queue *queue, qg_buffer *buffer, size_t offset, size_t bytes);

/* Copies between the views' offsets, on the device, in multiples of 16 bytes. */
QG_API qg_status qg_copy(qg_queue *queue, qg_view target, qg_view source, size_t bytes);

#endif
