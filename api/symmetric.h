/* A validated call of the symmetric quantizer. */
#ifndef QG_SYMMETRIC_H
#define QG_SYMMETRIC_H
#include "scheme.h"
#include "view.h"

/* The arrays of a call. Values and codes run over the elements, the others over the blocks. */
enum { QG_VALUES, QG_CODES, QG_SCALES, QG_SOURCE, QG_OPERANDS };

typedef struct qg_axis {
    size_t length;
    size_t block;
    size_t unit; /* codes in a unit: 1 unless this is the packed axis */
    size_t strides[QG_OPERANDS];
} qg_axis;

typedef struct qg_operand {
    qg_memory *memory; /* NULL for a source that is to be computed */
    size_t offset;
    size_t bytes; /* of an element */
    uint32_t element;
} qg_operand;

typedef struct qg_symmetric {
    qg_queue *queue;
    qg_scheme scheme;
    qg_operand operands[QG_OPERANDS];
    uint32_t rank;
    qg_axis axes[QG_MAX_RANK];
} qg_symmetric;

qg_status qg_emit_quantize(qg_symmetric *call);
qg_status qg_emit_dequantize(qg_symmetric *call);

#endif
