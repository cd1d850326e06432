/* Validation of the projections. */
#include <string.h>

#include "projection.h"

static qg_status check_input(const qg_device *device, const qg_matmul_params *params,
                             qg_projection_input *input)
{
    size_t cols = params->weights->info.cols;

    *input = (qg_projection_input){
        .batch = params->batch, .eps = params->eps, .precision = params->precision};
    if (params->precision != QG_PRECISION_Q8 && params->precision != QG_PRECISION_FLOAT)
        return QG_FAIL(QG_INVALID, "precision %d is unknown", params->precision);
    QG_TRY(qg_take_positive("eps", QG_DEFAULT_EPS, &input->eps));
    QG_TRY(qg_check_view(device, "x", params->x, params->batch, cols, QG_VIEW_OR_Q8_1, &input->x));
    QG_TRY(qg_check_view(device, "gain", params->gain, 1, cols, QG_VIEW_OPTIONAL, &input->gain));
    if (input->x.element >= ELEMENT_Q8_1 && input->gain.memory)
        return QG_FAIL(QG_INVALID, "gain needs float x: Q8_1 blocks cannot be normalised");
    return QG_OK;
}

static qg_status check_pairing(const qg_projection_input *input, size_t cols,
                               const qg_weights *weights)
{
    if (weights->info.cols != cols)
        return QG_FAIL(QG_INVALID, "the matrices have %zu and %zu columns", cols,
                       weights->info.cols);
    if (input->x.element >= ELEMENT_Q8_1 &&
        (input->precision != QG_PRECISION_Q8 || !weights->info.takes_q8))
        return QG_FAIL(QG_INVALID,
                       "x in Q8_1 blocks needs the q8 precision, and weights that take it");
    return QG_OK;
}

static qg_status check_outputs_apart(const qg_projection_input *input,
                                     const qg_projection *projections, size_t count)
{
    for (const qg_projection *p = projections; p < projections + count; p++) {
        QG_TRY(qg_check_apart(&p->y, &input->x));
        QG_TRY(qg_check_apart(&p->y, &input->gain));
        if (p->up)
            QG_TRY(qg_check_apart(&p->y, &p->up->in_place));
        for (const qg_projection *other = projections; other < projections + count; other++) {
            QG_TRY(qg_check_apart(&p->y, &other->bias));
            QG_TRY(qg_check_apart(&p->y, &other->weights->in_place));
            if (other < p && qg_check_apart(&p->y, &other->y) != QG_OK)
                return QG_FAIL(QG_INVALID, "y of entry %td overlaps y of entry %td",
                               p - projections, other - projections);
        }
    }
    return QG_OK;
}

static bool is_unset_or_same(qg_view view, qg_view first)
{
    return !view.buffer || (view.buffer == first.buffer && view.type == first.type &&
                            view.offset == first.offset && view.stride == first.stride);
}

static qg_status check_same_input(const qg_matmul_params *entry, const qg_matmul_params *first)
{
    if (is_unset_or_same(entry->x, first->x) && is_unset_or_same(entry->gain, first->gain) &&
        (!entry->batch || entry->batch == first->batch) &&
        (entry->eps == 0 || entry->eps == first->eps) &&
        (!entry->precision || entry->precision == first->precision))
        return QG_OK;
    return QG_FAIL(QG_INVALID,
                   "x, batch, gain, eps and precision must be zero or the first entry's");
}

/* `gated` is NULL, or the rest of a gated call whose gate is the one entry's weights. */
static qg_status project(qg_queue *queue, const qg_matmul_params *entries, size_t count,
                         const qg_projection *gated)
{
    const qg_device *device = queue->object.device;
    qg_projection projections[QG_MAX_GROUP] = {};
    qg_projection_input input;

    for (size_t i = 0; i < count; i++) {
        QG_TRY(qg_check_weights(device, "weights", entries[i].weights));
        QG_TRY(check_same_input(&entries[i], entries));
    }
    if (entries->batch == 0)
        return QG_OK;
    QG_TRY(check_input(device, entries, &input));
    if (gated) {
        QG_TRY(check_pairing(&input, entries->weights->info.cols, gated->up));
        projections[0] = *gated;
    }
    for (size_t i = 0; i < count; i++) {
        qg_projection *p = &projections[i];
        size_t rows = entries[i].weights->info.rows;
        p->weights = entries[i].weights;
        p->flags = entries[i].accumulate ? FLAG_ADD_Y : 0;
        QG_TRY(check_pairing(&input, entries->weights->info.cols, p->weights));
        QG_TRY(qg_check_view(device, "y", entries[i].y, input.batch, rows, QG_VIEW_FLOATS, &p->y));
        QG_TRY(qg_check_view(device, "bias", entries[i].bias, 1, rows, QG_VIEW_OPTIONAL, &p->bias));
    }
    QG_TRY(check_outputs_apart(&input, projections, count));
    return qg_emit_projections(queue, &input, projections, count);
}

static qg_status matmul(qg_queue *queue, const qg_matmul_params *params, size_t size, size_t count)
{
    qg_matmul_params entries[QG_MAX_GROUP];

    QG_REQUIRE(queue);
    QG_REQUIRE(params);
    if (count == 0 || count > QG_MAX_GROUP)
        return QG_FAIL(QG_INVALID, "count is %zu, and must be from 1 to %d", count, QG_MAX_GROUP);
    for (size_t i = 0; i < count; i++)
        QG_TRY(
            qg_take_params(&entries[i], sizeof entries[i], (const char *)params + i * size, size));
    return project(queue, entries, count, nullptr);
}

qg_status qg_matmul_sized(qg_queue *queue, const qg_matmul_params *params, size_t size,
                          size_t count)
{
    return qg_conclude(queue, "matmul", matmul(queue, params, size, count));
}

static qg_status gated(qg_queue *queue, const qg_gated_params *params, size_t size)
{
    qg_gated_params p;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&p, sizeof p, params, size));
    QG_TRY(qg_check_weights(queue->object.device, "gate", p.gate));
    QG_TRY(qg_check_weights(queue->object.device, "up", p.up));
    if (p.gate->info.rows != p.up->info.rows)
        return QG_FAIL(QG_INVALID, "gate has %zu rows and up has %zu", p.gate->info.rows,
                       p.up->info.rows);
    if ((unsigned)p.activation > QG_RELU)
        return QG_FAIL(QG_INVALID, "activation %d is unknown", p.activation);

    qg_matmul_params entry = {p.gate, p.x, p.y, p.batch, p.gain, p.eps, .precision = p.precision};
    return project(queue, &entry, 1,
                   &(qg_projection){.up = p.up, .activation = ACTIVATION_SILU + p.activation});
}

qg_status qg_gated_sized(qg_queue *queue, const qg_gated_params *params, size_t size)
{
    return qg_conclude(queue, "gated", gated(queue, params, size));
}
