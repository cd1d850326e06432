/* Validation of the symmetric quantizer's calls. */
#include <stdckdint.h>
#include <string.h>

#include "symmetric.h"

static const char *const names[QG_OPERANDS] = {"values", "codes", "scales", "given_scales"};

/* No two elements share a byte if each axis steps over all those with smaller strides. */
static bool elements_are_apart(uint32_t rank, const size_t *shape, const size_t *strides,
                               size_t bytes)
{
    for (uint32_t axis = 0; axis < rank; axis++) {
        size_t inner = bytes;
        for (uint32_t other = 0; other < rank; other++) {
            if (other != axis && strides[other] <= strides[axis])
                inner += (shape[other] - 1) * strides[other];
        }
        if (shape[axis] > 1 && strides[axis] < inner)
            return false;
    }
    return true;
}

/* Fills in the operand and its strides. `extent` is every byte from its first to its last. */
static qg_status check_tensor(qg_symmetric *call, size_t index, const qg_tensor *tensor,
                              const size_t *shape, bool is_output, qg_region *extent)
{
    static const size_t unset[QG_MAX_RANK];
    const qg_device *device = call->queue->object.device;
    qg_operand *operand = &call->operands[index];
    size_t strides[QG_MAX_RANK] = {};
    bool is_contiguous = memcmp(tensor->strides, unset, call->rank * sizeof(size_t)) == 0;
    bool is_empty = false;

    for (uint32_t axis = 0; axis < call->rank; axis++)
        is_empty |= shape[axis] == 0;
    if (is_empty)
        return QG_OK;
    if (index == QG_VALUES || index == QG_SOURCE) {
        QG_TRY(qg_check_view(device, names[index],
                             (qg_view){tensor->buffer, tensor->type, tensor->offset}, 1, 1,
                             QG_VIEW_FLOATS, extent));
        operand->element = extent->element;
        operand->bytes = extent->row_bytes;
    }

    size_t bytes = operand->bytes;
    for (uint32_t axis = call->rank; axis-- > 0;) {
        size_t span = 0;
        strides[axis] = shape[axis] == 1 ? 0 : is_contiguous ? bytes : tensor->strides[axis];
        if (strides[axis] % operand->bytes != 0)
            return QG_FAIL(QG_INVALID, "%s needs strides that are multiples of %zu", names[index],
                           operand->bytes);
        if (ckd_mul(&span, shape[axis] - 1, strides[axis]) || ckd_add(&bytes, bytes, span))
            return QG_FAIL(QG_INVALID, "%s has strides that overflow", names[index]);
        call->axes[axis].strides[index] = strides[axis];
    }
    QG_TRY(qg_check_bytes(device, names[index], (qg_view){tensor->buffer, .offset = tensor->offset},
                          1, bytes, operand->bytes, extent));
    if (is_output && !elements_are_apart(call->rank, shape, strides, operand->bytes))
        return QG_FAIL(QG_INVALID, "%s has strides under which its elements overlap", names[index]);
    operand->memory = extent->memory;
    operand->offset = tensor->offset;
    return QG_OK;
}

static qg_status check_call(qg_queue *queue, const qg_quantize_params *p, bool is_quantizing,
                            qg_symmetric *call)
{
    const qg_tensor *tensors[QG_OPERANDS] = {&p->values, &p->codes, &p->scales, &p->given_scales};
    qg_region extents[QG_OPERANDS] = {};
    qg_scheme_layout layout;

    QG_TRY(qg_scheme_query(&p->scheme, p->rank, p->shape, &layout));
    if (!is_quantizing && p->given_scales.buffer)
        return QG_FAIL(QG_INVALID, "given_scales is for qg_quantize()");
    *call = (qg_symmetric){
        queue,
        p->scheme,
        {[QG_CODES].bytes = layout.unit_bytes, [QG_SCALES].bytes = layout.scale_element_bytes},
        p->rank};
    for (uint32_t axis = 0; axis < p->rank; axis++) {
        call->axes[axis] =
            (qg_axis){p->shape[axis], qg_block_extent(&p->scheme, p->rank, p->shape, axis),
                      axis == p->rank - 1 - p->scheme.packed_dim ? qg_unit_codes(&p->scheme) : 1};
        if (p->scheme.block_rank == 0)
            layout.scale_shape[axis] = 1;
    }
    for (size_t i = 0; i < (p->given_scales.buffer ? QG_OPERANDS : QG_SOURCE); i++) {
        const size_t *shape = i == QG_VALUES  ? p->shape
                              : i == QG_CODES ? layout.code_shape
                                              : layout.scale_shape;
        QG_TRY(check_tensor(call, i, tensors[i], shape,
                            is_quantizing == (i == QG_CODES || i == QG_SCALES), &extents[i]));
    }
    for (size_t output = is_quantizing; output <= (is_quantizing ? QG_SCALES : QG_VALUES);
         output++) {
        for (size_t other = 0; other < QG_OPERANDS && extents[output].memory; other++)
            QG_TRY(other == output ? QG_OK : qg_check_apart(&extents[output], &extents[other]));
    }
    return QG_OK;
}

static qg_status run(qg_queue *queue, const qg_quantize_params *params, size_t size,
                     bool is_quantizing)
{
    qg_quantize_params taken;
    qg_symmetric call;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&taken, sizeof taken, params, size));
    QG_TRY(check_call(queue, &taken, is_quantizing, &call));
    return is_quantizing ? qg_emit_quantize(&call) : qg_emit_dequantize(&call);
}

qg_status qg_quantize_sized(qg_queue *queue, const qg_quantize_params *params, size_t size)
{
    return qg_conclude(queue, "quantize", run(queue, params, size, true));
}

qg_status qg_dequantize_sized(qg_queue *queue, const qg_quantize_params *params, size_t size)
{
    return qg_conclude(queue, "dequantize", run(queue, params, size, false));
}
