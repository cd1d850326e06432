/* Kernel: RMSNorm, a head of a token to each work-group and four elements at a time to a thread. */
#include "math/activation.h"
#include "portable/elements.h"

#define ADDERS min(THREADS, 32u)

FN real group_sum(context cx, real part)
{
    EXACT real sum = part;

    SHARED32(THREAD_ID) = as_word(part);
    group_barrier();
    if (THREAD_ID < ADDERS) {
        for (uint i = ADDERS; i < THREADS; i += ADDERS)
            sum += as_real(SHARED32(THREAD_ID + i));
        SHARED32(THREAD_ID) = as_word(sum);
    }
    group_barrier();
    sum = 0.0f;
    for (uint i = 0u; i < ADDERS / 4u; i++)
        sum += quad_sum(SHARED128(i));
    return sum;
}

FN void run(context cx)
{
    uint cols = PARAM(P_COLS);
    address token = to_address(GROUP_ID / PARAM(P_ROWS));
    uint head_first = GROUP_ID % PARAM(P_ROWS) * cols;
    address x_at = token * PARAM(P_X_STRIDE) + head_first * ELEMENT_BYTES(PARAM(P_X_TYPE));
    address y_at = token * PARAM(P_Y_STRIDE) + head_first * ELEMENT_BYTES(PARAM(P_Y_TYPE));
    EXACT real squares = 0.0f;
    real values[4];
    real gains[4] = {1.0f, 1.0f, 1.0f, 1.0f};

    await_inputs();
    release_successor();
    ROLLED
    for (uint first = 4u * THREAD_ID; first < cols; first += 4u * THREADS) {
        LOAD_FOUR(SLOT_X, x_at, first, cols, PARAM(P_X_TYPE), values);
        UNROLL
        for (uint i = 0u; i < 4u; i++)
            squares = first + i < cols ? multiply_add(values[i], values[i], squares) : squares;
    }
    real factor = norm_factor(group_sum(cx, squares), to_real(cols), as_real(PARAM(P_EPS)));
    ROLLED
    for (uint first = 4u * THREAD_ID; first < cols; first += 4u * THREADS) {
        LOAD_FOUR(SLOT_X, x_at, first, cols, PARAM(P_X_TYPE), values);
        if (PARAM(P_GAIN_TYPE) != ELEMENT_NONE)
            LOAD_FOUR(SLOT_GAIN, 0u, first, cols, PARAM(P_GAIN_TYPE), gains);
        UNROLL
        for (uint i = 0u; i < 4u; i++) {
            EXACT real value = values[i] * factor * gains[i];
            values[i] = value;
        }
        store_four(cx, y_at, first, cols, values);
    }
}
