/* Quantization. Its output is the same on every device, byte for byte. */
#ifndef QUADRIGA_QUANTIZE_H
#define QUADRIGA_QUANTIZE_H
#include "device.h"

/* One side is F32, F16 or BF16. The other is Q4_K, Q5_K, Q6_K, Q4_0, Q5_0, Q5_1, Q8_0, MXFP4 or
 * INT4; y may also be Q8_1 blocks in either layout. */
typedef struct qg_convert_params {
    qg_view x; /* [rows][cols]; for QG_INT4, bytes [ceil(cols / 2)][rows] */
    qg_view y;
    size_t rows;
    size_t cols;    /* whole blocks */
    qg_view scales; /* of the QG_INT4 side: F16 [ceil(cols / 32)][rows] */
} qg_convert_params;

/* Encodes or decodes x to y's type. */
QG_API qg_status qg_convert_sized(qg_queue *queue, const qg_convert_params *params, size_t size);
static inline qg_status qg_convert(qg_queue *queue, const qg_convert_params *params)
{
    return qg_convert_sized(queue, params, sizeof *params);
}

#define QG_MAX_RANK 6
#define QG_WHOLE_AXIS SIZE_MAX /* as a block's extent */

/* F integers use their full range, such as -128 to 127; S ones are symmetric. */
typedef enum qg_value {
    QG_Q8F = 0,
    QG_Q8S,
    QG_Q4F,
    QG_Q4S,
    QG_Q2F,
    QG_Q2S,
    QG_E4M3,
    QG_E5M2,
    QG_E2M1
} qg_value;

typedef enum qg_scale_type {
    QG_SCALE_F32 = 0,
    QG_SCALE_F16,
    QG_SCALE_BF16,
    QG_SCALE_UE8M0,
    QG_SCALE_UE4M3
} qg_scale_type;

typedef enum qg_store {
    QG_PACKED_U32 = 0, /* any value, in uint32 units */
    QG_NATIVE,         /* 8-bit values, a byte each */
    QG_PACKED_NATIVE   /* E2M1, two to a byte */
} qg_store;

/* code = round(x / scale), with a scale for each block. */
typedef struct qg_scheme {
    qg_value value;
    qg_scale_type scale_type;
    qg_store store;
    uint32_t packed_dim;       /* the packed axis, counted from the last */
    uint32_t block_rank;       /* 0 gives the tensor one scale */
    size_t block[QG_MAX_RANK]; /* extents along the last block_rank axes; 1 along the others */
} qg_scheme;

/* "mxfp4", "mxfp8", "int8_rows" or "fp8_rows". */
QG_API qg_status qg_scheme_preset(const char *name, qg_scheme *scheme);

typedef struct qg_scheme_layout {
    size_t code_shape[QG_MAX_RANK]; /* in units */
    size_t unit_bytes;
    size_t code_bytes; /* of them all, contiguous */
    uint32_t scale_rank;
    size_t scale_shape[QG_MAX_RANK];
    size_t scale_element_bytes;
    size_t scale_bytes;
} qg_scheme_layout;

/* The shapes and sizes of the outputs, or why the scheme cannot be stored. */
QG_API qg_status qg_scheme_query(const qg_scheme *scheme, uint32_t rank, const size_t *shape,
                                 qg_scheme_layout *layout);

/* Elements in a buffer. Offset and strides are in bytes, and multiples of the element's size. */
typedef struct qg_tensor {
    qg_buffer *buffer;
    qg_type type; /* F32, F16 or BF16; codes and stored scales take theirs from the scheme */
    size_t offset;
    size_t strides[QG_MAX_RANK]; /* all 0 means contiguous */
} qg_tensor;

typedef struct qg_quantize_params {
    qg_scheme scheme;
    uint32_t rank; /* from 1 */
    size_t shape[QG_MAX_RANK];
    qg_tensor values;
    qg_tensor codes;
    qg_tensor scales;
    /* Optional, in the scales' shape. By default a scale is its block's largest finite magnitude
     * over the value type's largest value. */
    qg_tensor given_scales;
} qg_quantize_params;

/* From values to codes and scales. */
QG_API qg_status qg_quantize_sized(qg_queue *queue, const qg_quantize_params *params, size_t size);
static inline qg_status qg_quantize(qg_queue *queue, const qg_quantize_params *params)
{
    return qg_quantize_sized(queue, params, sizeof *params);
}

/* From codes and scales to values. */
QG_API qg_status qg_dequantize_sized(qg_queue *queue, const qg_quantize_params *params,
                                     size_t size);
static inline qg_status qg_dequantize(qg_queue *queue, const qg_quantize_params *params)
{
    return qg_dequantize_sized(queue, params, sizeof *params);
}

#endif
