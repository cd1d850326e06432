/* Q5_1: Q5_0's words, then eight F16 minima. */
#include "formats/parts/q5.h"
#define BLOCK_WORDS 48u
#define QUANT_BIAS 0u
#define HAS_OFFSET 1

FN real block_offset(block b, uint sub)
{
    return half_at(b, 44u, sub);
}
