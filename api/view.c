#include <stdckdint.h>

#include "view.h"

qg_status qg_check_bytes(const qg_device *device, const char *name, qg_view view, size_t rows,
                         size_t row_bytes, size_t alignment, qg_region *region)
{
    size_t stride = rows > 1 && view.stride ? view.stride : row_bytes;
    size_t end = 0;

    if (!view.buffer)
        return QG_FAIL(QG_INVALID, "%s is required", name);
    if (view.buffer->object.device != device)
        return QG_FAIL(QG_INVALID, "%s belongs to another device", name);
    if (stride < row_bytes)
        return QG_FAIL(QG_INVALID, "%s has a stride of %zu bytes, under its row of %zu", name,
                       stride, row_bytes);
    if (rows > 1 && stride > UINT32_MAX)
        return QG_FAIL(QG_INVALID, "%s has a stride of %zu bytes, and the limit is 4 GiB", name,
                       stride);
    if ((view.buffer->memory.origin + view.offset) % alignment != 0 || stride % alignment != 0)
        return QG_FAIL(QG_INVALID,
                       "%s needs an address, offset and stride that are multiples of %zu", name,
                       alignment);
    if (rows && (ckd_mul(&end, rows - 1, stride) || ckd_add(&end, end, row_bytes) ||
                 ckd_add(&end, end, view.offset) || end > view.buffer->memory.bytes))
        return QG_FAIL(QG_INVALID,
                       "%s runs past its buffer of %zu bytes: %zu x %zu bytes from offset %zu",
                       name, (size_t)view.buffer->memory.bytes, rows, stride, view.offset);
    *region =
        (qg_region){name, &view.buffer->memory, view.offset, stride, rows, row_bytes, ELEMENT_NONE};
    return QG_OK;
}

static uint32_t element_of(qg_type type)
{
    switch (type) {
    case QG_F32:
        return ELEMENT_F32;
    case QG_F16:
        return ELEMENT_F16;
    case QG_BF16:
        return ELEMENT_BF16;
    case QG_Q8_1:
        return ELEMENT_Q8_1;
    case QG_Q8_1_TAIL:
        return ELEMENT_Q8_1_TAIL;
    default:
        return ELEMENT_NONE;
    }
}

qg_status qg_check_view(const qg_device *device, const char *name, qg_view view, size_t rows,
                        size_t cols, unsigned rules, qg_region *region)
{
    uint32_t element = element_of(view.type);
    bool is_blocks = element >= ELEMENT_Q8_1;

    *region = (qg_region){};
    if (!view.buffer && (rules & QG_VIEW_OPTIONAL))
        return QG_OK;
    if (element == ELEMENT_NONE || (is_blocks && !(rules & QG_VIEW_OR_Q8_1)))
        return QG_FAIL(QG_INVALID, "%s cannot be of type %s", name, qg_type_name(view.type));
    if (is_blocks && cols % SUB_COLS != 0)
        return QG_FAIL(QG_INVALID, "%s is in blocks of 32, and has %zu columns", name, cols);
    QG_TRY(qg_check_bytes(device, name, view, rows, qg_row_bytes(view.type, cols),
                          is_blocks ? 4 : ELEMENT_BYTES(element), region));
    region->element = element;
    return QG_OK;
}

qg_status qg_check_indices(const qg_device *device, const char *name, qg_view view, size_t rows,
                           size_t cols, unsigned rules, qg_region *region)
{
    *region = (qg_region){};
    if (!view.buffer && (rules & QG_VIEW_OPTIONAL))
        return QG_OK;
    if (view.buffer && view.type != QG_I32)
        return QG_FAIL(QG_INVALID, "%s must be i32, not %s", name, qg_type_name(view.type));
    return qg_check_bytes(device, name, view, rows, 4 * cols, 4, region);
}

qg_status qg_check_per_token(const qg_device *device, const char *name, qg_view view, size_t batch,
                             unsigned rules, qg_region *region)
{
    view.stride = 0;
    return qg_check_indices(device, name, view, batch, 1, rules, region);
}

static bool touches(const qg_region *region, uint64_t start, uint64_t bytes)
{
    uint64_t base = region->memory->origin + region->offset;
    uint64_t first_end = base + region->row_bytes;
    uint64_t row = start < first_end
                       ? 0
                       : (start - first_end) / region->stride + 1; /* the first to end later */

    return row < region->rows && base + row * region->stride < start + bytes;
}

qg_status qg_check_apart(const qg_region *output, const qg_region *other)
{
    if (!other->memory || output->memory->space != other->memory->space || !output->rows ||
        !other->rows || !output->row_bytes || !other->row_bytes)
        return QG_OK;

    uint64_t start = output->memory->origin + output->offset;
    if (!touches(other, start, qg_bind_rows(output, 0, output->rows).bytes))
        return QG_OK;
    for (uint64_t row = 0; row < output->rows; row++) {
        if (touches(other, start + row * output->stride, output->row_bytes))
            return QG_FAIL(QG_INVALID, "%s overlaps %s", output->name, other->name);
    }
    return QG_OK;
}

qg_status qg_check_apart_or_same(const qg_region *output, const qg_region *input)
{
    if (input->memory && output->memory->space == input->memory->space &&
        output->memory->origin + output->offset == input->memory->origin + input->offset &&
        output->stride == input->stride && output->row_bytes == input->row_bytes)
        return QG_OK;
    return qg_check_apart(output, input);
}

qg_status qg_check_all_apart(const qg_region *const *regions, size_t outputs, size_t count)
{
    for (size_t output = 0; output < outputs; output++) {
        for (size_t other = output + 1; other < count && regions[output]->memory; other++)
            QG_TRY(qg_check_apart(regions[output], regions[other]));
    }
    return QG_OK;
}

bool qg_is_quad_aligned(const qg_region *region)
{
    return !region->memory || ((region->memory->origin + region->offset) % 16 == 0 &&
                               (region->rows == 1 || region->stride % 16 == 0));
}

uint64_t qg_rows_in_reach(const qg_traits *traits, const qg_region *region, uint64_t rows)
{
    if (!region->memory)
        return rows;
    if (region->row_bytes >= traits->max_binding)
        return 1;
    return QG_MIN(rows, (traits->max_binding - region->row_bytes) / region->stride + 1);
}

qg_binding qg_bind_rows(const qg_region *region, uint64_t first, uint64_t count)
{
    return (qg_binding){region->memory, region->offset + first * region->stride,
                        (count - 1) * region->stride + region->row_bytes};
}

void qg_bind_tokens(const qg_region *x, const qg_region *y, uint64_t first, uint64_t count,
                    qg_launch *launch)
{
    launch->slots[SLOT_X] = qg_bind_rows(x, first, count);
    launch->slots[SLOT_Y] = qg_bind_rows(y, first, count);
    launch->params[P_TOKENS] = (uint32_t)count;
    launch->params[P_X_TYPE] = x->element;
    launch->params[P_Y_TYPE] = y->element;
    launch->params[P_X_STRIDE] = (uint32_t)x->stride;
    launch->params[P_Y_STRIDE] = (uint32_t)y->stride;
}
