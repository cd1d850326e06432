/* The symmetric quantizer's codes and scales, for one value or a vector of them. Everything works
 * on bits, or on floats far from subnormal, so no device's flushing shows. */
#ifndef QG_MATH_SYMMETRIC_H
#define QG_MATH_SYMMETRIC_H
#include "math/bits.h"
#include "math/quotient.h"

#define E4M3_HALF_GAIN 256.0f
#define ROUNDING_ORIGIN 0x4B400000u /* 12582912, whose last place is 1 */

#ifndef capped_magnitude /* a CPU may have one instruction for it */
#define capped_magnitude(x, top) as_real(smaller(as_word(real_abs(x)), as_word(top)))
#endif

/* E4M3 codes in the low byte of each half to F16 of 1 / E4M3_HALF_GAIN their value. */
FN word e4m3_halves(word codes)
{
    word magnitudes = codes & 0x7F007Fu;
    word is_nan = (magnitudes + 0x10001u) & 0x800080u;
    return ((magnitudes | is_nan) << 7u) | ((codes & 0x800080u) << 8u);
}

FN float value_top(uint value)
{
    if (value <= VALUE_Q2S)
        return to_real((1u << (VALUE_BITS(value) - 1u)) - 1u);
    return value == VALUE_E4M3 ? 448.0f : value == VALUE_E5M2 ? 57344.0f : 6.0f;
}

/* How far below zero an integer type reaches. */
FN uint value_depth(uint value)
{
    return (1u << (VALUE_BITS(value) - 1u)) - value % 2u;
}

/* The FP8 code of a magnitude from 0 to the top. Adding a number whose last place is the type's
 * step at that magnitude rounds it, and leaves the count of steps in the low bits; that number's
 * own low bits take off the exponent's bias. Bits above the low 16 may be set. */
FN word small_float_bits(real magnitude, uint value)
{
    uint dropped = value == VALUE_E4M3 ? 20u : 21u;
    uint lowest = (value == VALUE_E4M3 ? 121u : 113u) << 23u;
    word binade = larger(as_word(magnitude) & F32_INFINITY, splat_word(lowest));
    EXACT real rounded = multiply_add(
        as_real(binade),
        as_real(splat_word(((127u + dropped) << 23u) + 0x10000u - (lowest >> dropped))), magnitude);
    return as_word(rounded) + (binade >> dropped);
}

/* The code rises in three straight stretches to the top, and an addition rounds it. The first two
 * share one: at 2 the sum reaches 2^23, where its last place doubles. */
FN word e2m1_bits(real magnitude)
{
    EXACT real small = magnitude + 8388606.0f;
    EXACT real large = multiply_add(magnitude, splat_real(0.5f), splat_real(8388608.0f));
    return smaller(as_word(small), as_word(large)) + 4u;
}

/* For any quotient but NaN. Bits above the code may be set: for a float type, to its sign. */
FN word value_code(real quotient, uint value)
{
    if (value <= VALUE_Q2S) {
        uint most = (1u << (VALUE_BITS(value) - 1u)) - 1u;
        EXACT real rounded = quotient + 12582912.0f;
        word raised =
            larger_integer(as_word(rounded), splat_word(ROUNDING_ORIGIN - value_depth(value)));
        return smaller(raised, splat_word(ROUNDING_ORIGIN + most));
    }
    real magnitude = capped_magnitude(quotient, splat_real(value_top(value)));
    word bits = value == VALUE_E2M1 ? e2m1_bits(magnitude) : small_float_bits(magnitude, value);
    word sign = shift_signed(as_word(quotient), 32u - VALUE_BITS(value));
    return sign ^ ((sign ^ bits) & ((1u << (VALUE_BITS(value) - 1u)) - 1u));
}

/* `scale` is any stored scale's value, and `x` anything. */
FN word any_value_code(real x, real scale, uint value)
{
    word magnitude = magnitude_bits(x);
    word infinite = ((as_word(x) ^ as_word(scale)) & 0x80000000u) | F32_INFINITY;
    word quotient = pick_below(magnitude, F32_INFINITY, as_word(exact_divide(x, scale)), infinite);
    uint nan_code = value == VALUE_E4M3 || value == VALUE_E5M2 ? 0x7Fu : 0u;
    word code = pick_below(magnitude, F32_INFINITY + 1u, value_code(as_real(quotient), value),
                           splat_word(nan_code));
    return pick_below(magnitude_bits(scale) - 1u, F32_INFINITY, code, splat_word(0u));
}

/* Takes the code alone, in the low bits. */
FN real code_value(word code, uint value)
{
    uint sign_bit = 1u << (VALUE_BITS(value) - 1u);

    if (value <= VALUE_Q2S)
        return integer_value(code ^ sign_bit) - to_real(sign_bit);
    if (value == VALUE_E5M2)
        return half_value(code << 8u, 0u);
    if (value == VALUE_E4M3)
        return half_value(e4m3_halves(code), 0u) * E4M3_HALF_GAIN;
    return half_value(((code & 7u) << 9u) | ((code & 8u) << 12u), 0u) * 16384.0f;
}

/* The stored form of a scale. */
FN word scale_bits(real scale, uint type)
{
    word magnitude = magnitude_bits(scale);
    word sign = as_word(scale) >> 31u;
    word bits = smaller(magnitude, splat_word(0x7F7FFFFFu));
    uint nan_bits = F32_NAN;

    if (type == SCALE_F16) {
        bits = smaller(half_bits(as_real(bits)), splat_word(0x7BFFu));
        nan_bits = F16_NAN;
    } else if (type == SCALE_BF16) {
        bits = smaller(round_off(bits, 16u), splat_word(0x7F7Fu));
        nan_bits = F32_NAN >> 16u;
    } else if (type == SCALE_UE8M0) {
        bits = pick_below(bits, 0x400001u, splat_word(0u),
                          smaller((bits + 0x7FFFFFu) >> 23u, splat_word(0xFEu)));
        nan_bits = 0xFFu;
    } else if (type == SCALE_UE4M3) {
        bits = small_float_bits(as_real(smaller(bits, splat_word(0x43E00000u))), VALUE_E4M3) & 255u;
        nan_bits = 0x7Fu;
    }
    if (type >= SCALE_UE8M0) /* below zero is NaN, and -0 is not below zero */
        bits = pick_below(as_word(scale), 0x80000001u, bits, splat_word(nan_bits));
    else
        bits = pick_below(bits, 1u, bits, bits | (sign << (8u * SCALE_BYTES(type) - 1u)));
    return pick_below(magnitude, F32_INFINITY + 1u, bits, splat_word(nan_bits));
}

/* Takes the stored form in the low bits. */
FN real scale_value(word bits, uint type)
{
    if (type == SCALE_F32)
        return as_real(bits);
    if (type == SCALE_F16)
        return half_value(bits, 0u);
    if (type == SCALE_BF16)
        return bfloat_value(bits, 0u);
    if (type == SCALE_UE4M3)
        return code_value(bits & 0x7Fu, VALUE_E4M3);
    word power = larger((bits & 255u) << 23u, splat_word(0x400000u));
    return as_real(pick_below(power, F32_INFINITY, power, splat_word(F32_NAN)));
}

/* What codes are found under: the stored scale, or 0 where the given one was. Only UE8M0 differs,
 * which has no zero. */
FN real coding_scale(real given, word stored, uint type)
{
    return as_real(
        pick_below(magnitude_bits(given), 1u, splat_word(0u), as_word(scale_value(stored, type))));
}

/* 0 for NaN and infinity, which a computed scale leaves out. */
FN word finite_magnitude(real x)
{
    return pick_below(magnitude_bits(x), F32_INFINITY, magnitude_bits(x), splat_word(0u));
}

FN real computed_scale(word largest, uint value)
{
    return exact_divide(as_real(largest), splat_real(value_top(value)));
}

/* From an element of the caller's scales, in the low bits, or else from a largest magnitude. */
FN real given_scale(word bits, uint type, uint value)
{
    return type == ELEMENT_NONE  ? computed_scale(bits, value)
           : type == ELEMENT_F32 ? as_real(bits)
                                 : widen(bits, 0u, type);
}

#endif
