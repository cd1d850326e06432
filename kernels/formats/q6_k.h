/* Q6_K: 32 words of nibbles, 16 of upper bit pairs, 16 int8 scales and an F16 factor. */
#include "formats/parts/nibbles.h"
#define BLOCK_WORDS 53u
#define QUANT_BITS 6u
#define QUANT_BIAS 32u
#define SCALE_COLS 16u
#define HAS_OFFSET 0

FN word block_quants(block b, uint sub, uint i, uint shift)
{
    return topped_nibbles(word_at(b, 16u * (sub / 4u) + 8u * (sub % 2u) + i), sub / 2u % 2u,
                          word_at(b, 32u + 8u * (sub / 4u) + i), 2u * (sub % 4u), 2u, shift);
}

FN real block_scale(block b, uint index)
{
    return scaled_signed_byte(half_at(b, 52u, 0u), word_at(b, 48u + index / 4u), index % 4u);
}
