/* Converting rows from one type to another. */
#include "view.h"

#define MOST_LAUNCH_ELEMENTS ((uint64_t)1 << 30)

static qg_status convert(qg_queue *queue, const qg_convert_params *params, size_t size)
{
    qg_convert_params p;
    qg_region x;
    qg_region y;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&p, sizeof p, params, size));
    if (p.rows == 0 || p.cols == 0)
        return QG_OK;
    if (p.cols > QG_MAX_COLS)
        return QG_FAIL(QG_INVALID, "cols is %zu, and the limit is %zu", p.cols, QG_MAX_COLS);

    const qg_device *device = queue->object.device;
    QG_TRY(qg_check_view(device, "x", p.x, p.rows, p.cols, QG_VIEW_FLOATS, &x));
    QG_TRY(qg_check_view(device, "y", p.y, p.rows, p.cols, QG_VIEW_OR_Q8_1, &y));
    if (y.element < ELEMENT_Q8_1)
        return QG_FAIL(QG_UNSUPPORTED, "y cannot be of type %s", qg_type_name(p.y.type));
    QG_TRY(qg_check_apart(&y, &x));

    uint64_t most = qg_rows_in_reach(
        device->traits, &y, qg_rows_in_reach(device->traits, &x, MOST_LAUNCH_ELEMENTS / p.cols));
    for (size_t first = 0; first < p.rows; first += most) {
        uint32_t rows = (uint32_t)QG_MIN(most, p.rows - first);
        qg_step step = qg_plain_step(device->variant, device->traits, "encode_q8_1");
        qg_spread_over_x(device->variant, rows, (uint32_t)p.cols, &step);
        step.launch.slots[SLOT_X] = qg_bind_rows(&x, first, rows);
        step.launch.slots[SLOT_Y] = qg_bind_rows(&y, first, rows);
        step.launch.params[P_COLS] = (uint32_t)p.cols;
        step.launch.params[P_X_TYPE] = x.element;
        step.launch.params[P_X_STRIDE] = (uint32_t)x.stride;
        step.launch.params[P_Y_TYPE] = y.element;
        step.launch.params[P_Y_STRIDE] = (uint32_t)y.stride;
        step.launch.params[P_FLAGS] = qg_is_quad_aligned(&x) ? FLAG_X_ALIGNED : 0;
        QG_TRY(qg_emit(queue, &step));
    }
    return QG_OK;
}

qg_status qg_convert_sized(qg_queue *queue, const qg_convert_params *params, size_t size)
{
    return qg_conclude(queue, "convert", convert(queue, params, size));
}
