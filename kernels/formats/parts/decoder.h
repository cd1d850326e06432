/* The format that a kernel is being built for, and what follows from its decoder.
 *
 * A decoder reads one row's block of 256 columns through word_at(block, index), which the kernel
 * supplies. It defines BLOCK_WORDS and, for a float format, DENSE_BYTES, DENSE_TYPE and
 * block_value(). For an integer format, weight = block_scale(column / SCALE_COLS) * (quant -
 * QUANT_BIAS), plus block_offset(sub) if HAS_OFFSET, and block_quants(sub, i, shift) gives the
 * unsigned quants of columns 4i to 4i + 3 of a sub-block, shifted left. A format has a bias or an
 * offset, not both. Unless it defines HAS_WIDE_SCALES, a scale has at most 22 significant bits and
 * is far from overflow. */
/* A format of small floats defines HAS_HALVES, block_scale(), and block_halves() for the two F16
 * pairs of columns 4i to 4i + 3. */
FN word word_at(block b, uint index);
#include "format.h"

#ifdef HAS_HALVES
#define SCALE_COLS 32u

FN real scaled_value(block b, uint sub, uint col, real scale)
{
    return half_value(block_halves(b, sub, col / 4u, col / 2u % 2u), col % 2u) * scale;
}
#elif !defined(DENSE_BYTES)
#define HAS_QUANTS

#define SCALE_WORDS (SCALE_COLS / 4u)

/* A bias is half the quants' range, so moving a quant to the top of its byte and flipping the
 * sign bit takes it off. Sums of such quants are SIGNED_GAIN too large. */
#define SIGNED_SHIFT (QUANT_BIAS == 0u ? 0u : 8u - QUANT_BITS)
#define SIGNED_GAIN to_real(1u << SIGNED_SHIFT)

/* An integer sum that starts here reads as the float 12582912 + sum, with no conversion. The
 * excess comes off exactly in the multiply-add that applies the weights' scale. */
#define FLOAT_ORIGIN 0x4B400000u

FN word signed_quants(block b, uint sub, uint i)
{
    return block_quants(b, sub, i, SIGNED_SHIFT) ^ (QUANT_BIAS == 0u ? 0u : 0x80808080u);
}

FN real scaled_value(block b, uint sub, uint col, real scale)
{
    real quant = scaled_byte(splat_real(1.0f), block_quants(b, sub, col / 4u, 0u), col % 4u);

#if HAS_OFFSET
    return multiply_add(quant, scale, block_offset(b, sub));
#else
    return multiply_add(quant, scale, scale * -to_real(QUANT_BIAS));
#endif
}
#endif

#ifndef DENSE_BYTES
#define SUB_SCALES (32u / SCALE_COLS)

FN real block_value(block b, uint sub, uint col)
{
    return scaled_value(b, sub, col, block_scale(b, sub * SUB_SCALES + col / SCALE_COLS));
}
#endif
