/* Q4_0: 32 words of nibbles, then eight F16 scales. */
#include "formats/parts/nibbles.h"
#define BLOCK_WORDS 36u
#define QUANT_BITS 4u
#define QUANT_BIAS 8u
#define SCALE_COLS 32u
#define HAS_OFFSET 0
#define block_quants split_nibbles

FN real block_scale(block b, uint sub)
{
    return half_at(b, 32u, sub);
}
