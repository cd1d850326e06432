/* What RoPE and attention share: the heads, the cache and each token's place in it. */
#ifndef QG_KV_CACHE_H
#define QG_KV_CACHE_H

#include "layer_launch.h"
#include "view.h"

typedef struct qg_places {
    size_t batch;
    size_t heads;
    size_t kv_heads;
    size_t head_size;
    qg_cache cache;
    qg_region positions;
    qg_region sequences;
    qg_region keys; /* a row for each sequence; without memory where there is no cache */
    qg_region values;
    uint64_t bound_sequences; /* that one launch can see */
} qg_places;

/* Takes the fields up to the cache, and fills in the rest. */
qg_status qg_check_places(const qg_device *device, qg_view positions, qg_view sequences,
                          bool has_cache, qg_places *places);

/* Sizes a step with an item to each thread, and each token in work-groups of its own. */
void qg_spread_token_items(uint64_t items, qg_step *step);

/* For the launch's tokens from `first`, and the cache's sequences from `first_sequence`. */
void qg_bind_places(const qg_places *places, uint64_t first, uint64_t first_sequence,
                    qg_launch *launch);

/* See kernels/portable/cache.h. */
void qg_mark_f32(const qg_traits *traits, qg_step *step);

#endif
