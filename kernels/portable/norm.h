/* Kernel: RMSNorm, a head of a token to each work-group. */
#include "math/activation.h"
#include "portable/elements.h"

#define DEPTH 4u /* loads in flight for each thread */

/* Zeros past the head's end. */
FN void load_values(context cx, address row_at, uint head_first, uint first, OUT real values[DEPTH])
{
    UNROLL
    for (uint i = 0u; i < DEPTH; i++) {
        uint col = first + i * THREADS;
        values[i] = col < PARAM(P_COLS)
                        ? LOAD_ELEMENT(SLOT_X, row_at, head_first + col, PARAM(P_X_TYPE))
                        : 0.0f;
    }
}

FN void run(context cx)
{
    address token = to_address(GROUP_ID / PARAM(P_ROWS));
    uint head_first = GROUP_ID % PARAM(P_ROWS) * PARAM(P_COLS);
    EXACT real squares = 0.0f;
    real values[DEPTH];

    await_inputs();
    release_successor();
    ROLLED
    for (uint first = THREAD_ID; first < PARAM(P_COLS); first += DEPTH * THREADS) {
        load_values(cx, token * PARAM(P_X_STRIDE), head_first, first, values);
        UNROLL
        for (uint i = 0u; i < DEPTH; i++)
            squares = multiply_add(values[i], values[i], squares);
    }
    SHARED32(THREAD_ID) = as_word(squares);
    group_barrier();
    squares = 0.0f;
    for (uint i = 0u; i < THREADS / 4u; i++)
        squares += quad_sum(SHARED128(i));
    real factor = norm_factor(squares, to_real(PARAM(P_COLS)), as_real(PARAM(P_EPS)));
    ROLLED
    for (uint first = THREAD_ID; first < PARAM(P_COLS); first += DEPTH * THREADS) {
        load_values(cx, token * PARAM(P_X_STRIDE), head_first, first, values);
        UNROLL
        for (uint i = 0u; i < DEPTH; i++) {
            EXACT real value = values[i] * factor;
            if (PARAM(P_GAIN_TYPE) != ELEMENT_NONE)
                value *= LOAD_ELEMENT(SLOT_GAIN, 0u, min(first + i * THREADS, PARAM(P_COLS) - 1u),
                                      PARAM(P_GAIN_TYPE));
            values[i] = value;
        }
        UNROLL
        for (uint i = 0u; i < DEPTH; i++) {
            if (first + i * THREADS < PARAM(P_COLS))
                store_y(cx, token * PARAM(P_Y_STRIDE), head_first + first + i * THREADS, values[i]);
        }
    }
}
