/* Symmetric Q8: 64 words of int8, then scales of any kind. */
#define QUANT_BITS 8u
#define QUANT_BIAS 128u
#define SCALE_COLS 32u
#define HAS_OFFSET 0
#define SCALES_AT 64u
#include "formats/parts/scales.h"
#define block_scale group_scale

FN word block_quants(block b, uint sub, uint i, uint shift)
{
    return (word_at(b, 8u * sub + i) ^ 0x80808080u) << shift;
}
