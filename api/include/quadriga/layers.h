/* The small operations between projections. Arrays are F32, F16 or BF16, and arithmetic is F32. An
 * output may be the very view that an input is, and must otherwise overlap none. */
#ifndef QUADRIGA_LAYERS_H
#define QUADRIGA_LAYERS_H

#include "matmul.h"

/* y = RMSNorm(x) * gain, over each head of each token. */
typedef struct qg_norm_params {
    qg_view x; /* [batch][heads * cols] */
    qg_view y;
    size_t batch;
    size_t cols;
    size_t heads; /* 1 by default */
    qg_view gain; /* [cols], optional */
    float eps;    /* 1e-6 by default */
} qg_norm_params;

QG_API qg_status qg_norm_sized(qg_queue *queue, const qg_norm_params *params, size_t size);
static inline qg_status qg_norm(qg_queue *queue, const qg_norm_params *params)
{
    return qg_norm_sized(queue, params, sizeof *params);
}

typedef enum qg_elementwise_kind {
    QG_ACTIVATE = 0, /* activation(x), times `other` if that is given */
    QG_MULTIPLY,
    QG_ADD
} qg_elementwise_kind;

typedef struct qg_elementwise_params {
    qg_elementwise_kind kind;
    qg_activation activation;
    qg_view x; /* [batch][cols] */
    qg_view other;
    qg_view y;
    size_t batch;
    size_t cols;
} qg_elementwise_params;

QG_API qg_status qg_elementwise_sized(qg_queue *queue, const qg_elementwise_params *params,
                                      size_t size);
static inline qg_status qg_elementwise(qg_queue *queue, const qg_elementwise_params *params)
{
    return qg_elementwise_sized(queue, params, sizeof *params);
}

/* Looks up rows of weights in any format. An id that names no row gives zeros. */
typedef struct qg_embed_params {
    const qg_weights *weights;
    qg_view ids; /* I32 [batch] */
    qg_view y;   /* [batch][cols] */
    size_t batch;
} qg_embed_params;

QG_API qg_status qg_embed_sized(qg_queue *queue, const qg_embed_params *params, size_t size);
static inline qg_status qg_embed(qg_queue *queue, const qg_embed_params *params)
{
    return qg_embed_sized(queue, params, sizeof *params);
}

#endif
