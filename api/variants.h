/* The kernel families, and which devices run each. */
#ifndef QG_VARIANTS_H
#define QG_VARIANTS_H
#include "backend.h"

#define QG_MAX_VARIANTS 5

typedef struct qg_step qg_step;
typedef struct qg_format qg_format;

/* All that the geometry of a product may depend on. */
typedef struct qg_product_shape {
    const qg_traits *traits;
    const qg_format *format;
    uint32_t tile_rows;
    uint32_t rows;
    uint32_t blocks;
    uint32_t tokens;
    uint32_t layout;
    uint32_t staged_bytes; /* of one token's block */
    bool is_q8;
    bool is_gated;
    bool has_norm;
    bool is_beside;     /* the product before it */
    bool has_neighbour; /* a product that may run beside it comes next */
    bool may_fuse;      /* whether the product may stage its own activations */
} qg_product_shape;

typedef struct qg_kernel_pair {
    const char *stage;
    const char *product;
    uint32_t staged_bytes;
} qg_kernel_pair;

typedef struct qg_family {
    uint32_t run_words; /* that a row has on end inside a tile */
    qg_kernel_pair q8;
    qg_kernel_pair unquantized;
    bool (*takes)(const qg_format *format, size_t rows,
                  bool is_aligned); /* NULL if it takes all weights */
    /* Sets a product's constants and geometry, and C_FUSED if it needs no stage before it. */
    void (*plan)(const qg_product_shape *shape, qg_step *step);
} qg_family;

typedef struct qg_variant {
    const char *name;
    const qg_backend *backend;
    uint32_t features; /* that it needs */
    uint32_t tile_rows;
    const qg_family *family;
} qg_variant;

extern const qg_family qg_tensor_family, qg_portable_family, qg_cpu_family;

/* The device's next variant after `previous`, which may be NULL; NULL after the last. */
const qg_variant *qg_next_variant(const qg_backend *backend, const qg_traits *traits,
                                  const qg_variant *previous);

/* Whether the device does what its variant assumes and no feature promises. */
qg_status qg_confirm_variant(qg_device *device, bool *is_sound);

/* A step of a kernel that every variant of the backend has. */
qg_step qg_plain_step(const qg_variant *variant, const qg_traits *traits, const char *name);

/* Sizes a step with an item to each work-group, and gives that shared memory. */
void qg_spread_groups(uint64_t items, uint32_t shared_words, qg_step *step);

/* Sizes a step that decodes blocks. */
void qg_spread_blocks(uint64_t blocks, uint32_t block_words, qg_step *step);

/* Sizes a step with an item to each thread, or to each call on the CPU. */
void qg_spread_items(uint64_t items, qg_step *step);

/* A mode is compiled in, except where compiling costs more than it saves. */
void qg_set_mode(const qg_traits *traits, uint32_t mode, qg_step *step);

/* Sizes a step of a kernel that reads x: a block to a CPU item, a part of a sub-block to a thread.
 */
void qg_spread_over_x(const qg_variant *variant, uint32_t tokens, uint32_t cols, qg_step *step);

#endif
