/* The objects behind the public handles. */
#ifndef QG_OBJECTS_H
#define QG_OBJECTS_H
#include "backend.h"
#include "quadriga.h"
#include "variants.h"

#define QG_SCRATCH_BYTES ((uint64_t)32 << 20)
#define QG_PENDING_LAUNCHES 16u
#define QG_MOST_LAUNCH_ELEMENTS ((uint64_t)1 << 28) /* keeps work items in 32 bits */
#define QG_DEFAULT_EPS 1e-6f

/* The first member of everything that a device owns. */
typedef struct qg_object {
    qg_device *device;
    struct qg_object *older;
    struct qg_object *newer;
    void (*destroy)(struct qg_object *object);
    /* Optional: called when memory that it may point to is about to be freed. */
    void (*lose_memory)(struct qg_object *object, const qg_memory *memory);
} qg_object;

/* A qg_device_info and the text it points to. */
typedef struct qg_described {
    qg_device_info info;
    qg_traits traits;
    const qg_backend *backend;
    uint32_t index;
    char name[32];
    char reason[QG_MESSAGE_BYTES];
    const char *features[QG_FEATURE_COUNT + 1];
    const char *variants[QG_MAX_VARIANTS + 1];
} qg_described;

/* Fills in the info from the backend, index and traits. */
void qg_fill_description(qg_described *described);

typedef struct qg_built_kernel {
    qg_kernel_spec spec;
    void *kernel;
    struct qg_built_kernel *next;
} qg_built_kernel;

struct qg_queue {
    qg_object object;
    qg_queue *next;
    void *stream;
    bool is_wrapped;
    bool only_prepares;

    qg_memory scratch;
    qg_program *recording;
    size_t pending_count;
    qg_launch pending[QG_PENDING_LAUNCHES];
};

struct qg_device {
    qg_described described;
    const qg_backend *backend;
    const qg_traits *traits;
    void *state;
    const qg_variant *variant; /* the best, or the one that the name forced */
    qg_object *newest;
    qg_queue *queues;
    qg_queue *default_queue;
    qg_queue preparing_queue;
    qg_built_kernel *kernels;
};

struct qg_buffer {
    qg_object object;
    qg_memory memory;
    bool is_wrapped;
};

/* device.c */
void qg_adopt(qg_device *device, qg_object *object, void (*destroy)(qg_object *));
void qg_destroy(qg_object *object); /* also frees the object itself; takes NULL */
qg_status qg_allocate(qg_device *device, uint64_t bytes, qg_memory *memory);
void qg_release(qg_device *device, qg_memory *memory, bool is_wrapped);

/* Copies a caller's struct of any release into today's, whose newer fields default to zero. */
qg_status qg_take_params(void *params, size_t size, const void *given, size_t given_size);

/* Replaces 0 by the default, and refuses all but positive normal numbers. */
qg_status qg_take_positive(const char *name, float otherwise, float *value);

static inline uint32_t qg_float_bits(float value)
{
    return (union {
               float value;
               uint32_t bits;
           }){value}
        .bits;
}

#define QG_REQUIRE(pointer)                                                                        \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return QG_FAIL(QG_INVALID, "%s is required", #pointer);                                \
    } while (0)

/* A launch whose kernel is yet to be looked up. */
typedef struct qg_step {
    qg_kernel_spec spec;
    qg_launch launch;
    bool streams_weights;    /* all of SLOT_WEIGHTS */
    bool leaves_memory_idle; /* until the next step that streams */
    uint32_t prefetch_bytes; /* of each row of a product's tiles, for its stage to prefetch */
} qg_step;

/* Prefetched bytes that stay in the cache until their use. */
static inline uint32_t qg_prefetch_room(const qg_traits *traits)
{
    return traits->cache_bytes / 4 / 128 * 128;
}

/* queue.c: an operation emits its steps, then concludes with its status, under its name. */
qg_status qg_emit(qg_queue *queue, qg_step *step);
qg_status qg_conclude(qg_queue *queue, const char *operation, qg_status status);
qg_status qg_check_runs_now(const qg_queue *queue);

/* program.c */
qg_status qg_program_append(qg_program *program, const qg_step *step);
void qg_program_spoil(qg_program *program);

#endif
