/* Q4_K: 32 words of nibbles, eight for each pair of sub-blocks, then the header. */
#include "formats/parts/nibbles.h"
#define BLOCK_WORDS 36u
#define QUANT_BITS 4u
#define QUANT_BIAS 0u
#define SCALE_COLS 32u
#define HAS_OFFSET 1
#define HEADER 32u
#include "formats/parts/k_scales.h"

FN word block_quants(block b, uint sub, uint i, uint shift)
{
    return nibbles(word_at(b, 8u * (sub / 2u) + i), sub % 2u, shift);
}

/* Matrices of unsigned bytes can leave upper nibbles where they are. */
#define QUICK_SHIFT(sub) ((sub) % 2u * 4u)
#define QUICK_SCALE_GAIN 1.0f
FN real quick_scale(block b, uint sub)
{
    return scaled_six_bits(half_at(b, HEADER, 0u) * (sub % 2u == 0u ? 1.0f : 0.0625f), b, 0u, sub);
}
