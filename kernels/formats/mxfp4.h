/* MXFP4: 32 words of E2M1 nibbles, then eight exponent bytes. Doubled, E2M1 values are integers. */
#include "formats/parts/nibbles.h"
#define BLOCK_WORDS 34u
#define QUANT_BITS 5u
#define QUANT_BIAS 16u
#define SCALE_COLS 32u
#define HAS_OFFSET 0

FN word block_quants(block b, uint sub, uint i)
{
    word codes = split_nibbles(b, sub, i);
    word positive = lookup8(codes & 0x07070707u, 0x13121110u, 0x1C181614u); /* 16 + magnitude */
    word negative = (codes >> 3u) & 0x01010101u;
    return (positive ^ ((negative << 5u) - negative)) + negative; /* 32 - positive where negative */
}

/* 2^(exponent - 128), which is subnormal for exponents 0 and 1. */
FN real block_scale(block b, uint sub)
{
    word exponent = (word_at(b, 32u + sub / 4u) >> (8u * (sub % 4u))) & 255u;
    return as_real(pick_below(exponent, 2u, (exponent + 1u) << 21u, (exponent - 1u) << 23u));
}
