/* A launch of kernels/portable/product.h, and what follows from it. */
#ifndef QG_PORTABLE_GEOMETRY_H
#define QG_PORTABLE_GEOMETRY_H
#include "objects.h"
#include "packing.h"

#define MOST_SHARED_BYTES (48u << 10)

typedef struct geometry {
    uint32_t threads;
    uint32_t tiles;
    uint32_t slices;
    uint32_t depth; /* blocks that a thread takes in one round */
    uint32_t tokens;
    bool is_fused;
    bool has_matrices;
    bool is_ahead;
} geometry;

/* Tokens that the kernel is built for. */
static inline uint32_t token_room(geometry g)
{
    return g.has_matrices || g.tokens > 4 ? QG_ROUND_UP(g.tokens, 8) : g.tokens;
}

static inline uint32_t round_blocks(const qg_product_shape *shape, geometry g)
{
    return QG_MIN(g.slices * g.depth, shape->blocks);
}

/* Shared memory: [block][token] activations, each subgroup's matrices, and each block's sums. */
static inline uint32_t sums_start(const qg_product_shape *shape, geometry g)
{
    /* The last block's matrix reads all of its room, however few tokens there are. */
    uint32_t staged = g.is_fused ? (shape->blocks - 1) * g.tokens + token_room(g)
                                 : round_blocks(shape, g) * token_room(g);

    return staged * shape->staged_bytes + (g.has_matrices ? 16 * g.threads * MATRIX_LANE_QUADS : 0);
}

static inline uint32_t shared_bytes(const qg_product_shape *shape, geometry g)
{
    uint32_t block_words =
        QG_ROUND_UP(token_room(g), 4) + token_room(g) * g.tiles * g.threads / g.slices;
    return sums_start(shape, g) + 4 * round_blocks(shape, g) * block_words;
}

static inline uint32_t shared_limit(const qg_product_shape *shape)
{
    return QG_MIN(shape->traits->shared_bytes, MOST_SHARED_BYTES) / 16 * 16;
}

static inline bool fits(const qg_product_shape *shape, geometry g)
{
    return g.threads <= shape->traits->max_threads && shared_bytes(shape, g) <= shared_limit(shape);
}

static inline uint64_t count_groups(const qg_product_shape *shape, geometry g)
{
    uint32_t rows = g.threads / g.slices * g.tiles / (shape->is_gated ? 2 : 1);
    return (uint64_t)DIVIDE_UP(shape->rows, rows) * DIVIDE_UP(shape->tokens, g.tokens);
}

/* Work-groups on the busiest unit. */
static inline uint64_t unit_groups(const qg_product_shape *shape, geometry g)
{
    return DIVIDE_UP(count_groups(shape, g), shape->traits->units);
}

/* Threads that staging would keep busy in a fused product. */
static inline uint32_t staging_items(const qg_product_shape *shape, geometry g)
{
    return g.tokens * shape->blocks * SUBS * (shape->is_q8 ? 2 : 4);
}

/* The q8 geometry that should be quickest. `threads` is the fewest that a work-group may have. */
geometry qg_search_geometry(const qg_product_shape *shape, uint32_t threads, bool may_use_matrices);

#endif
