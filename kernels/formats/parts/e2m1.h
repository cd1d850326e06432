/* 32 words of E2M1 nibbles, in Q4_0's order. Doubled, their values are integers. */
#include "math/bits.h"
#define QUANT_BITS 5u
#define QUANT_BIAS 16u
#define SCALE_COLS 32u
#define HAS_OFFSET 0

FN word block_quants(block b, uint sub, uint i, uint shift)
{
    word bytes = word_at(b, 4u * sub + i % 4u);
#ifdef HAS_SIGNED_LOOKUP
    return signed_lookup(bytes, i / 4u, 0x03020100u, 0x0C080604u, QUANT_BIAS) << shift;
#else
    /* From code 4 on each step counts twice, and the last four times. */
    word codes = bytes >> (i / 4u * 4u);
    word past_four = codes & (((codes >> 2u) & 0x01010101u) * 3u);
    word last_step = ((past_four + 0x01010101u) >> 1u) & 0x02020202u;
    word positive = ((codes & 0x07070707u) | 0x10101010u) + past_four + last_step;
    word negative = (codes >> 3u) & 0x01010101u;
    return ((positive ^ (negative * 31u)) + negative) << shift;
#endif
}
