/* Q5_K: Q4_K's nibbles, eight words of fifth bits, then the header. */
#include "formats/parts/nibbles.h"
#define BLOCK_WORDS 44u
#define QUANT_BITS 5u
#define QUANT_BIAS 0u
#define SCALE_COLS 32u
#define HAS_OFFSET 1
#define HEADER 40u
#include "formats/parts/k_scales.h"

FN word block_quants(block b, uint sub, uint i, uint shift)
{
    return topped_nibbles(word_at(b, 8u * (sub / 2u) + i), sub % 2u, word_at(b, 32u + i), sub, 1u,
                          shift);
}
