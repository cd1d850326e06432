/* Kernel: stages activations for product_q8. */
#include "portable/staged_q8.h"
#include "portable/stage.h"
