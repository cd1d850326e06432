/* Kernel: RoPE and the write into the cache, a token to a work item. */
#include "math/rotation.h"

/* For each element of a head: its own factor, and its partner's. */
typedef struct turning {
    real cosines[HEAD_VECTORS];
    real sines[HEAD_VECTORS];
} turning;

static void find_turning(const qg_cpu_args *args, uint position, turning *t)
{
    const uint32_t *turns = (const uint32_t *)args->slots[SLOT_TURNS];
    uint pairs = PARAM(A_PAIRS);
    bool is_halves = has_flag(args, FLAG_HALVES);
    float *cosines = (float *)t->cosines;
    float *sines = (float *)t->sines;

    for (uint first = 0; first < pairs; first += LANES) {
        word earlier =
            as_word(load_elements((const char *)turns, ELEMENT_F32, 2 * first, 2 * pairs));
        word later =
            as_word(load_elements((const char *)turns, ELEMENT_F32, 2 * first + LANES, 2 * pairs));
        word angle = angle_at(splat_word(position), alternate_lanes(earlier, later, 0),
                              alternate_lanes(earlier, later, 1));
        real own = cosine(angle);
        real other = sine(angle);
        for (uint lane = 0; lane < fewer(LANES, pairs - first); lane++) {
            uint leading = is_halves ? first + lane : 2 * (first + lane);
            uint trailing = leading + (is_halves ? pairs : 1);
            cosines[leading] = cosines[trailing] = own[lane];
            sines[leading] = -other[lane];
            sines[trailing] = other[lane];
        }
    }
}

/* `head` has a head's room to either side, for loads that reach past it in lanes that are unused.
 */
static void turn_head(const qg_cpu_args *args, const turning *t, const real *head, real *turned)
{
    uint pairs = PARAM(A_PAIRS);
    uint vectors = DIVIDE_UP(PARAM(P_COLS), LANES);
    bool is_halves = has_flag(args, FLAG_HALVES);

    for (uint v = 0; v < vectors; v++) {
        word elements = LANE_NUMBERS + v * LANES;
        const float *own = (const float *)&head[v];
        word partners =
            is_halves ? pick_below(elements, pairs, load_word(own + pairs), load_word(own - pairs))
                      : swap_lanes(as_word(head[v]), 1);
        turned[v] = as_real(pick_below(
            elements, 2 * pairs, as_word(head[v] * t->cosines[v] + as_real(partners) * t->sines[v]),
            as_word(head[v])));
    }
}

void KERNEL_NAME(rope)(const qg_cpu_args *args, uint first, uint end)
{
    uint size = PARAM(P_COLS);
    uint vectors = DIVIDE_UP(size, LANES);
    real room[3][HEAD_VECTORS] = {};
    real turned[HEAD_VECTORS];
    turning t = {};

    for (size_t token = first; token < end; token++) {
        cache_place at = find_cache_place(args, token);
        find_turning(args, at.position, &t);
        for (size_t head = 0; head < PARAM(P_ROWS) + PARAM(A_KV_HEADS); head++) {
            bool is_q = head < PARAM(P_ROWS);
            size_t index = is_q ? head : head - PARAM(P_ROWS);
            uint type = PARAM(is_q ? P_Y_TYPE : P_X_TYPE);
            char *row = args->slots[is_q ? SLOT_Y : SLOT_X] +
                        token * PARAM(is_q ? P_Y_STRIDE : P_X_STRIDE) +
                        index * size * ELEMENT_BYTES(type);

            load_run(row, type, 0, size, vectors, (real *)room + HEAD_VECTORS);
            turn_head(args, &t, (real *)room + HEAD_VECTORS, turned);
            if (is_q || PARAM(A_CAPACITY) == 0) {
                store_run(row, type, 0, size, vectors, turned);
            } else if (at.exists) {
                size_t place = 2 * (size_t)at.position * size;
                store_run(cached_head(args, at, SLOT_KEYS, index) + place, ELEMENT_F16, 0, size,
                          vectors, turned);
                load_run(args->slots[SLOT_V] + token * PARAM(A_V_STRIDE), PARAM(A_V_TYPE),
                         (uint)index * size, (uint)(index + 1) * size, vectors, turned);
                store_run(cached_head(args, at, SLOT_VALUES, index) + place, ELEMENT_F16, 0, size,
                          vectors, turned);
            }
        }
    }
}
