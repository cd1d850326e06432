/* volk is distributed as source. */
#define VOLK_IMPLEMENTATION
#include <volk.h>
