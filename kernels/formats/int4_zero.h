/* INT4 with zero points: Q4_0's nibbles, then a word of F16 scale and zero point for each group. */
#include "formats/parts/nibbles.h"
#define BLOCK_GROUPS SCALING_GROUPS(BLOCK_SCALING)
#define BLOCK_WORDS (32u + BLOCK_GROUPS)
#define QUANT_BITS 4u
#define QUANT_BIAS 0u
#define SCALE_COLS 32u
#define HAS_OFFSET 1
#define block_quants split_nibbles

FN real block_scale(block b, uint sub)
{
    return half_at(b, 32u + sub * BLOCK_GROUPS / SUBS, 0u);
}

FN real block_offset(block b, uint sub)
{
    return -block_scale(b, sub) * half_at(b, 32u + sub * BLOCK_GROUPS / SUBS, 1u);
}
