/* INT4 without zero points, and symmetric Q4: Q4_0's nibbles, then scales of any kind. */
#include "formats/parts/nibbles.h"
#define QUANT_BITS 4u
#define QUANT_BIAS 8u
#define SCALE_COLS 32u
#define HAS_OFFSET 0
#define SCALES_AT 32u
#include "formats/parts/scales.h"
#define block_quants split_nibbles
#define block_scale group_scale
