/* INT4 in groups of 256, with zero points. */
#define GROUP_COLS 256u
#define HAS_OFFSET 1
#include "formats/parts/int4.h"
