/* How a product's sums reach y: the norm's factor, then the epilogue. */
#include "cpu/bundle.h"
#include "math/activation.h"

void LAYER_NAME(find_factors)(const qg_cpu_args *args, size_t block_bytes, const bundle *b,
                              float *factors)
{
    size_t blocks = PARAM(P_BLOCKS);
    const float *squares = staged_squares(args, block_bytes);

    for (uint token = 0; token < b->tokens; token++) {
        factors[token] = 1;
        if (PARAM(P_GAIN_TYPE) == ELEMENT_NONE)
            continue;
        float sum = 0;
        for (size_t i = 0; i < blocks; i++)
            sum += squares[(b->first_token + token) * blocks + i];
        factors[token] = norm_factor(splat_real(sum), splat_real((float)PARAM(P_COLS)),
                                     as_real(splat_word(PARAM(P_EPS))))[0];
    }
}

/* `up` counts only in a gated product. */
FN void finish_outputs(const qg_cpu_args *args, size_t token, uint row, real value, real up)
{
    uint rows = PARAM(P_ROWS);
    char *y = args->slots[SLOT_Y] + token * PARAM(P_Y_STRIDE);

    if (PARAM(P_BIAS_TYPE) != ELEMENT_NONE)
        value += load_elements(args->slots[SLOT_BIAS], PARAM(P_BIAS_TYPE), row, rows);
    if (PARAM(P_ACTIVATION) != ACTIVATION_NONE)
        value = activate(value, PARAM(P_ACTIVATION));
    if (has_flag(args, FLAG_GATED))
        value *= up;
    if (has_flag(args, FLAG_TIMES_EXTRA))
        value *= load_elements(args->slots[SLOT_EXTRA] + token * PARAM(P_EXTRA_STRIDE), ELEMENT_F32,
                               row, rows);
    if (has_flag(args, FLAG_ADD_Y))
        value += load_elements(y, PARAM(P_Y_TYPE), row, rows);
    store_elements(y, PARAM(P_Y_TYPE), row, rows, value);
}

void LAYER_NAME(finish_bundle)(const qg_cpu_args *args, const bundle *b, uint output_tiles,
                               const float *factors)
{
    for (uint item = 0; item < b->items; item++) {
        const real(*totals)[ITEM_TILES] = &b->totals[(size_t)item * b->tokens];
        for (uint tile = 0; tile < output_tiles; tile++) {
            uint row = b->rows[tile] + item * LANES;
            for (uint token = 0; token < b->tokens && row < PARAM(P_ROWS); token++)
                finish_outputs(args, b->first_token + token, row,
                               totals[token][tile] * factors[token],
                               totals[token][1] * factors[token]);
        }
    }
}
