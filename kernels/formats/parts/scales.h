/* Scales at word SCALES_AT, whose type and number BLOCK_SCALING gives. */
#include "math/symmetric.h"
#define SCALE_TYPE SCALING_TYPE(BLOCK_SCALING)
#define HAS_WIDE_SCALES
#define BLOCK_GROUPS SCALING_GROUPS(BLOCK_SCALING)
#define BLOCK_WORDS (SCALES_AT + DIVIDE_UP(BLOCK_GROUPS * SCALE_BYTES(SCALE_TYPE), 4u))

FN real group_scale(block b, uint sub)
{
    uint byte = sub * BLOCK_GROUPS / SUBS * SCALE_BYTES(SCALE_TYPE);
    return scale_value(word_at(b, SCALES_AT + byte / 4u) >> (byte % 4u * 8u), SCALE_TYPE);
}
