/* Quantization. Its output is the same on every device, byte for byte. */
#ifndef QUADRIGA_QUANTIZE_H
#define QUADRIGA_QUANTIZE_H
#include "device.h"

typedef struct qg_convert_params {
    qg_view x; /* [rows][cols]: F32, F16 or BF16 */
    qg_view y; /* [rows][cols]: Q8_1 blocks in either layout */
    size_t rows;
    size_t cols; /* whole blocks */
} qg_convert_params;

/* Converts x to y's type. */
QG_API qg_status qg_convert_sized(qg_queue *queue, const qg_convert_params *params, size_t size);
static inline qg_status qg_convert(qg_queue *queue, const qg_convert_params *params)
{
    return qg_convert_sized(queue, params, sizeof *params);
}

#endif
