/* MXFP4: nibbles, then eight exponent bytes. */
#include "formats/parts/e2m1.h"

#define BLOCK_WORDS 34u
#define HAS_WIDE_SCALES

/* 2^(exponent - 128), which is subnormal for exponents 0 and 1. */
FN real block_scale(block b, uint sub)
{
    word exponent = byte_of(word_at(b, 32u + sub / 4u), sub % 4u);
    return real_max(as_real(exponent * 0x800000u - 0x800000u),
                    as_real(exponent * 0x200000u + 0x200000u));
}

/* Twice that in half the instructions, for a product that would lose the two ends of the range
 * anyway. */
#define QUICK_SCALE_GAIN 2.0f
FN real quick_scale(block b, uint sub)
{
    return as_real(byte_of(word_at(b, 32u + sub / 4u), sub % 4u) * IN_REGISTER(0x800000u));
}
