/* Correctly rounded F32 division and multiplication, subnormals included, for OpenCL and Vulkan,
 * which promise neither. The device's own division only gives a first guess. */

#include "math/quotient.h"

/* A nonzero magnitude's bits, with a subnormal normalised to an exponent field of 0 or below. */
FN int normalised_bits(word magnitude)
{
    return magnitude < 0x00800000u ? to_int(as_word(to_real(magnitude))) - (149 << 23)
                                   : to_int(magnitude);
}

/* From 25 leading bits, whether any follow them, and the exponent field. */
FN word rounded_bits(word leading, word inexact, int exponent)
{
    word dropped = to_word(min(max(2 - exponent, 1), 26));
    word odd = (leading >> dropped) & 1u;
    word rounded = (leading + (1u << (dropped - 1u)) - 1u + (odd | inexact)) >> dropped;
    return exponent >= 255 ? 0x7F800000u : (to_word(max(exponent, 1) - 1) << 23u) + rounded;
}

FN real integer_divide(real a, real b)
{
    word sign = (as_word(a) ^ as_word(b)) & 0x80000000u;
    word a_magnitude = as_word(a) & 0x7FFFFFFFu;
    word b_magnitude = as_word(b) & 0x7FFFFFFFu;
    int a_bits = normalised_bits(a_magnitude);
    int b_bits = normalised_bits(b_magnitude);
    word top = (to_word(a_bits) & 0x7FFFFFu) | 0x800000u;
    word bottom = (to_word(b_bits) & 0x7FFFFFu) | 0x800000u;
    int exponent = (a_bits >> 23) - (b_bits >> 23) + 127;
    if (top < bottom) {
        top *= 2u;
        exponent--;
    }

    /* 25 bits of quotient. The guess is made low, so its remainder fits 32 bits and is exact. */
    word quotient = to_word(to_real(top) / to_real(bottom) * 16777216.0f) - 16u;
    word remainder = (top << 24u) - quotient * bottom;
    word missing = remainder / bottom;
    quotient += missing;
    word inexact = remainder != missing * bottom ? 1u : 0u;

    word bits = b_magnitude == 0u ? 0x7F800000u : rounded_bits(quotient, inexact, exponent);
    return as_real(sign | (a_magnitude == 0u ? 0u : bits));
}

/* For finite operands. Zero over zero is zero. Two steps of Newton's method give the correctly
 * rounded reciprocal of anything but a significand of all ones. */
FN real exact_divide(real a, real b)
{
    if (!IS_QUICK_SCALE(as_word(a) & 0x7FFFFFFFu) || !IS_QUICK_SCALE(as_word(b)) ||
        (as_word(b) & 0x7FFFFFu) == 0x7FFFFFu || !has_fused_multiply_add(as_word(a) ^ as_word(b)))
        return integer_divide(a, b);

    real inverse = 1.0f / b;
    inverse = multiply_add(multiply_add(-b, inverse, 1.0f), inverse, inverse);
    inverse = multiply_add(multiply_add(-b, inverse, 1.0f), inverse, inverse);
    return quick_quotient(a, b, inverse);
}

/* For a finite, nonzero `few` of 8 significant bits at most, and any finite `b`. */
FN real exact_multiply(real few, real b)
{
    word sign = (as_word(few) ^ as_word(b)) & 0x80000000u;
    word b_magnitude = as_word(b) & 0x7FFFFFFFu;
    int few_bits = to_int(as_word(few) & 0x7FFFFFFFu);
    int b_bits = normalised_bits(b_magnitude);
    word product = (((to_word(few_bits) >> 16u) & 0x7Fu) | 0x80u) *
                   ((to_word(b_bits) & 0x7FFFFFu) | 0x800000u);
    word carry = product >> 31u;
    word rest = product & ((64u << carry) - 1u);
    word bits = rounded_bits(product >> (6u + carry), rest != 0u ? 1u : 0u,
                             (few_bits >> 23) + (b_bits >> 23) - 127 + to_int(carry));
    return as_real(sign | (b_magnitude == 0u ? 0u : bits));
}
