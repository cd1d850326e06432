/* The symmetric quantizer by its definition, on contiguous arrays. */
#ifndef TOOLS_REFERENCE_SYMMETRIC_H
#define TOOLS_REFERENCE_SYMMETRIC_H
#include "support.h"

typedef struct tensor_shape {
    uint32_t rank;
    size_t lengths[QG_MAX_RANK];
} tensor_shape;

size_t count_elements(const tensor_shape *shape);

/* Scales have the tensor's rank here, even where there is only one. */
qg_scheme_layout reference_layout(const qg_scheme *scheme, const tensor_shape *shape);

uint32_t reference_code(qg_value type, float x, float scale);
double reference_code_value(qg_value type, uint32_t code);

/* `given` may be NULL. `codes` starts as zeros. */
void reference_quantize(const qg_scheme *scheme, const tensor_shape *shape, const float *values,
                        const float *given, uint8_t *codes, uint8_t *scales);
double reference_dequantize(const qg_scheme *scheme, const tensor_shape *shape,
                            const uint8_t *codes, const uint8_t *scales, size_t index);

double symmetric_weight(const qg_weights_params *weights, size_t row, size_t col);

#endif
