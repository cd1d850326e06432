/* INT4 in groups of GROUP_COLS: 32 words of nibbles, then an F16 scale for each group, or a word
 * of F16 scale and zero point. Without zero points the zero is 8. */
#include "formats/parts/nibbles.h"
#define BLOCK_GROUPS (256u / GROUP_COLS)
#define BLOCK_WORDS (32u + (HAS_OFFSET != 0 ? BLOCK_GROUPS : BLOCK_GROUPS / 2u))
#define QUANT_BITS 4u
#define QUANT_BIAS (HAS_OFFSET != 0 ? 0u : 8u)
#define SCALE_COLS 32u
#define block_quants split_nibbles

FN real block_scale(block b, uint sub)
{
    return half_at(b, 32u, sub / (GROUP_COLS / 32u) * (HAS_OFFSET != 0 ? 2u : 1u));
}

FN real block_offset(block b, uint sub)
{
    return -block_scale(b, sub) * half_at(b, 32u + sub / (GROUP_COLS / 32u), 1u);
}
