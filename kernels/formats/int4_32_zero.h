/* INT4 in groups of 32, with zero points. */
#define GROUP_COLS 32u
#define HAS_OFFSET 1
#include "formats/parts/int4.h"
