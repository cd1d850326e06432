/* Q5_0. */
#include "formats/parts/q5.h"
#define BLOCK_WORDS 44u
#define QUANT_BIAS 16u
#define HAS_OFFSET 0
