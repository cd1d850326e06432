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

FN void combine_block(const qg_cpu_args *args, uint item, bool is_usual, uint activation)
{
    size_t token = item / PARAM(P_BLOCKS);
    uint start = item % PARAM(P_BLOCKS) * BLOCK_COLS;
    uint cols = is_usual ? BLOCK_COLS : fewer(BLOCK_COLS, PARAM(P_COLS) - start);
    uint x_type = is_usual ? ELEMENT_F32 : PARAM(P_X_TYPE);
    uint y_type = is_usual ? ELEMENT_F32 : PARAM(P_Y_TYPE);
    uint other_type = is_usual ? ELEMENT_F32 : PARAM(E_OTHER_TYPE);
    bool has_other = other_type != ELEMENT_NONE;
    bool is_sum = has_flag(args, FLAG_SUM);
    const char *x = x_row(args, item) + (size_t)start * ELEMENT_BYTES(x_type);
    const char *other = has_other ? args->slots[SLOT_OTHER] + token * PARAM(E_OTHER_STRIDE) +
                                        (size_t)start * ELEMENT_BYTES(other_type)
                                  : x;
    char *y =
        args->slots[SLOT_Y] + token * PARAM(P_Y_STRIDE) + (size_t)start * ELEMENT_BYTES(y_type);

    for (uint col = 0; col < cols; col += LANES)
        store_elements(y, y_type, col, cols,
                       combine(load_elements(x, x_type, col, cols),
                               load_elements(other, has_other ? other_type : x_type, col, cols),
                               activation, has_other, is_sum));
}

/* A work item is a block of a token. Constants spare a whole block of F32 most of the tests. */
void KERNEL_NAME(elementwise)(const qg_cpu_args *args, uint first, uint end)
{
    uint activation = PARAM(P_ACTIVATION);
    bool is_f32 = PARAM(P_X_TYPE) == ELEMENT_F32 && PARAM(P_Y_TYPE) == ELEMENT_F32 &&
                  PARAM(E_OTHER_TYPE) == ELEMENT_F32;

    for (uint item = first; item < end; item++) {
        bool is_usual = is_f32 && (item % PARAM(P_BLOCKS) + 1) * BLOCK_COLS <= PARAM(P_COLS);
        if (is_usual && activation == ACTIVATION_SILU)
            combine_block(args, item, true, ACTIVATION_SILU);
        else if (is_usual && activation == ACTIVATION_NONE)
            combine_block(args, item, true, ACTIVATION_NONE);
        else
            combine_block(args, item, false, activation);
    }
}
