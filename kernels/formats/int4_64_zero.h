/* INT4 in groups of 64, with zero points. */
#define GROUP_COLS 64u
#define HAS_OFFSET 1
#include "formats/parts/int4.h"
