/* RMSNorm, the elementwise operations and the embedding lookup. */
#include "layer_launch.h"
#include "weights.h"

#define MOST_NORM_THREADS 1024u

static qg_status check_width(size_t heads, size_t cols)
{
    if (cols == 0 || cols > QG_MAX_COLS || heads > QG_MAX_COLS / cols)
        return QG_FAIL(QG_INVALID, "a token has %zu x %zu elements, and must have from 1 to %zu",
                       heads, cols, QG_MAX_COLS);
    return QG_OK;
}

static uint64_t tokens_in_reach(const qg_device *device, const qg_region *x, const qg_region *y,
                                size_t width)
{
    return qg_rows_in_reach(
        device->traits, x,
        qg_rows_in_reach(device->traits, y,
                         QG_MOST_LAUNCH_ELEMENTS / QG_ROUND_UP(width, BLOCK_COLS)));
}

/* A thread for every four columns, where the device allows. This sets the order of sums, so it must
 * not look at the batch. */
static qg_step norm_step(const qg_device *device, size_t cols)
{
    qg_step step = qg_plain_step(device->variant, device->traits, "norm");
    uint32_t *threads = &step.launch.threads;

    while (*threads != 0 && *threads < cols / 4 && !device->traits->emulated &&
           2 * *threads <= QG_MIN(device->traits->max_threads, MOST_NORM_THREADS))
        *threads *= 2;
    step.spec.constants[C_THREADS] = *threads;
    return step;
}

static qg_status norm(qg_queue *queue, const qg_norm_params *params, size_t size)
{
    qg_norm_params p;
    qg_region x;
    qg_region y;
    qg_region gain;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&p, sizeof p, params, size));
    if (p.batch == 0)
        return QG_OK;
    const qg_device *device = queue->object.device;
    p.heads = QG_MAX(p.heads, 1);
    QG_TRY(check_width(p.heads, p.cols));
    QG_TRY(qg_take_positive("eps", QG_DEFAULT_EPS, &p.eps));
    QG_TRY(qg_check_view(device, "x", p.x, p.batch, p.heads * p.cols, QG_VIEW_FLOATS, &x));
    QG_TRY(qg_check_view(device, "y", p.y, p.batch, p.heads * p.cols, QG_VIEW_FLOATS, &y));
    QG_TRY(qg_check_view(device, "gain", p.gain, 1, p.cols, QG_VIEW_OPTIONAL, &gain));
    QG_TRY(qg_check_apart_or_same(&y, &x));
    QG_TRY(qg_check_apart(&y, &gain));

    uint64_t most = tokens_in_reach(device, &x, &y, p.heads * p.cols);
    for (uint64_t first = 0; first < p.batch; first += most) {
        qg_step step = norm_step(device, p.cols);
        uint64_t tokens = QG_MIN(most, p.batch - first);
        qg_bind_tokens(&x, &y, first, tokens, &step.launch);
        step.launch.slots[SLOT_GAIN] = qg_bind_rows(&gain, 0, 1);
        step.launch.params[P_GAIN_TYPE] = gain.element;
        step.launch.params[P_ROWS] = (uint32_t)p.heads;
        step.launch.params[P_COLS] = (uint32_t)p.cols;
        step.launch.params[P_EPS] = qg_float_bits(p.eps);
        if (qg_is_quad_aligned(&y) && (p.heads == 1 || p.cols % 4 == 0))
            step.launch.params[P_FLAGS] = FLAG_Y_ALIGNED;
        qg_spread_groups(tokens * p.heads, step.launch.threads, &step);
        QG_TRY(qg_emit(queue, &step));
    }
    return QG_OK;
}

qg_status qg_norm_sized(qg_queue *queue, const qg_norm_params *params, size_t size)
{
    return qg_conclude(queue, "norm", norm(queue, params, size));
}

static qg_status elementwise(qg_queue *queue, const qg_elementwise_params *params, size_t size)
{
    qg_elementwise_params p;
    qg_region x;
    qg_region other;
    qg_region y;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&p, sizeof p, params, size));
    if ((unsigned)p.kind > QG_ADD || (unsigned)p.activation > QG_RELU)
        return QG_FAIL(QG_INVALID, "kind %d or activation %d is unknown", p.kind, p.activation);
    if (p.batch == 0)
        return QG_OK;
    const qg_device *device = queue->object.device;
    QG_TRY(check_width(1, p.cols));
    QG_TRY(qg_check_view(device, "x", p.x, p.batch, p.cols, QG_VIEW_FLOATS, &x));
    QG_TRY(qg_check_view(device, "other", p.other, p.batch, p.cols,
                         p.kind == QG_ACTIVATE ? QG_VIEW_OPTIONAL : QG_VIEW_FLOATS, &other));
    QG_TRY(qg_check_view(device, "y", p.y, p.batch, p.cols, QG_VIEW_FLOATS, &y));
    QG_TRY(qg_check_apart_or_same(&y, &x));
    QG_TRY(qg_check_apart_or_same(&y, &other));

    uint64_t most =
        qg_rows_in_reach(device->traits, &other, tokens_in_reach(device, &x, &y, p.cols));
    for (uint64_t first = 0; first < p.batch; first += most) {
        qg_step step = qg_plain_step(device->variant, device->traits, "elementwise");
        uint64_t tokens = QG_MIN(most, p.batch - first);
        uint32_t *values = step.launch.params;
        qg_bind_tokens(&x, &y, first, tokens, &step.launch);
        step.launch.slots[SLOT_OTHER] = qg_bind_rows(&other, first, tokens);
        values[E_OTHER_TYPE] = other.element;
        values[E_OTHER_STRIDE] = (uint32_t)other.stride;
        values[P_COLS] = (uint32_t)p.cols;
        values[P_BLOCKS] = (uint32_t)DIVIDE_UP(p.cols, BLOCK_COLS);
        values[P_ACTIVATION] =
            p.kind == QG_ACTIVATE ? ACTIVATION_SILU + p.activation : ACTIVATION_NONE;
        values[P_FLAGS] =
            (p.kind == QG_ADD ? FLAG_SUM : 0) | (qg_is_quad_aligned(&y) ? FLAG_Y_ALIGNED : 0);
        qg_spread_items(tokens * (step.launch.threads ? DIVIDE_UP(p.cols, 4) : values[P_BLOCKS]),
                        &step);
        QG_TRY(qg_emit(queue, &step));
    }
    return QG_OK;
}

qg_status qg_elementwise_sized(qg_queue *queue, const qg_elementwise_params *params, size_t size)
{
    return qg_conclude(queue, "elementwise", elementwise(queue, params, size));
}

/* The first shard writes every token, and the others only their own. */
static qg_step lookup_step(const qg_weights *weights, size_t first_row)
{
    const qg_device *device = weights->object.device;
    size_t rows = QG_MIN(weights->shard_rows, weights->info.rows - first_row);
    qg_step step = qg_plain_step(device->variant, device->traits, "decode");
    uint32_t *values = step.launch.params;

    step.spec.decoder = weights->matrix.format.decoder;
    step.spec.constants[C_SCALING] = weights->matrix.format.scaling;
    step.spec.constants[C_LAYOUT] = weights->layout;
    if (rows)
        step.launch.slots[SLOT_WEIGHTS] = qg_bind_weights(weights, first_row, rows);
    if (weights->matrix.columns) {
        values[P_FLAGS] = FLAG_GATHER;
        step.launch.slots[SLOT_EXTRA] =
            (qg_binding){(qg_memory *)&weights->columns, 0, weights->columns.bytes};
    }
    values[P_FIRST_ROW] = (uint32_t)first_row;
    values[P_ROWS] = (uint32_t)rows;
    values[P_COLS] = (uint32_t)weights->info.cols;
    values[P_BLOCKS] = (uint32_t)weights->matrix.blocks;
    values[P_WEIGHT_STRIDE] = (uint32_t)weights->in_place.stride;
    return step;
}

static qg_status embed(qg_queue *queue, const qg_embed_params *params, size_t size)
{
    qg_embed_params p;
    qg_region ids;
    qg_region y;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&p, sizeof p, params, size));
    const qg_device *device = queue->object.device;
    QG_TRY(qg_check_weights(device, "weights", p.weights));
    if (p.batch == 0)
        return QG_OK;
    QG_TRY(qg_check_per_token(device, "ids", p.ids, p.batch, 0, &ids));
    QG_TRY(qg_check_view(device, "y", p.y, p.batch, p.weights->info.cols, QG_VIEW_FLOATS, &y));
    QG_TRY(qg_check_all_apart((const qg_region *[]){&y, &ids, &p.weights->in_place}, 1, 3));

    const qg_public_matrix *matrix = &p.weights->matrix;
    uint64_t most = tokens_in_reach(device, &ids, &y, matrix->blocks * BLOCK_COLS);
    ids.element = ELEMENT_F32; /* any type tells the kernel that there are ids */
    for (uint64_t first = 0; first < p.batch; first += most) {
        for (size_t row = 0; row < QG_MAX(p.weights->info.rows, 1); row += p.weights->shard_rows) {
            qg_step step = lookup_step(p.weights, row);
            uint64_t tokens = QG_MIN(most, p.batch - first);
            qg_bind_tokens(&ids, &y, first, tokens, &step.launch);
            step.launch.params[P_FLAGS] |= qg_is_quad_aligned(&y) ? FLAG_Y_ALIGNED : 0;
            qg_spread_blocks(tokens * matrix->blocks, matrix->format.block_words, &step);
            QG_TRY(qg_emit(queue, &step));
        }
    }
    return QG_OK;
}

qg_status qg_embed_sized(qg_queue *queue, const qg_embed_params *params, size_t size)
{
    return qg_conclude(queue, "embed", embed(queue, params, size));
}
