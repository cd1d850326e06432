/* From a product's sums to an element of y. */
#include "math/activation.h"
#include "portable/elements.h"

FN real token_factor(context cx, real squares)
{
    if (PARAM(P_GAIN_TYPE) == ELEMENT_NONE)
        return 1.0f;
    return norm_factor(squares, to_real(PARAM(P_COLS)), as_real(PARAM(P_EPS)));
}

#define PRESENT_ROW min(row + i, PARAM(P_ROWS) - 1u)

/* Four rows from `row`, so that they share each test. `ups` count only in a gated product. */
FN void finish_outputs(context cx, uint token, uint row, quad sums, quad ups, real factor)
{
    address row_at = to_address(token) * PARAM(P_Y_STRIDE);
    EXACT real values[4];

    UNROLL
    for (uint i = 0u; i < 4u; i++)
        values[i] = as_real(quad_word(sums, i)) * factor;
    if (PARAM(P_BIAS_TYPE) != ELEMENT_NONE) {
        UNROLL
        for (uint i = 0u; i < 4u; i++)
            values[i] += LOAD_ELEMENT(SLOT_BIAS, 0u, PRESENT_ROW, PARAM(P_BIAS_TYPE));
    }
    if (PARAM(P_ACTIVATION) != ACTIVATION_NONE) {
        UNROLL
        for (uint i = 0u; i < 4u; i++)
            values[i] = activate(values[i], PARAM(P_ACTIVATION));
    }
    if (has_flag(cx, FLAG_GATED)) {
        UNROLL
        for (uint i = 0u; i < 4u; i++)
            values[i] *= as_real(quad_word(ups, i)) * factor;
    }
    if (has_flag(cx, FLAG_TIMES_EXTRA)) {
        UNROLL
        for (uint i = 0u; i < 4u; i++)
            values[i] *=
                as_real(LOAD32(SLOT_EXTRA, token * PARAM(P_EXTRA_STRIDE) + PRESENT_ROW * 4u));
    }
    if (has_flag(cx, FLAG_ADD_Y)) {
        UNROLL
        for (uint i = 0u; i < 4u; i++)
            values[i] += LOAD_ELEMENT(SLOT_Y, row_at, PRESENT_ROW, PARAM(P_Y_TYPE));
    }
    store_four(cx, row_at, row, PARAM(P_ROWS), values);
}
