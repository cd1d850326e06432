/* Bit-level helpers and 16-bit floats, for one value or a vector of them. */
#ifndef QG_MATH_BITS_H
#define QG_MATH_BITS_H

#define F32_INFINITY 0x7F800000u
#define F32_NAN 0x7FC00000u
#define F16_NAN 0x7E00u

/* As integers these order NaN above infinity, where a float maximum would drop it. */
FN word magnitude_bits(real value)
{
    return as_word(value) & 0x7FFFFFFFu;
}

FN word pick_below(word a, uint limit, word if_below, word otherwise)
{
    return pick_less(a, splat_word(limit), if_below, otherwise);
}

/* Bits that order as the numbers do, and back. */
FN word ordered_bits(real value)
{
    return as_word(value) ^ (shift_signed(as_word(value), 31u) | 0x80000000u);
}

FN real ordered_value(word bits)
{
    return as_real(bits ^ (shift_signed(~bits, 31u) | 0x80000000u));
}

/* Shifts right, rounding to nearest with ties to even. */
FN word round_off(word bits, uint dropped)
{
    return (bits + ((1u << (dropped - 1u)) - 1u) + ((bits >> dropped) & 1u)) >> dropped;
}

FN word half_bits(real value)
{
    word magnitude = magnitude_bits(value);
    word normal = smaller(round_off(magnitude - 0x38000000u, 13u), splat_word(0x7C00u));
    EXACT real aligned = as_real(magnitude) + 0.5f; /* its last place is F16's smallest step */
    word bits = pick_below(magnitude, 0x38800000u, as_word(aligned) - 0x3F000000u, normal);
    bits |= (as_word(value) >> 16u) & 0x8000u;
    return pick_below(magnitude, F32_INFINITY + 1u, bits, splat_word(F16_NAN));
}

FN word bfloat_bits(real value)
{
    return pick_below(magnitude_bits(value), F32_INFINITY + 1u, round_off(as_word(value), 16u),
                      splat_word(F32_NAN >> 16u));
}

FN real bfloat_value(word bits, uint index)
{
    return as_real(index == 0u ? bits << 16u : bits & 0xFFFF0000u);
}

FN word narrow(real value, uint type)
{
    return type == ELEMENT_F16 ? half_bits(value) : bfloat_bits(value);
}

FN real widen(word bits, uint index, uint type)
{
    return type == ELEMENT_F16 ? half_value(bits, index) : bfloat_value(bits, index);
}

#endif
