/* A token's place in the KV cache, all of which a CPU launch sees. */
#include "layer_launch.h"

#define HEAD_VECTORS (256u / LANES)

typedef struct cache_place {
    uint position;
    size_t sequence;
    bool exists;
} cache_place;

FN cache_place find_cache_place(const qg_cpu_args *args, size_t token)
{
    cache_place at = {get_bytes(args->slots[SLOT_POSITIONS] + 4 * token, 4),
                      has_flag(args, FLAG_HAS_SEQUENCES)
                          ? get_bytes(args->slots[SLOT_SEQUENCES] + 4 * token, 4)
                          : PARAM(A_FIRST_TOKEN) + token};

    at.exists = at.position < PARAM(A_CAPACITY) && at.sequence < PARAM(A_SEQUENCES);
    return at;
}

/* `slot` is SLOT_KEYS or SLOT_VALUES. */
FN char *cached_head(const qg_cpu_args *args, cache_place at, uint slot, size_t kv_head)
{
    return args->slots[slot] +
           at.sequence * PARAM(slot == SLOT_KEYS ? A_KEY_STRIDE : A_VALUE_STRIDE) +
           2 * kv_head * PARAM(A_CAPACITY) * PARAM(P_COLS);
}
