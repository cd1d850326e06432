/* Kernel: stages activations for tensor_half. */
#include "cuda/staged_half.cuh"
#include "portable/stage.h"
