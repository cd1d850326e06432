/* Symmetric E4M3: 64 words of codes, then scales of any kind. */
#define HAS_HALVES
#define SCALES_AT 64u
#include "formats/parts/scales.h"

FN word block_halves(block b, uint sub, uint i, uint pair)
{
    word bytes = word_at(b, 8u * sub + i) >> (16u * pair);
    return e4m3_halves((bytes & 255u) | ((bytes << 8u) & 0xFF0000u));
}

FN real block_scale(block b, uint sub)
{
    return E4M3_HALF_GAIN * group_scale(b, sub);
}
