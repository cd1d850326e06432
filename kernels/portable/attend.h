/* Kernel: attention over parts of a token's keys, for up to TILES heads that share them. A head has
 * room for TOKENS quads of F16.
 *
 * A work-group loads a tile of keys and values at once. Four threads share each key's products with
 * the queries; for the values, threads lie along the head, in bands that share the keys. Every
 * sum's order follows from the token's position and the head's size. */
#include "math/activation.h"
#include "portable/cache.h"

#define HEAD_QUADS TOKENS
#define HEAD_ROOM (8u * HEAD_QUADS)
#define THREAD_KEYS (HEAD_QUADS > 16u ? 1u : 2u)
#define KEY_QUADS (HEAD_QUADS / 4u)
#define TILE_KEYS (THREADS / 4u * THREAD_KEYS)
#define LOADS (THREAD_KEYS * KEY_QUADS)
#define MOST_LOADS 8u
#define BANDS (THREADS / HEAD_QUADS)

/* Shared memory, in words. */
#define LARGEST_AT 0u                                 /* [head], as ordered_bits() */
#define QUERIES_AT 4u                                 /* [head][column] */
#define SCORES_AT (QUERIES_AT + TILES * HEAD_ROOM)    /* [head][key][thread of four] */
#define WEIGHTS_AT (SCORES_AT + TILES * 2u * THREADS) /* [key][head of four] */
#define TOTALS_AT (WEIGHTS_AT + 2u * THREADS)         /* [band][head of four] */
#define SUMS_AT (TOTALS_AT + THREADS)                 /* [band][head][column] */

STRUCT(running)
{
    real sums[MOST_ITEM_HEADS * 8u];
    real totals[MOST_ITEM_HEADS];
    real largest[MOST_ITEM_HEADS];
};

/* Keys past the last repeat it, and quads past a head's last repeat that. */
FN uint cached_quad(context cx, uint key, uint end, uint index)
{
    return min(key, end - 1u) * (2u * PARAM(P_COLS)) + min(16u * index, 2u * PARAM(P_COLS) - 16u);
}

FN real cached_value(quad halves, uint index)
{
    return half_weight(quad_word(halves, index / 2u), index % 2u);
}

FN void load_queries(context cx, uint token, uint first_head, uint heads)
{
    UNROLL
    for (uint first = 0u; first < TILES * HEAD_ROOM; first += THREADS) {
        uint head = (first + THREAD_ID) / HEAD_ROOM;
        uint col = (first + THREAD_ID) % HEAD_ROOM;
        real value = 0.0f;
        if (head < heads && col < PARAM(P_COLS))
            value = LOAD_ELEMENT(SLOT_X, to_address(token) * PARAM(P_X_STRIDE),
                                 (first_head + head) * PARAM(P_COLS) + col, TYPE_OF(P_X_TYPE));
        if (head < TILES)
            SHARED32(QUERIES_AT + first + THREAD_ID) = as_word(value * as_real(PARAM(A_SCALE)));
    }
}

FN void score_keys(context cx, quad keys[MOST_LOADS])
{
    real scores[MOST_ITEM_HEADS * 2u];

    UNROLL
    for (uint i = 0u; i < TILES * THREAD_KEYS; i++)
        scores[i] = 0.0f;
    UNROLL
    for (uint four = 0u; four < 2u * KEY_QUADS; four++) {
        UNROLL
        for (uint head = 0u; head < TILES; head++) {
            quad query = SHARED128((QUERIES_AT + head * HEAD_ROOM) / 4u + four / 2u * 8u +
                                   THREAD_ID % 4u * 2u + four % 2u);
            UNROLL
            for (uint i = 0u; i < 4u * THREAD_KEYS; i++)
                scores[head * THREAD_KEYS + i / 4u] = multiply_add(
                    as_real(quad_word(query, i % 4u)),
                    cached_value(keys[i / 4u * KEY_QUADS + four / 2u], four % 2u * 4u + i % 4u),
                    scores[head * THREAD_KEYS + i / 4u]);
        }
    }
    UNROLL
    for (uint i = 0u; i < TILES * THREAD_KEYS; i++)
        SHARED32(SCORES_AT + i * THREADS + THREAD_ID) = as_word(scores[i]);
}

/* From the tile's scores to its weights, under each head's largest score so far. */
FN running weigh_keys(context cx, uint present, running r)
{
    uint key = THREAD_ID % TILE_KEYS;
    real scores[2];

    UNROLL
    for (uint i = 0u; i < 2u; i++) {
        uint item = i * THREADS + THREAD_ID;
        scores[i] = 0.0f;
        if (item < TILES * TILE_KEYS) {
            scores[i] = quad_sum(SHARED128(SCORES_AT / 4u + item));
            SHARED_RAISE(LARGEST_AT + item / TILE_KEYS, ordered_bits(scores[i]));
        }
    }
    group_barrier();
    UNROLL
    for (uint i = 0u; i < 2u; i++) {
        uint head = (i * THREADS + THREAD_ID) / TILE_KEYS;
        if (head < TILES)
            SHARED32(WEIGHTS_AT + 4u * key + head) =
                key < present
                    ? as_word(softmax_weight(scores[i], ordered_value(SHARED32(LARGEST_AT + head))))
                    : 0u;
    }
    UNROLL
    for (uint head = 0u; head < TILES; head++) {
        real largest = ordered_value(SHARED32(LARGEST_AT + head));
        if (largest > r.largest[head]) {
            real fading = quick_decay(largest - r.largest[head]);
            r.largest[head] = largest;
            r.totals[head] *= fading;
            UNROLL
            for (uint i = 0u; i < 8u; i++)
                r.sums[8u * head + i] *= fading;
        }
    }
    return r;
}

FN running add_values(context cx, quad values[MOST_LOADS], running r)
{
    UNROLL
    for (uint load = 0u; load < LOADS; load++) {
        quad weights = SHARED128(WEIGHTS_AT / 4u + load * BANDS + THREAD_ID / HEAD_QUADS);
        UNROLL
        for (uint head = 0u; head < TILES; head++) {
            real weight = as_real(quad_word(weights, head));
            r.totals[head] += weight;
            UNROLL
            for (uint i = 0u; i < 8u; i++)
                r.sums[8u * head + i] =
                    multiply_add(weight, cached_value(values[load], i), r.sums[8u * head + i]);
        }
    }
    return r;
}

FN void write_part(context cx, uint token, uint first_head, uint heads, uint part, running r)
{
    uint band = THREAD_ID / HEAD_QUADS;

    UNROLL
    for (uint i = 0u; i < 8u * TILES; i += 4u)
        SHARED128((SUMS_AT + (band * TILES + i / 8u) * HEAD_ROOM + i % 8u) / 4u +
                  THREAD_ID % HEAD_QUADS * 2u) =
            make_quad(as_word(r.sums[i]), as_word(r.sums[i + 1u]), as_word(r.sums[i + 2u]),
                      as_word(r.sums[i + 3u]));
    UNROLL
    for (uint head = 0u; head < TILES; head++) {
        if (THREAD_ID % HEAD_QUADS == 0u)
            SHARED32(TOTALS_AT + 4u * band + head) = as_word(r.totals[head]);
    }
    group_barrier();
    ROLLED
    for (uint item = THREAD_ID; item < heads * HEAD_ROOM / 4u; item += THREADS) {
        uint head = item / (HEAD_ROOM / 4u);
        uint col = 4u * item % HEAD_ROOM;
        uint at = part_result_at(cx, token, first_head + head, part);
        quad sums = make_quad(0u, 0u, 0u, 0u);
        EXACT real total = 0.0f;
        UNROLL
        for (uint other = 0u; other < BANDS; other++) {
            sums = add_quads(sums, SHARED128((SUMS_AT + other * TILES * HEAD_ROOM) / 4u + item));
            total += as_real(SHARED32(TOTALS_AT + 4u * other + head));
        }
        if (col < PARAM(P_COLS))
            STORE128(SLOT_STAGED, at + 4u * col, sums);
        if (col == 0u)
            STORE128(SLOT_STAGED, at + 4u * PARAM(P_COLS),
                     make_quad(as_word(ordered_value(SHARED32(LARGEST_AT + head))), as_word(total),
                               0u, 0u));
    }
}

/* Work-groups run through the splits of a cache's heads, the caches, the tokens, and then the
 * parts. */
FN void run(context cx)
{
    uint shared_heads = small_quotient(PARAM(P_ROWS), PARAM(A_KV_HEADS));
    uint splits = DIVIDE_UP(shared_heads, TILES);
    uint caches = small_quotient(GROUP_ID, splits);
    uint tokens = small_quotient(caches, PARAM(A_KV_HEADS));
    uint first_part = small_quotient(tokens, PARAM(P_TOKENS));
    uint token = tokens - first_part * PARAM(P_TOKENS);
    uint kv_head = caches - tokens * PARAM(A_KV_HEADS);
    uint skipped = (GROUP_ID - caches * splits) * TILES;
    uint heads = min(TILES, shared_heads - skipped);
    uint first_head = kv_head * shared_heads + skipped;

    release_successor();
    await_inputs();
    cache_place at = find_cache_place(cx, token);
    uint count = at.is_bound ? at.position + 1u : 0u;
    uint step = part_keys(count);
    address keys_at = CACHED_HEAD(at, A_KEY_STRIDE, kv_head);
    address values_at = CACHED_HEAD(at, A_VALUE_STRIDE, kv_head);
    ROLLED
    for (uint part = first_part; part * step < count; part += PARAM(A_PART_GROUPS)) {
        uint end = min((part + 1u) * step, count);
        running r;
        UNROLL
        for (uint i = 0u; i < 8u * TILES; i++) {
            r.sums[i] = r.totals[i / 8u] = 0.0f;
            r.largest[i / 8u] = LOWEST_SCORE;
        }
        ROLLED
        for (uint first = part * step; first < end; first += TILE_KEYS) {
            quad keys[MOST_LOADS];
            quad values[MOST_LOADS];
            UNROLL
            for (uint i = 0u; i < LOADS; i++)
                keys[i] = LOAD128(
                    SLOT_KEYS,
                    keys_at + cached_quad(cx,
                                          first + i / KEY_QUADS * (THREADS / 4u) + THREAD_ID / 4u,
                                          end, i % KEY_QUADS * 4u + THREAD_ID % 4u));
            UNROLL
            for (uint i = 0u; i < LOADS; i++)
                values[i] =
                    LOAD128(SLOT_VALUES,
                            values_at + cached_quad(cx, first + i * BANDS + THREAD_ID / HEAD_QUADS,
                                                    end, THREAD_ID % HEAD_QUADS));
            if (first == first_part * step)
                load_queries(cx, token, first_head, heads);
            group_barrier();
            if (first == part * step && THREAD_ID < TILES)
                SHARED32(LARGEST_AT + THREAD_ID) = 0u;
            score_keys(cx, keys);
            group_barrier();
            r = weigh_keys(cx, end - first, r);
            group_barrier();
            r = add_values(cx, values, r);
        }
        write_part(cx, token, first_head, heads, part, r);
    }
}
