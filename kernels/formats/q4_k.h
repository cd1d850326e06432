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
