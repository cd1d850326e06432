/* Q8_0: 64 words of int8, then eight F16 scales. */
#include "formats/parts/nibbles.h"
#define BLOCK_WORDS 68u
#define QUANT_BITS 8u
#define QUANT_BIAS 128u
#define SCALE_COLS 32u
#define HAS_OFFSET 0

FN word block_quants(block b, uint sub, uint i, uint shift)
{
    return (word_at(b, 8u * sub + i) ^ 0x80808080u) << shift;
}

FN real block_scale(block b, uint sub)
{
    return half_at(b, 64u, sub);
}
