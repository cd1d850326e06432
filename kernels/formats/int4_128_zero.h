/* INT4 in groups of 128, with zero points. */
#define GROUP_COLS 128u
#define HAS_OFFSET 1
#include "formats/parts/int4.h"
