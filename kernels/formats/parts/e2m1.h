/* 32 words of E2M1 nibbles, in Q4_0's order. Doubled, their values are integers. */
#include "formats/parts/nibbles.h"
#define QUANT_BITS 5u
#define QUANT_BIAS 16u
#define SCALE_COLS 32u
#define HAS_OFFSET 0

FN word block_quants(block b, uint sub, uint i, uint shift)
{
    word bytes = word_at(b, 4u * sub + i % 4u);
#ifdef HAS_SIGNED_LOOKUP
    return signed_lookup(bytes, i / 4u, 0x03020100u, 0x0C080604u, QUANT_BIAS, shift);
#else
    /* All eight magnitudes at once. From code 4 on each step counts twice, and the last four times.
     */
    word past_four = bytes & (((bytes >> 2u) & 0x11111111u) * 3u);
    word magnitudes = (bytes & 0x77777777u) + past_four + (past_four & (past_four << 1u));
    word negatives = magnitudes & (((bytes >> 3u) & 0x11111111u) * 15u);
    return (0x10101010u + nibbles(magnitudes, i / 4u, 0u) - 2u * nibbles(negatives, i / 4u, 0u))
           << shift;
#endif
}
