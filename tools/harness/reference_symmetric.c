#include "reference_symmetric.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "reference.h"

static const struct {
    size_t bits;
    double lowest;
    double highest;
    float_format format; /* zero for integers */
} value_types[] = {
    [QG_Q8F] = {8, -128, 127},
    [QG_Q8S] = {8, -127, 127},
    [QG_Q4F] = {4, -8, 7},
    [QG_Q4S] = {4, -7, 7},
    [QG_Q2F] = {2, -2, 1},
    [QG_Q2S] = {2, -1, 1},
    [QG_E4M3] = {8, -448, 448, {4, 3}},
    [QG_E5M2] = {8, -57344, 57344, {5, 2, true}},
    [QG_E2M1] = {4, -6, 6, {2, 1}},
};

static const struct {
    size_t bytes;
    double largest;
    uint32_t nan;
    float_format format;
} scale_types[] = {
    [QG_SCALE_F32] = {4, FLT_MAX, 0x7FC00000, {8, 23, true}},
    [QG_SCALE_F16] = {2, 65504, 0x7E00, {5, 10, true}},
    [QG_SCALE_BF16] = {2, 0x1.FEp127, 0x7FC0, {8, 7, true}},
    [QG_SCALE_UE8M0] = {1, 0x1p127, 0xFF},
    [QG_SCALE_UE4M3] = {1, 448, 0x7F, {4, 3}},
};

size_t count_elements(const tensor_shape *shape)
{
    size_t count = 1;

    for (uint32_t axis = 0; axis < shape->rank; axis++)
        count *= shape->lengths[axis];
    return count;
}

static size_t block_of(const qg_scheme *scheme, const tensor_shape *shape, uint32_t axis,
                       size_t index)
{
    uint32_t padding = shape->rank - scheme->block_rank;
    return scheme->block_rank == 0 ? 0
           : axis < padding        ? index
                                   : index / scheme->block[axis - padding];
}

static size_t unit_codes(const qg_scheme *scheme, const tensor_shape *shape, uint32_t axis)
{
    return axis + 1 + scheme->packed_dim != shape->rank
               ? 1
               : (scheme->store == QG_PACKED_U32 ? 32 : 8) / value_types[scheme->value].bits;
}

qg_scheme_layout reference_layout(const qg_scheme *scheme, const tensor_shape *shape)
{
    qg_scheme_layout layout = {.unit_bytes = scheme->store == QG_PACKED_U32 ? 4 : 1,
                               .scale_rank = shape->rank,
                               .scale_element_bytes = scale_types[scheme->scale_type].bytes};

    layout.code_bytes = layout.unit_bytes;
    layout.scale_bytes = layout.scale_element_bytes;
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        size_t length = shape->lengths[axis];
        layout.code_bytes *= layout.code_shape[axis] =
            DIVIDE_UP(length, unit_codes(scheme, shape, axis));
        layout.scale_bytes *= layout.scale_shape[axis] =
            length ? block_of(scheme, shape, axis, length - 1) + 1 : scheme->block_rank == 0;
    }
    return layout;
}

typedef struct location {
    size_t bit;
    size_t scale;
} location;

static location locate(const qg_scheme *scheme, const tensor_shape *shape,
                       const qg_scheme_layout *layout, size_t index)
{
    location at = {};
    size_t unit_bits = 8 * layout->unit_bytes;
    size_t scales = 1;

    for (uint32_t axis = shape->rank; axis-- > 0; index /= shape->lengths[axis]) {
        size_t i = index % shape->lengths[axis];
        size_t codes = unit_codes(scheme, shape, axis);
        at.bit += i / codes * unit_bits + i % codes * value_types[scheme->value].bits;
        at.scale += block_of(scheme, shape, axis, i) * scales;
        unit_bits *= layout->code_shape[axis];
        scales *= layout->scale_shape[axis];
    }
    return at;
}

uint32_t reference_code(qg_value type, float x, float scale)
{
    if (scale == 0 || isnan(scale))
        return 0;
    if (isnan(x))
        return type == QG_E4M3 || type == QG_E5M2 ? 0x7F : 0;
    double quotient = fmin(fmax(x / scale, value_types[type].lowest), value_types[type].highest);
    if (value_types[type].format.exponent_bits)
        return encode_float(value_types[type].format, quotient);
    return (uint32_t)(int32_t)nearbyint(quotient) % (1u << value_types[type].bits);
}

double reference_code_value(qg_value type, uint32_t code)
{
    uint32_t range = 1u << value_types[type].bits;

    if (type == QG_E4M3 && code % 128 == 127)
        return NAN;
    if (value_types[type].format.exponent_bits)
        return decode_float(value_types[type].format, code);
    return code < range / 2 ? code : (double)code - range;
}

static uint32_t store_scale(qg_scale_type type, double scale)
{
    double magnitude = fmin(fabs(scale), scale_types[type].largest);

    if (isnan(scale) || (scale < 0 && type >= QG_SCALE_UE8M0))
        return scale_types[type].nan;
    if (type == QG_SCALE_UE8M0)
        return magnitude <= 0x1p-127
                   ? 0
                   : (uint32_t)(127 + ilogb(magnitude) + (magnitude > ldexp(1, ilogb(magnitude))));
    if (encode_float(scale_types[type].format, magnitude) == 0)
        return 0;
    return encode_float(scale_types[type].format, copysign(magnitude, scale));
}

static double load_scale(qg_scale_type type, const uint8_t *scales, size_t index)
{
    uint32_t bits = 0;

    memcpy(&bits, scales + index * scale_types[type].bytes, scale_types[type].bytes);
    if (type >= QG_SCALE_UE8M0 && bits == scale_types[type].nan)
        return NAN;
    return type == QG_SCALE_UE8M0 ? ldexp(1, (int)bits - 127)
                                  : decode_float(scale_types[type].format, bits);
}

void reference_quantize(const qg_scheme *scheme, const tensor_shape *shape, const float *values,
                        const float *given, uint8_t *codes, uint8_t *scales)
{
    qg_scheme_layout layout = reference_layout(scheme, shape);
    size_t count = count_elements(shape);
    size_t scale_count = layout.scale_bytes / layout.scale_element_bytes;
    float *used = allocate(scale_count, sizeof *used);

    for (size_t i = 0; i < count && !given; i++) {
        float *largest = &used[locate(scheme, shape, &layout, i).scale];
        *largest = isfinite(values[i]) ? fmaxf(*largest, fabsf(values[i])) : *largest;
    }
    for (size_t i = 0; i < scale_count; i++) {
        float scale = given ? given[i] : used[i] / (float)value_types[scheme->value].highest;
        memcpy(scales + i * layout.scale_element_bytes,
               &(uint32_t){store_scale(scheme->scale_type, scale)}, layout.scale_element_bytes);
        used[i] = scale == 0 ? 0 : (float)load_scale(scheme->scale_type, scales, i);
    }
    for (size_t i = 0; i < count; i++) {
        location at = locate(scheme, shape, &layout, i);
        codes[at.bit / 8] |=
            (uint8_t)(reference_code(scheme->value, values[i], used[at.scale]) << at.bit % 8);
    }
    free(used);
}

double reference_dequantize(const qg_scheme *scheme, const tensor_shape *shape,
                            const uint8_t *codes, const uint8_t *scales, size_t index)
{
    qg_scheme_layout layout = reference_layout(scheme, shape);
    location at = locate(scheme, shape, &layout, index);
    uint32_t code =
        (uint32_t)(codes[at.bit / 8] >> at.bit % 8) % (1u << value_types[scheme->value].bits);

    return reference_code_value(scheme->value, code) *
           load_scale(scheme->scale_type, scales, at.scale);
}

double symmetric_weight(const qg_weights_params *weights, size_t row, size_t col)
{
    return reference_dequantize(&weights->scheme,
                                &(tensor_shape){2, {weights->rows, weights->cols}}, weights->data,
                                weights->scales, row * weights->cols + col);
}
