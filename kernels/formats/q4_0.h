/* Q4_0, and INT4 in groups of 32. */
#define GROUP_COLS 32u
#define HAS_OFFSET 0
#include "formats/parts/int4.h"
