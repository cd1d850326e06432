/* Weights and the projections through them. A matrix has `rows` outputs and `cols` inputs. */
#ifndef QUADRIGA_MATMUL_H
#define QUADRIGA_MATMUL_H
#include "quantize.h"

#define QG_MAX_ROWS ((size_t)1 << 30)
#define QG_MAX_COLS ((size_t)1 << 20)
#define QG_MAX_GROUP 8 /* projections in one qg_matmul_group() */

typedef struct qg_weights qg_weights;

typedef struct qg_weights_params {
    qg_type type;
    size_t rows;
    size_t cols;
    /* GGUF formats: rows of blocks, at any alignment. Floats: [rows][cols].
     * QG_INT4: bytes [ceil(cols / 2)][rows], an even column in the low nibble. */
    const void *data;
    size_t bytes;    /* of data; it must match the shape */
    bool transposed; /* floats are [cols][rows] */

    /* QG_INT4 only: weight = (nibble - zero) * scale, in the column's group. */
    const void *scales;   /* F16 [ceil(cols / group_size)][rows] */
    const void *zeros;    /* F16, the same shape; by default every zero is 8 */
    size_t group_size;    /* 32 by default */
    const int32_t *g_idx; /* [cols], each column's group; by default column / group_size */

    /* QG_SYMMETRIC only: data and scales are contiguous outputs of qg_quantize() for [rows][cols].
     * Values are Q8, Q4, E2M1 or E4M3. A scale covers the matrix, or some rows by whole rows or by
     * a multiple of 32 columns. */
    qg_scheme scheme;
} qg_weights_params;

/* Whether qg_weights_upload() takes this type. */
QG_API bool qg_type_is_weights(qg_type type);

/* Repacks from host memory, without loss, and returns when the device has the weights. */
QG_API qg_status qg_weights_upload_sized(qg_device *device, const qg_weights_params *params,
                                         size_t size, qg_weights **weights);
static inline qg_status qg_weights_upload(qg_device *device, const qg_weights_params *params,
                                          qg_weights **weights)
{
    return qg_weights_upload_sized(device, params, sizeof *params, weights);
}

/* Uses F32, F16 or BF16 weights in place: [rows][cols], or [cols][rows] if transposed. Each
 * operation sees the buffer as earlier work on its queue left it. */
QG_API qg_status qg_weights_wrap(qg_view matrix, size_t rows, size_t cols, bool transposed,
                                 qg_weights **weights);

/* Gives back what was uploaded, byte for byte. scales and zeros are for weights that came with
 * them. */
QG_API qg_status qg_weights_read(const qg_weights *weights, void *data, size_t bytes, void *scales,
                                 void *zeros);

typedef struct qg_weights_info {
    qg_type type;
    size_t rows;
    size_t cols;
    size_t device_bytes; /* 0 for weights used in place */
    const char *variant;
    bool takes_q8; /* false for float and E4M3 weights and irregular INT4 groups, which use
                      QG_PRECISION_FLOAT */
} qg_weights_info;

QG_API const qg_weights_info *qg_weights_describe(const qg_weights *weights);
QG_API void qg_weights_free(qg_weights *weights);

typedef enum qg_precision {
    QG_PRECISION_Q8 = 0, /* activations become int8, with a scale for each 32 */
    QG_PRECISION_FLOAT
} qg_precision;

typedef enum qg_activation {
    QG_SILU = 0,
    QG_GELU_TANH,
    QG_GELU_QUICK, /* x * sigmoid(1.702 x) */
    QG_RELU
} qg_activation;

/* y = h W^T + bias, where h is x or, given a gain, RMSNorm(x) * gain. */
typedef struct qg_matmul_params {
    const qg_weights *weights;
    qg_view x;    /* [batch][cols]: F32, F16, BF16, or Q8_1 blocks in either layout */
    qg_view y;    /* [batch][rows]: F32, F16 or BF16; it must overlap no input */
    size_t batch; /* 0 does nothing */
    qg_view gain; /* [cols], optional */
    float eps;    /* of the norm; 1e-6 by default */
    qg_precision precision;
    qg_view bias;    /* [rows], optional */
    bool accumulate; /* adds the result to y, as a residual */
} qg_matmul_params;

QG_API qg_status qg_matmul_sized(qg_queue *queue, const qg_matmul_params *params, size_t size,
                                 size_t count);
static inline qg_status qg_matmul(qg_queue *queue, const qg_matmul_params *params)
{
    return qg_matmul_sized(queue, params, sizeof *params, 1);
}

/* Projects one input through several matrices of any formats, such as Q, K and V, normalising and
 * quantizing it once. x, batch, gain, eps and precision are the first entry's; the others leave
 * them zero or repeat them. */
static inline qg_status qg_matmul_group(qg_queue *queue, const qg_matmul_params *params,
                                        size_t count)
{
    return qg_matmul_sized(queue, params, sizeof *params, count);
}

/* y = activation(h gate^T) * (h up^T), with h as above. */
typedef struct qg_gated_params {
    const qg_weights *gate;
    const qg_weights *up;
    qg_view x;
    qg_view y;
    size_t batch;
    qg_view gain;
    float eps;
    qg_precision precision;
    qg_activation activation;
} qg_gated_params;

QG_API qg_status qg_gated_sized(qg_queue *queue, const qg_gated_params *params, size_t size);
static inline qg_status qg_gated(qg_queue *queue, const qg_gated_params *params)
{
    return qg_gated_sized(queue, params, sizeof *params);
}

#endif
