/* The part of the dialect that the three GPU languages spell alike. */

#define splat_word(value) (value)
#define splat_real(value) (value)

FN word pick_less(word a, word b, word if_less, word otherwise)
{
    return a < b ? if_less : otherwise;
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

/* Each byte of indices, 0 to 7, picks a byte of the table low:high. */
FN word lookup8(word indices, uint low, uint high)
{
    return byte_permute(low, high, byte_permute(indices | (indices >> 4u), 0u, 0x20u));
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
