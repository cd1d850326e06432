/* A validated call: one input through some matrices. */
#ifndef QG_PROJECTION_H
#define QG_PROJECTION_H
#include "weights.h"

typedef struct qg_projection_input {
    qg_region x;
    qg_region gain;
    size_t batch;
    float eps;
    qg_precision precision;
} qg_projection_input;

typedef struct qg_projection {
    const qg_weights *weights;
    const qg_weights *up; /* of a gated projection */
    qg_region y;
    qg_region bias;
    uint32_t activation;
    uint32_t flags; /* FLAG_ADD_Y */
} qg_projection;

qg_status qg_emit_projections(qg_queue *queue, const qg_projection_input *input,
                              const qg_projection *projections, size_t count);

#endif
