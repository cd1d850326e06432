/* The one interface to a backend. It moves bytes, builds kernels and launches them; what a kernel
 * computes is the planner's business. Arguments arrive validated. */
#ifndef QG_BACKEND_H
#define QG_BACKEND_H
#include "error.h"
#include "launch.h"

enum qg_feature {
    QG_HAS_DOT = 1 << 0,        /* four int8 products an instruction */
    QG_HAS_SHUFFLE = 1 << 1,    /* between at least four lanes */
    QG_HAS_INLINE_PTX = 1 << 2, /* OpenCL reaches the two above through NVIDIA's assembly */
    QG_HAS_TENSOR = 1 << 3,     /* int8 matrices; on CUDA also TF32, and asynchronous copies */
    QG_HAS_BULK_COPY = 1 << 4,
    QG_HAS_OVERLAP = 1 << 5, /* a kernel can start before the one it depends on ends */
    QG_HAS_AVX2 = 1 << 6,
    QG_HAS_AVX512_VNNI = 1 << 7,
    QG_FEATURE_COUNT = 8,
    QG_IS_EMULATED = 1 << 16 /* in a kernel's spec only */
};

typedef struct qg_traits {
    char description[256];
    uint32_t features;
    uint32_t units;
    uint32_t max_threads;       /* in a work-group */
    uint32_t shared_bytes;      /* for a work-group */
    uint32_t unit_shared_bytes; /* for all those on one unit */
    uint32_t cache_bytes;       /* of the last level, where kernels can prefetch */
    uint64_t max_binding;       /* bytes that a kernel can see through one slot */
    uint64_t max_allocation;
    uint64_t memory_bytes;
    bool sizes_shared_at_launch; /* otherwise C_SHARED_QUADS does */
    bool emulated;
    bool integrated;
} qg_traits;

typedef struct qg_memory {
    void *handle;
    uint64_t bytes;
    /* Two ranges can overlap only within one space. `origin` also gives the alignment. */
    const void *space;
    uint64_t origin;
    bool is_borrowed; /* a program or weights have pointed here; backends ignore this */
} qg_memory;

typedef struct qg_binding {
    qg_memory *memory;
    uint64_t offset;
    uint64_t bytes;
} qg_binding;

/* Names a compiled kernel. The strings are static. */
typedef struct qg_kernel_spec {
    const char *name;
    const char *decoder; /* a header of kernels/formats, or NULL */
    uint32_t features;   /* that it may use */
    uint32_t constants[C_COUNT];
} qg_kernel_spec;

typedef struct qg_launch {
    void *kernel;
    uint32_t groups;  /* work items, on the CPU */
    uint32_t threads; /* of a group; on the CPU, chunks of items for each thread */
    uint32_t shared_bytes;
    qg_binding slots[SLOT_COUNT];
    uint32_t params[P_COUNT];
    qg_binding upcoming; /* weights that a later launch reads, if cache_bytes is set */
} qg_launch;

typedef struct qg_open_request {
    uint32_t index;
    uint32_t threads;
    void *context;
} qg_open_request;

/* `state` is what open() made. Each launch sees the results of those before it on its stream, but
 * for FLAG_BESIDE. */
typedef struct qg_backend {
    const char *name;
    qg_status (*count)(uint32_t *devices);
    qg_status (*describe)(uint32_t index, qg_traits *traits);
    qg_status (*open)(const qg_open_request *request, qg_traits *traits, void **state);
    void (*close)(void *state);

    qg_status (*allocate)(void *state, uint64_t bytes, qg_memory *memory);
    qg_status (*wrap)(void *state, void *native, uint64_t bytes, qg_memory *memory); /* optional */
    void (*release)(void *state, qg_memory *memory, bool is_wrapped);
    qg_status (*write)(void *state, void *stream, qg_binding target, const void *source);
    qg_status (*read)(void *state, void *stream, qg_binding source, void *target);
    qg_status (*finish)(void *state, void *stream);

    /* Optional: a backend without these has one stream, NULL. */
    qg_status (*open_stream)(void *state, void **stream);
    qg_status (*wrap_stream)(void *state, void *native);
    void (*close_stream)(void *state, void *stream, bool is_wrapped);

    qg_status (*build)(void *state, const qg_kernel_spec *spec, void **kernel);
    void (*discard)(void *state, void *kernel);
    qg_status (*submit)(void *state, void *stream, const qg_launch *launches, size_t count);

    /* Optional: without these, a program is submitted again. The launches outlive the recording. */
    qg_status (*record)(void *state, const qg_launch *launches, size_t count, void **recording);
    qg_status (*replay)(void *state, void *stream, void *recording);
    void (*forget)(void *state, void *recording);
} qg_backend;

#define QG_BACKEND_COUNT 4

/* In order of preference. */
extern const qg_backend *const qg_backends[QG_BACKEND_COUNT];
extern const qg_backend qg_cuda_backend, qg_vulkan_backend, qg_opencl_backend, qg_cpu_backend;

#endif
