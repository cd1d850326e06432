/* Symmetric E2M1: nibbles, then scales of any kind. */
#include "formats/parts/e2m1.h"
#define SCALES_AT 32u
#include "formats/parts/scales.h"

FN real block_scale(block b, uint sub)
{
    return 0.5f * group_scale(b, sub);
}
