/* Kernel: RoPE and the write into the cache. A thread takes one pair of some heads, which run
 * through q, k and v. */
#include "math/rotation.h"
#include "portable/cache.h"

STRUCT(pair)
{
    uint first;
    uint second;
    bool turns;
    real sine;
    real cosine;
};

FN pair find_pair(context cx, uint index, word position)
{
    pair p;

    p.turns = index < PARAM(A_PAIRS);
    p.first = p.turns && has_flag(cx, FLAG_HALVES) ? index : 2u * index;
    p.second = p.first + (p.turns && has_flag(cx, FLAG_HALVES) ? PARAM(A_PAIRS) : 1u);
    uint at = p.turns ? 8u * index : 0u;
    word angle = angle_at(position, LOAD32(SLOT_TURNS, at), LOAD32(SLOT_TURNS, at + 4u));
    p.sine = sine(angle);
    p.cosine = cosine(angle);
    return p;
}

FN void turn(pair p, bool turns, OUT real values[2])
{
    EXACT real first = values[0] * p.cosine - values[1] * p.sine;
    EXACT real second = values[0] * p.sine + values[1] * p.cosine;

    values[0] = turns ? first : values[0];
    values[1] = turns ? second : values[1];
}

#define LOAD_PAIR(slot, stride, type)                                                              \
    values[0] = LOAD_ELEMENT(slot, token * PARAM(stride), first + p.first, TYPE_OF(type));         \
    values[1] = LOAD_ELEMENT(slot, token * PARAM(stride), first + p.second, TYPE_OF(type))
#define STORE_PAIR(slot, stride, type)                                                             \
    STORE_ELEMENT(slot, token *PARAM(stride), first + p.first, TYPE_OF(type), values[0]);          \
    STORE_ELEMENT(slot, token *PARAM(stride), first + p.second, TYPE_OF(type), values[1])
#define CACHE_PAIR(slot, stride)                                                                   \
    STORE16(slot, CACHED_HEAD(at, stride, head) + 2u * (cached + p.first), halves);                \
    STORE16(slot, CACHED_HEAD(at, stride, head) + 2u * (cached + p.second), halves >> 16u)

FN void move_head(context cx, address token, cache_place at, pair p, uint index)
{
    bool is_q = index < PARAM(P_ROWS);
    bool is_v = index >= PARAM(P_ROWS) + PARAM(A_KV_HEADS);
    uint head = is_q ? index : index - PARAM(P_ROWS) - (is_v ? PARAM(A_KV_HEADS) : 0u);
    uint first = head * PARAM(P_COLS);
    real values[2];

    if (is_q) {
        LOAD_PAIR(SLOT_Y, P_Y_STRIDE, P_Y_TYPE);
    } else if (is_v) {
        LOAD_PAIR(SLOT_V, A_V_STRIDE, A_V_TYPE);
    } else {
        LOAD_PAIR(SLOT_X, P_X_STRIDE, P_X_TYPE);
    }
    turn(p, p.turns && !is_v, values);
    if (is_q) {
        STORE_PAIR(SLOT_Y, P_Y_STRIDE, P_Y_TYPE);
    } else if (PARAM(A_CAPACITY) == 0u) {
        STORE_PAIR(SLOT_X, P_X_STRIDE, P_X_TYPE);
    } else if (at.is_bound) {
        uint cached = at.position * PARAM(P_COLS);
        word halves = half_bits(values[0]) | half_bits(values[1]) << 16u;
        if (is_v) {
            CACHE_PAIR(SLOT_VALUES, A_VALUE_STRIDE);
        } else {
            CACHE_PAIR(SLOT_KEYS, A_KEY_STRIDE);
        }
    }
}

#ifdef PREFETCH
/* Attention follows. Over few keys it mostly waits, so they and later weights may come meanwhile.
 * This is work-group `index` of its token. */
FN void prefetch_next(context cx, uint token, uint index)
{
    cache_place at = READ_CACHE_PLACE(PEEK32, token);
    uint bytes = at.position * (2u * PARAM(P_COLS));

    if (!at.is_bound ||
        to_address(bytes) * (2u * PARAM(A_KV_HEADS)) * PARAM(P_TOKENS) > PARAM(A_PREFETCH_ROOM))
        return;
    if (index < PARAM(A_KV_HEADS)) {
        PREFETCH(SLOT_KEYS, CACHED_HEAD(at, A_KEY_STRIDE, index), bytes);
        PREFETCH(SLOT_VALUES, CACHED_HEAD(at, A_VALUE_STRIDE, index), bytes);
    }
    prefetch_upcoming(cx);
}
#endif

FN void run(context cx)
{
    uint pairs = PARAM(P_COLS) / 2u;
    uint heads = PARAM(P_ROWS) + PARAM(A_KV_HEADS) * (PARAM(A_CAPACITY) == 0u ? 1u : 2u);
    uint token = small_quotient(GROUP_ID, PARAM(A_TOKEN_GROUPS));
    uint item = (GROUP_ID - token * PARAM(A_TOKEN_GROUPS)) * THREADS + THREAD_ID;
    uint band = small_quotient(item, pairs);
    uint first = band * PARAM(A_ITEM_HEADS);

#ifdef PREFETCH
    if (THREAD_ID == 0u)
        prefetch_next(cx, token, item / THREADS);
#endif
    await_inputs();
    release_successor();

    cache_place at = find_cache_place(cx, token);
    pair p = find_pair(cx, item - band * pairs, at.position);
    ROLLED
    for (uint head = first; head < min(first + PARAM(A_ITEM_HEADS), heads); head++)
        move_head(cx, to_address(token), at, p, head);
}
