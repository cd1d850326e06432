/* A token's place in the KV cache. */
#include "layer_launch.h"
#include "portable/elements.h"

/* These kernels run once and briefly, so the time goes to fetching their code. USUAL says that
 * every array is F32, and MOST_GROUPS lets small_quotient() serve. */
#define TYPE_OF(param) (USUAL != 0u ? ELEMENT_F32 : PARAM(param))

STRUCT(cache_place)
{
    word position;
    word sequence; /* among those that the launch sees */
    bool exists;
    bool is_bound;
};

FN cache_place make_cache_place(context cx, word position, word sequence)
{
    cache_place at;

    at.position = position;
    at.sequence = sequence - PARAM(A_FIRST_SEQUENCE);
    at.exists = at.position < PARAM(A_CAPACITY) && sequence < PARAM(A_SEQUENCES);
    at.is_bound = at.exists && at.sequence < PARAM(A_BOUND_SEQUENCES);
    return at;
}

#define READ_CACHE_PLACE(load, token)                                                              \
    make_cache_place(cx, load(SLOT_POSITIONS, 4u * (token)),                                       \
                     has_flag(cx, FLAG_HAS_SEQUENCES) ? load(SLOT_SEQUENCES, 4u * (token))         \
                                                      : PARAM(A_FIRST_TOKEN) + (token))

FN cache_place find_cache_place(context cx, uint token)
{
    return READ_CACHE_PLACE(LOAD32, token);
}

/* In bytes. `stride` is the parameter for the keys or for the values. */
#define CACHED_HEAD(at, stride, head)                                                              \
    (to_address((at).sequence) * PARAM(stride) +                                                   \
     to_address(head) * PARAM(A_CAPACITY) * (2u * PARAM(P_COLS)))

FN uint part_keys(uint keys)
{
    return DIVIDE_UP(keys, PART_STEP * MOST_PARTS) * PART_STEP;
}

FN uint part_result_at(context cx, uint token, uint head, uint part)
{
    return ((token * PARAM(P_ROWS) + head) * PARAM(A_PARTS) + part) *
           PART_RESULT_BYTES(PARAM(P_COLS));
}
