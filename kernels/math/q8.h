/* The Q8_1 rule: 32 values share scale = largest magnitude / 127. */
#ifndef QG_MATH_Q8_H
#define QG_MATH_Q8_H
#include "math/bits.h"

#define Q8_SMALLEST_STAGED 0x0D800000u /* 2^-100: no device's flushing can change a code above */
#define Q8_CODE_ORIGIN 0x4B400000u     /* what q8_code() gives for zero */

/* Takes the largest magnitude_bits(); NaN for a block with a value that is not finite. */
FN real q8_scale(word largest)
{
    real scale = exact_divide(as_real(largest), splat_real(127.0f));
    return as_real(pick_below(largest, F32_INFINITY, as_word(scale), splat_word(F32_NAN)));
}

FN real q8_staged_scale(word largest)
{
    return q8_scale(pick_below(largest, Q8_SMALLEST_STAGED, splat_word(0u), largest));
}

/* Zero where the reciprocal is not finite. */
FN real q8_inverse(real scale)
{
    word inverse = magnitude_bits(exact_divide(splat_real(1.0f), scale));
    return as_real(
        pick_below(larger(inverse, as_word(scale)), F32_INFINITY, inverse, splat_word(0u)));
}

/* The low byte is the code. Setting the last bit makes ties round away from zero and moves nothing
 * else across one; the addition then leaves the nearest integer in the low bits. */
FN word q8_code(real value, real inverse)
{
    EXACT real scaled = value * inverse;
    EXACT real rounded = as_real(as_word(scaled) | 1u) + 12582912.0f;
    return as_word(rounded);
}

/* The stored word of a Q8_1 block: F16 scale, then F16 scale * sum of codes. */
FN word q8_1_header(real scale, real code_sum)
{
    EXACT real sum = scale * as_real(magnitude_bits(code_sum));
    word sign = (as_word(code_sum) >> 16u) & 0x8000u; /* set here, so that a flushed sum keeps it */
    word header = half_bits(scale) | ((half_bits(sum) | sign) << 16u);
    return pick_below(as_word(scale), F32_INFINITY, header, splat_word(F16_NAN * 0x10001u));
}

#endif
