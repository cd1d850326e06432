/* Staging for the q8 precision: int8 codes by the Q8_1 rule, with F32 scales. */
#include "portable/activations.h"
#define STAGED_WORDS STAGED_Q8_WORDS
#define CODE_BYTES 1
#define sub_code_total sub_code_sum

/* Returns the scale. */
FN real encode_part(real values[PART_COLS], OUT word codes[PART_WORDS])
{
    real scale = q8_staged_scale(sub_largest(values));
    quantize_part(values, q8_inverse(scale), codes);
    return scale;
}

FN address q8_1_block_at(context cx, uint token, uint col)
{
    return to_address(token) * PARAM(P_X_STRIDE) + col / SUB_COLS * Q8_1_BYTES;
}

/* The codes of the caller's own Q8_1 blocks. */
FN void copy_part(context cx, uint token, uint first, OUT word codes[PART_WORDS])
{
    address at =
        q8_1_block_at(cx, token, first) + Q8_1_CODES_AT(PARAM(P_X_TYPE)) + first % SUB_COLS;
    UNROLL
    for (uint i = 0u; i < PART_WORDS; i++)
        codes[i] = first < PARAM(P_COLS) ? LOAD32(SLOT_X, at + 4u * i) : 0u;
}

FN real copied_scale(context cx, uint token, uint first)
{
    address at = q8_1_block_at(cx, token, first) + Q8_1_SCALE_AT(PARAM(P_X_TYPE));
    return first < PARAM(P_COLS) ? half_value(LOAD32(SLOT_X, at), 0u) : 0.0f;
}

#include "portable/staged.h"
