/* The formats by their definitions, in float64. Nothing here is shared with the kernels. */
#ifndef TOOLS_REFERENCE_H
#define TOOLS_REFERENCE_H
#include "support.h"

/* A binary float with a sign bit on top and subnormals. */
typedef struct float_format {
    int exponent_bits;
    int fraction_bits;
    bool has_infinity; /* and IEEE's NaNs */
} float_format;

double decode_float(float_format format, uint32_t bits);
/* Rounds to nearest, ties to even. The value must be in range if the format has no infinity. */
uint32_t encode_float(float_format format, double value);

/* Elements of F32, F16, BF16 and I32 arrays, at any alignment. */
double get_element(qg_type type, const void *array, size_t index);
void set_element(qg_type type, void *array, size_t index, double value);

/* The most that rounding to the type can move this value. */
double rounding_allowance(qg_type type, double value);

void reference_row(const qg_weights_params *weights, size_t row, double *values);

/* One block of 32 floats to a Q8_1 block in either layout, and back. */
void reference_q8_1(const float *values, qg_type layout, uint8_t *block);
void reference_q8_1_values(const uint8_t *block, qg_type layout, double *values);

/* What the q8 precision makes of a row of activations. */
void reference_q8(const float *values, size_t count, double *quantized);

double reference_activation(qg_activation activation, double value);

#endif
