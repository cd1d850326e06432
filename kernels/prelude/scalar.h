/* The part of the dialect that the three GPU languages spell alike. */

#define MODE (FIXED_MODE != 0u ? FIXED_MODE : PARAM(P_MODE))
#define integer_value(value) to_real(to_int(value))
#define larger max
#define smaller min
#define splat_word(value) (value)
#define splat_real(value) (value)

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

#ifdef HAS_BYTE_PERMUTE
/* factor * byte, for a factor of up to 16 significant bits. Setting the byte into 2^23 is far
 * quicker than converting it. */
FN real scaled_byte(real factor, word bytes, uint index)
{
    real raised = as_real(byte_permute(bytes, TWO_TO_23_BITS, 0x7440u + index));
    return multiply_add(raised, factor, factor * -8388608.0f);
}

FN word low_bytes(word a, word b, word c, word d)
{
    return byte_permute(byte_permute(a, b, 0x40u), byte_permute(c, d, 0x40u), 0x5410u);
}

/* See prelude/lookup.h. A selector with its top bit set gives 0 here, as no entry is negative. */
FN word signed_lookup(word bytes, uint upper, uint low, uint high, uint bias)
{
    word flipped = bytes ^ 0x88888888u;
    word first =
        bias * 0x01010101u + byte_permute(low, high, bytes) - byte_permute(low, high, flipped);
    word last = bias * 0x01010101u + byte_permute(low, high, bytes >> 16u) -
                byte_permute(low, high, flipped >> 16u);
    return byte_permute(first, last, upper == 0u ? 0x6420u : 0x7531u);
}
#else
FN real scaled_byte(real factor, word bytes, uint index)
{
    return factor * to_real((bytes >> (8u * index)) & 255u);
}

FN word low_bytes(word a, word b, word c, word d)
{
    return (a & 255u) | ((b & 255u) << 8u) | ((c & 255u) << 16u) | (d << 24u);
}

#include "prelude/lookup.h"
#endif
