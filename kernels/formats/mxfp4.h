/* MXFP4: nibbles, then eight exponent bytes. */
#include "formats/parts/e2m1.h"
#define BLOCK_WORDS 34u

/* 2^(exponent - 128), which is subnormal for exponents 0 and 1. */
FN real block_scale(block b, uint sub)
{
    word field = (word_at(b, 32u + sub / 4u) >> (8u * (sub % 4u)) & 255u) << 23u;
    return as_real(pick_below(field, 2u << 23u, (field >> 2u) + 0x200000u, field - 0x800000u));
}
