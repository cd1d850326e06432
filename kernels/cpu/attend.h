/* Kernel: attention, a token's heads that share their keys to a work item. A tile of keys and
 * values is widened once for all of them, and its scores are one vector. */

#define PREFETCH_KEYS 32u

typedef struct attending_head {
    real query[HEAD_VECTORS];
    real sums[HEAD_VECTORS];
    real totals;
    real largest;
} attending_head;

typedef real widened_tile[HEAD_VECTORS][LANES];

/* Keys past the last repeat it. */
static void widen_tile(const char *cached, size_t size, size_t first, size_t count,
                       widened_tile tile)
{
    const char *rows[LANES];

    UNROLL
    for (uint key = 0; key < LANES; key++)
        rows[key] = cached + 2 * (first + key < count ? first + key : count - 1) * size;
    for (size_t v = 0; v < size / LANES; v++) {
        UNROLL
        for (uint key = 0; key < LANES; key++)
            tile[v][key] = load_f16(rows[key] + 2 * v * LANES);
    }
    for (uint key = 0; key < LANES && size % LANES != 0; key++)
        tile[size / LANES][key] =
            load_elements(rows[key], ELEMENT_F16, (uint)size / LANES * LANES, (uint)size);
}

/* Some later keys or values. Asking for a little with each vector keeps memory busy all through a
 * tile, where one burst would fill the queue and then leave it idle. */
typedef struct upcoming {
    const char *next;
    size_t step;
} upcoming;

FN void prefetch_step(upcoming *u)
{
    prefetch(u->next);
    for (size_t done = 64; done < u->step; done += 64)
        prefetch(u->next + done);
    u->next += u->step;
}

FN real score_tile(const attending_head *head, widened_tile keys, uint vectors, upcoming *later)
{
    word dots[LANES] = {};

    for (uint v = 0; v < vectors; v++) {
        prefetch_step(later);
        UNROLL
        for (uint key = 0; key < LANES; key++)
            dots[key] = as_word(multiply_add(head->query[v], keys[v][key], as_real(dots[key])));
    }
    fold_lanes(dots, LANES, FOLD_REAL_SUM);
    return as_real(dots[0]);
}

/* Each stage is a long chain, so it runs for all heads before the next, and their chains overlap.
 */
static void attend_to_tile(attending_head *heads, uint count, widened_tile keys,
                           widened_tile values, uint vectors, uint present, upcoming later_keys,
                           upcoming later_values)
{
    real weights[MOST_ITEM_HEADS];
    real fading[MOST_ITEM_HEADS];

    for (uint h = 0; h < count; h++)
        weights[h] = score_tile(&heads[h], keys, vectors, &later_keys);
    for (uint h = 0; h < count; h++) {
        real largest =
            real_max(heads[h].largest, ordered_value(largest_lane(ordered_bits(weights[h]))));
        fading[h] = decay(largest - heads[h].largest);
        weights[h] =
            as_real(pick_less(LANE_NUMBERS, splat_word(present),
                              as_word(softmax_weight(weights[h], largest)), splat_word(0)));
        heads[h].largest = largest;
        heads[h].totals = multiply_add(heads[h].totals, fading[h], weights[h]);
    }
    for (uint h = 0; h < count; h++) {
        real key_weights[LANES];
        UNROLL
        for (uint key = 0; key < LANES; key++)
            key_weights[key] = splat_real(((const float *)&weights[h])[key]);
        for (uint v = 0; v < vectors; v++) {
            real sums[2] = {heads[h].sums[v] * fading[h]};
            prefetch_step(&later_values);
            UNROLL
            for (uint key = 0; key < LANES; key++)
                sums[key % 2] = multiply_add(key_weights[key], values[v][key], sums[key % 2]);
            heads[h].sums[v] = sums[0] + sums[1];
        }
    }
}

static void attend_item(const qg_cpu_args *args, size_t token, uint kv_head, uint first_head,
                        uint count)
{
    uint size = PARAM(P_COLS);
    uint vectors = DIVIDE_UP(size, LANES);
    cache_place at = find_cache_place(args, token);
    uint keys = at.exists ? at.position + 1 : 0;
    attending_head heads[MOST_ITEM_HEADS];
    widened_tile tiles[2];

    for (size_t h = 0; h < count; h++) {
        const char *q = args->slots[SLOT_X] + token * PARAM(P_X_STRIDE) +
                        (first_head + h) * size * ELEMENT_BYTES(PARAM(P_X_TYPE));
        heads[h].largest = LOWEST_SCORE;
        heads[h].totals = splat_real(0);
        for (uint v = 0; v < vectors; v++) {
            heads[h].query[v] = load_elements(q, PARAM(P_X_TYPE), v * LANES, size) *
                                as_real(splat_word(PARAM(A_SCALE)));
            heads[h].sums[v] = splat_real(0);
        }
    }
    for (uint first = 0; first < keys; first += LANES) {
        upcoming later[2];
        for (uint i = 0; i < 2; i++) {
            const char *cached = cached_head(args, at, i == 0 ? SLOT_KEYS : SLOT_VALUES, kv_head);
            widen_tile(cached, size, first, keys, tiles[i]);
            later[i] = (upcoming){cached + 2 * (size_t)(first + PREFETCH_KEYS) * size,
                                  DIVIDE_UP(2 * LANES * LANES, count)};
        }
        attend_to_tile(heads, count, tiles[0], tiles[1], vectors, keys - first, later[0], later[1]);
    }
    for (size_t h = 0; h < count; h++) {
        char *y = args->slots[SLOT_Y] + token * PARAM(P_Y_STRIDE) +
                  (first_head + h) * size * ELEMENT_BYTES(PARAM(P_Y_TYPE));
        float factor = keys ? 1 / lane_sum(heads[h].totals) : at.position > INT32_MAX ? 0 : NAN;
        for (uint v = 0; v < vectors; v++)
            store_elements(y, PARAM(P_Y_TYPE), v * LANES, size, heads[h].sums[v] * factor);
    }
}

/* Tokens run fastest, so that a prompt's items find their keys in cache. */
void KERNEL_NAME(attend)(const qg_cpu_args *args, uint first, uint end)
{
    uint shared_heads = PARAM(P_ROWS) / PARAM(A_KV_HEADS);
    uint splits = DIVIDE_UP(shared_heads, PARAM(A_ITEM_HEADS));

    for (uint item = first; item < end; item++) {
        uint kv_head = item / PARAM(P_TOKENS) / splits;
        uint skipped = item / PARAM(P_TOKENS) % splits * PARAM(A_ITEM_HEADS);
        attend_item(args, item % PARAM(P_TOKENS), kv_head, kv_head * shared_heads + skipped,
                    fewer(PARAM(A_ITEM_HEADS), shared_heads - skipped));
    }
}
