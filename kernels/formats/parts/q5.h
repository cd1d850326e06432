/* Q5_0 and Q5_1: 32 words of nibbles, a word of fifth bits for each sub-block, which the packer
 * has transposed, then eight F16 scales. */
#include "formats/parts/nibbles.h"
#define QUANT_BITS 5u
#define SCALE_COLS 32u

FN word block_quants(block b, uint sub, uint i, uint shift)
{
    return topped_nibbles(word_at(b, 4u * sub + i % 4u), i / 4u, word_at(b, 32u + sub), i, 1u,
                          shift);
}

FN real block_scale(block b, uint sub)
{
    return half_at(b, 40u, sub);
}
