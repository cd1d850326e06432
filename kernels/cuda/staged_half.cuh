/* Staging for the float precision on tensor cores: F16 codes, under a power of two for each
 * sub-block that brings its largest magnitude into [1, 2), so that none overflows. */
#include "portable/activations.h"
#include "cuda/instructions.cuh"
#define STAGED_WORDS STAGED_HALF_WORDS
#define CODE_BYTES 2

/* Returns the scale, which is NaN for a sub-block with a value that is not finite. */
FN real encode_part(real values[PART_COLS], word codes[PART_COLS / 2u])
{
    word largest = sub_largest(values);
    word scale = min(max(largest & F32_INFINITY, 0x00800000u), 0x7E800000u);
    real inverse = as_real(0x7F000000u - scale);

    UNROLL
    for (uint i = 0u; i < PART_COLS / 2u; i++)
        codes[i] = pack_halves(values[2u * i] * inverse, values[2u * i + 1u] * inverse);
    return as_real(largest < F32_INFINITY ? scale : F32_NAN);
}

/* Of the rounded codes, so that their rounding cancels between scale and offset. */
FN real sub_code_total(word codes[PART_COLS / 2u])
{
    real sums[PART_EIGHTS] = {};
    UNROLL
    for (uint i = 0u; i < PART_COLS; i++)
        sums[i / 8u] += half_value(codes[i / 2u], i % 2u);
    return sub_sum(sums);
}

#include "portable/staged.h"
