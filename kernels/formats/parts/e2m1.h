/* 32 words of E2M1 nibbles, in Q4_0's order. Doubled, their values are integers. */
#include "math/bits.h"
#define QUANT_BITS 5u
#define QUANT_BIAS 16u
#define SCALE_COLS 32u
#define HAS_OFFSET 0

FN word block_quants(block b, uint sub, uint i, uint shift)
{
    return signed_lookup(word_at(b, 4u * sub + i % 4u), i / 4u, 0x03020100u, 0x0C080604u,
                         QUANT_BIAS)
           << shift;
}
