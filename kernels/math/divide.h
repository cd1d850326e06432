/* Correctly rounded F32 division for OpenCL and Vulkan, which promise neither that nor subnormals.
 * The device's own division only gives a first guess. */

/* A nonzero magnitude's bits, with a subnormal normalised to an exponent field of 0 or below. */
FN int normalised_bits(word magnitude)
{
    return magnitude < 0x00800000u ? to_int(as_word(to_real(magnitude))) - (149 << 23)
                                   : to_int(magnitude);
}

/* For finite operands. Zero over zero is zero. */
FN real exact_divide(real a, real b)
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

    word dropped = to_word(min(max(2 - exponent, 1), 26));
    word odd = (quotient >> dropped) & 1u;
    word rounded = (quotient + (1u << (dropped - 1u)) - 1u + (odd | inexact)) >> dropped;
    word bits = (to_word(max(exponent, 1) - 1) << 23u) + rounded;
    if (exponent >= 255 || b_magnitude == 0u)
        bits = 0x7F800000u;
    return as_real(sign | (a_magnitude == 0u ? 0u : bits));
}
