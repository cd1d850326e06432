/* The part of the dialect that the three GPU languages spell alike. */

#define MODE (FIXED_MODE != 0u ? FIXED_MODE : PARAM(P_MODE))
#define integer_value(value) to_real(to_int(value))
#define truncated_integer(value) to_word(to_int(value))
#define larger max
#define smaller min

/* Which of a 16 x 8 product's totals multiply_matrices() gives a lane. Vulkan leaves that to the
 * driver, so a device runs confirm_matrices when it opens. */
#define TOTAL_ROW(i) (MATRIX_LANE / 4u + (i) / 2u * 8u)
#define TOTAL_TOKEN(i) (MATRIX_LANE % 4u * 2u + (i) % 2u)

#ifndef IN_REGISTER
#define IN_REGISTER(constant) (constant)
#endif
#define shift_signed(value, bits) to_word(to_int(value) >> (bits))
#define splat_word(value) (value)
#define splat_real(value) (value)

FN word larger_integer(word a, word b)
{
    return to_int(a) > to_int(b) ? a : b;
}

FN word pick_less(word a, word b, word if_less, word otherwise)
{
    return a < b ? if_less : otherwise;
}

/* Vulkan lets a device round the product in fma(). `unknown` is any value that the compiler cannot
 * know, so that the device works this out. */
FN bool has_fused_multiply_add(word unknown)
{
    real near_one = as_real(0x3F800001u | (unknown & 2u));
    EXACT real square = near_one * near_one;
    return multiply_add(near_one, near_one, -square) != 0.0f;
}

/* Exact for a dividend below 2^19, in a third of the instructions. */
FN uint small_quotient(uint dividend, uint divisor)
{
    return to_word((to_real(dividend) + 0.5f) * quick_divide(1.0f, to_real(divisor)));
}

FN uint over_power_of_two(uint dividend, uint divisor)
{
    return dividend >> ((as_word(to_real(divisor)) >> 23u) - 127u);
}

FN word quad_word(quad words, uint index)
{
    return index < 2u ? (index == 0u ? words.x : words.y) : (index == 2u ? words.z : words.w);
}

#if !HAS_DOT
FN int dot4(word a, word b, int sum)
{
    UNROLL
    for (uint shift = 0u; shift < 32u; shift += 8u)
        sum += (to_int(a << shift) >> 24) * (to_int(b << shift) >> 24);
    return sum;
}
#endif

#ifndef LOAD_STAGED
#define LOAD_STAGED LOAD128
#endif

#ifndef SHARED_WORD
#define SHARED_WORD(index, part) SHARED32(4u * (index) + (part))
#endif

#ifndef barrier_if
#define barrier_if(condition)                                                                      \
    if (condition)                                                                                 \
    group_barrier()
#endif

#ifdef HAS_BYTE_PERMUTE
/* factor * byte, for a factor of up to 16 significant bits. Setting the byte into 2^23 is far
 * quicker than converting it. */
FN real scaled_byte(real factor, word bytes, uint index)
{
    real raised = as_real(byte_permute(bytes, IN_REGISTER(0x4B000000u), 0x7440u + index));
    return multiply_add(raised, factor, factor * -8388608.0f);
}

/* The same for a factor of up to 15 bits, through 2^15. */
FN real scaled_signed_byte(real factor, word bytes, uint index)
{
    real raised =
        as_real(byte_permute(bytes ^ 0x80808080u, IN_REGISTER(0x47000000u), 0x7404u + 16u * index));
    return multiply_add(raised, factor, factor * -32896.0f);
}

#ifndef byte_of
#define byte_of(bytes, index) byte_permute(bytes, 0u, 0x4440u + (index))
#define upper_half(bits) ((bits) >> 16u)
#endif

FN word low_bytes(word a, word b, word c, word d)
{
    return byte_permute(byte_permute(a, b, 0x40u), byte_permute(c, d, 0x40u), 0x5410u);
}

/* The low or upper nibble of each byte is a sign and an index into the table low:high. Gives
 * bias + or - that entry, shifted left, where bias is a power of two above every entry. A selector
 * with its top bit set gives 0, as no entry has its own set. */
#define HAS_SIGNED_LOOKUP
FN word signed_lookup(word bytes, uint upper, uint low, uint high, uint bias, uint shift)
{
    word wrap = 2u * bias * 0x01010101u;
    word positive_low = IN_REGISTER(low << shift);
    word negative_low = IN_REGISTER((wrap - low) & (wrap - 0x01010101u));
    word negative_high = (wrap - high) & (wrap - 0x01010101u);
    word flipped = bytes ^ 0x88888888u;
    word first = byte_permute(positive_low, high << shift, bytes) +
                 byte_permute(negative_low, negative_high, flipped) * IN_REGISTER(1u << shift);
    word last =
        byte_permute(positive_low, high << shift, upper_half(bytes)) +
        byte_permute(negative_low, negative_high, upper_half(flipped)) * IN_REGISTER(1u << shift);
    return byte_permute(first, last, upper == 0u ? 0x6420u : 0x7531u) ^
           ((bias << shift) * 0x01010101u);
}
#else
#include "prelude/bytes.h"

FN word low_bytes(word a, word b, word c, word d)
{
    return (a & 255u) | ((b & 255u) << 8u) | ((c & 255u) << 16u) | (d << 24u);
}

#endif
