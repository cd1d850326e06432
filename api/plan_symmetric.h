/* One launch of the symmetric quantizer. */
#ifndef QG_PLAN_SYMMETRIC_H
#define QG_PLAN_SYMMETRIC_H

#include "symmetric.h"

typedef enum qg_phase {
    QUANTIZE,
    QUANTIZE_IN_ONE_PASS,
    DEQUANTIZE,
    FIND_LARGEST,
    STORE_SCALES,
    CLEAR_LARGEST
} qg_phase;

/* -1 where a phase does not use the operand. */
extern const int qg_phase_slots[][QG_OPERANDS];

/* Part of a tensor, as a kernel sees it. */
typedef struct qg_piece {
    qg_axis axes[3];
    size_t phases[3];
    qg_binding bindings[QG_OPERANDS];
} qg_piece;

bool qg_fits_one_pass(const qg_symmetric *call, const qg_piece *whole);
qg_step qg_plan_piece(const qg_symmetric *call, qg_phase kind, const qg_piece *p);

#endif
