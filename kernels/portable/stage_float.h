/* Kernel: stages activations for product_float. */
#include "portable/staged_float.h"
#include "portable/stage.h"
