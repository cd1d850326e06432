/* Kernels: RMSNorm, a head of a token to a work item, and the elementwise operations. */
#include "layer_launch.h"
#include "math/activation.h"

void KERNEL_NAME(norm)(const qg_cpu_args *args, uint first, uint end)
{
    uint cols = PARAM(P_COLS);

    for (size_t item = first; item < end; item++) {
        size_t token = item / PARAM(P_ROWS);
        size_t head_first = item % PARAM(P_ROWS) * cols;
        const char *x = args->slots[SLOT_X] + token * PARAM(P_X_STRIDE) +
                        head_first * ELEMENT_BYTES(PARAM(P_X_TYPE));
        char *y = args->slots[SLOT_Y] + token * PARAM(P_Y_STRIDE) +
                  head_first * ELEMENT_BYTES(PARAM(P_Y_TYPE));
        real squares = {};
        for (uint col = 0; col < cols; col += LANES) {
            real values = load_elements(x, PARAM(P_X_TYPE), col, cols);
            squares = multiply_add(values, values, squares);
        }
        real factor = norm_factor(splat_real(lane_sum(squares)), splat_real((float)cols),
                                  as_real(splat_word(PARAM(P_EPS))));
        for (uint col = 0; col < cols; col += LANES) {
            real values = load_elements(x, PARAM(P_X_TYPE), col, cols) * factor;
            if (PARAM(P_GAIN_TYPE) != ELEMENT_NONE)
                values *= load_elements(args->slots[SLOT_GAIN], PARAM(P_GAIN_TYPE), col, cols);
            store_elements(y, PARAM(P_Y_TYPE), col, cols, values);
        }
    }
}

FN void activate_block(real values[BLOCK_VECTORS], uint activation)
{
    for (uint i = 0; i < BLOCK_VECTORS; i++)
        values[i] = activate(values[i], activation);
}

/* A work item is a block of a token. */
void KERNEL_NAME(elementwise)(const qg_cpu_args *args, uint first, uint end)
{
    uint cols = PARAM(P_COLS);
    uint activation = PARAM(P_ACTIVATION);
    bool has_other = PARAM(E_OTHER_TYPE) != ELEMENT_NONE;
    bool is_sum = has_flag(args, FLAG_SUM);
    real values[BLOCK_VECTORS];
    real others[BLOCK_VECTORS] = {};

    for (uint item = first; item < end; item++) {
        size_t token = item / PARAM(P_BLOCKS);
        uint start = item % PARAM(P_BLOCKS) * BLOCK_COLS;
        load_run(x_row(args, item), PARAM(P_X_TYPE), start, cols, BLOCK_VECTORS, values);
        if (has_other)
            load_run(args->slots[SLOT_OTHER] + token * PARAM(E_OTHER_STRIDE), PARAM(E_OTHER_TYPE),
                     start, cols, BLOCK_VECTORS, others);
        if (activation == ACTIVATION_SILU) /* a constant spares it the others' work */
            activate_block(values, ACTIVATION_SILU);
        else if (activation != ACTIVATION_NONE)
            activate_block(values, activation);
        for (uint i = 0; i < BLOCK_VECTORS && has_other; i++)
            values[i] = combine(values[i], others[i], ACTIVATION_NONE, true, is_sum);
        store_run(args->slots[SLOT_Y] + token * PARAM(P_Y_STRIDE), PARAM(P_Y_TYPE), start, cols,
                  BLOCK_VECTORS, values);
    }
}
