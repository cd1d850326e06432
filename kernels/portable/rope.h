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

FN void turn(pair p, OUT real values[2])
{
    EXACT real first = values[0] * p.cosine - values[1] * p.sine;
    EXACT real second = values[0] * p.sine + values[1] * p.cosine;

    values[0] = p.turns ? first : values[0];
    values[1] = p.turns ? second : values[1];
}

#define LOAD_PAIR(slot, row_at, type)                                                              \
    values[0] = LOAD_ELEMENT(slot, row_at, first + p.first, type);                                 \
    values[1] = LOAD_ELEMENT(slot, row_at, first + p.second, type)
#define STORE_PAIR(slot, row_at, start, type)                                                      \
    STORE_ELEMENT(slot, row_at, (start) + p.first, type, values[0]);                               \
    STORE_ELEMENT(slot, row_at, (start) + p.second, type, values[1])

FN void move_head(context cx, address token, cache_place at, pair p, uint index)
{
    uint heads = PARAM(P_ROWS);
    uint head = index < heads
                    ? index
                    : index - heads - (index < heads + PARAM(A_KV_HEADS) ? 0u : PARAM(A_KV_HEADS));
    uint first = head * PARAM(P_COLS);
    uint cached = at.position * PARAM(P_COLS);
    real values[2];

    if (index < heads) {
        LOAD_PAIR(SLOT_Y, token * PARAM(P_Y_STRIDE), PARAM(P_Y_TYPE));
        turn(p, values);
        STORE_PAIR(SLOT_Y, token * PARAM(P_Y_STRIDE), first, PARAM(P_Y_TYPE));
    } else if (index < heads + PARAM(A_KV_HEADS)) {
        LOAD_PAIR(SLOT_X, token * PARAM(P_X_STRIDE), PARAM(P_X_TYPE));
        turn(p, values);
        if (PARAM(A_CAPACITY) == 0u) {
            STORE_PAIR(SLOT_X, token * PARAM(P_X_STRIDE), first, PARAM(P_X_TYPE));
        } else if (at.is_bound) {
            STORE_PAIR(SLOT_KEYS, CACHED_HEAD(at, A_KEY_STRIDE, head), cached, ELEMENT_F16);
        }
    } else {
        LOAD_PAIR(SLOT_V, token * PARAM(A_V_STRIDE), PARAM(A_V_TYPE));
        if (at.is_bound) {
            STORE_PAIR(SLOT_VALUES, CACHED_HEAD(at, A_VALUE_STRIDE, head), cached, ELEMENT_F16);
        }
    }
}

FN void run(context cx)
{
    uint pairs = PARAM(P_COLS) / 2u;
    uint heads = PARAM(P_ROWS) + PARAM(A_KV_HEADS) * (PARAM(A_CAPACITY) == 0u ? 1u : 2u);
    uint token_items = DIVIDE_UP(heads, PARAM(A_ITEM_HEADS)) * pairs;
    uint item = GROUP_ID * THREADS + THREAD_ID;
    uint token = item / token_items;
    uint first = item % token_items / pairs * PARAM(A_ITEM_HEADS);

    await_inputs();
    release_successor();
    if (token >= PARAM(P_TOKENS))
        return;
    cache_place at = find_cache_place(cx, token);
    pair p = find_pair(cx, item % pairs, at.position);
    ROLLED
    for (uint head = first; head < min(first + PARAM(A_ITEM_HEADS), heads); head++)
        move_head(cx, to_address(token), at, p, head);
}
