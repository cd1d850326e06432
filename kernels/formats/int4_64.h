/* INT4 in groups of 64. */
#define GROUP_COLS 64u
#define HAS_OFFSET 0
#include "formats/parts/int4.h"
