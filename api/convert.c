/* Encoding rows to a block format, and decoding them. */
#include "cpu/kernel.h"
#include "packing.h"
#include "view.h"

typedef struct conversion {
    qg_queue *queue;
    qg_type type; /* of the blocks */
    bool is_encoding;
    size_t cols;
    qg_region floats;
    qg_region blocks;
    qg_region scales;
} conversion;

/* Some rows and columns of INT4's planes, which have a line for every `line_cols` columns. */
static qg_binding bind_plane(qg_region plane, size_t line_cols, size_t bytes, const size_t first[2],
                             const size_t count[2])
{
    plane.offset += first[0] * bytes;
    plane.row_bytes = count[0] * bytes;
    return qg_bind_rows(&plane, first[1] / line_cols, DIVIDE_UP(count[1], line_cols));
}

static qg_step encoding_step(const conversion *c, const size_t count[2])
{
    const qg_device *device = c->queue->object.device;
    bool is_q8_1 = c->blocks.element != ELEMENT_NONE;
    qg_step step =
        qg_plain_step(device->variant, device->traits, is_q8_1 ? "encode_q8_1" : "encode");
    uint64_t blocks = count[0] * DIVIDE_UP(count[1], BLOCK_COLS);
    size_t all = c->blocks.memory->origin + c->blocks.offset;

    step.launch.params[P_X_TYPE] = c->floats.element;
    step.launch.params[P_X_STRIDE] = (uint32_t)c->floats.stride;
    step.launch.params[P_Y_TYPE] = c->blocks.element;
    step.launch.params[P_Y_STRIDE] = (uint32_t)c->blocks.stride;
    step.launch.params[P_PUBLIC_BYTES] = (uint32_t)qg_row_bytes(c->type, BLOCK_COLS);
    step.launch.params[P_FLAGS] =
        (qg_is_quad_aligned(&c->floats) ? FLAG_X_ALIGNED : 0) |
        ((all | c->blocks.stride | qg_row_bytes(c->type, qg_type_block(c->type))) % 4 == 0
             ? FLAG_Y_ALIGNED
             : 0);
    if (is_q8_1) {
        qg_spread_over_x(device->variant, (uint32_t)count[0], (uint32_t)count[1], &step);
    } else {
        qg_set_mode(device->traits, c->type, &step);
        qg_spread_items(step.launch.threads ? blocks : DIVIDE_UP(blocks, QG_CPU_CODEC_BLOCKS),
                        &step);
    }
    return step;
}

static qg_step decoding_step(const conversion *c, const size_t count[2])
{
    const qg_device *device = c->queue->object.device;
    const qg_format *format = qg_find_format(c->type == QG_INT4 ? QG_Q4_0 : c->type);
    qg_step step = qg_plain_step(device->variant, device->traits, "decode");

    step.spec.decoder = format->decoder;
    step.spec.constants[C_LAYOUT] = c->type == QG_INT4 ? LAYOUT_PLANES : LAYOUT_BLOCKS;
    step.launch.params[P_TOKENS] = (uint32_t)count[0];
    step.launch.params[P_Y_TYPE] = c->floats.element;
    step.launch.params[P_Y_STRIDE] = (uint32_t)c->floats.stride;
    step.launch.params[P_WEIGHT_STRIDE] = (uint32_t)c->blocks.stride;
    step.launch.params[P_PUBLIC_COLS] = (uint32_t)qg_type_block(c->type);
    step.launch.params[P_PUBLIC_BYTES] = (uint32_t)qg_row_bytes(c->type, qg_type_block(c->type));
    for (size_t i = 0; i < QG_COUNT(format->fields); i++)
        step.launch.params[P_FIELDS + i] =
            FIELD(format->fields[i].at, format->fields[i].bytes, format->fields[i].is_bit_plane);
    step.launch.params[P_FLAGS] = qg_is_quad_aligned(&c->floats) ? FLAG_Y_ALIGNED : 0;
    qg_spread_blocks(count[0] * DIVIDE_UP(count[1], BLOCK_COLS), format->block_words, &step);
    return step;
}

static qg_status emit_part(const conversion *c, const size_t first[2], const size_t count[2])
{
    qg_step step = c->is_encoding ? encoding_step(c, count) : decoding_step(c, count);
    qg_binding *slots = step.launch.slots;
    qg_region floats = c->floats;

    floats.offset += first[1] * ELEMENT_BYTES(floats.element);
    floats.row_bytes = count[1] * ELEMENT_BYTES(floats.element);
    slots[c->is_encoding ? SLOT_X : SLOT_Y] = qg_bind_rows(&floats, first[0], count[0]);
    slots[c->is_encoding ? SLOT_Y : SLOT_WEIGHTS] =
        c->type == QG_INT4 ? bind_plane(c->blocks, 2, 1, first, count)
                           : qg_bind_rows(&c->blocks, first[0], count[0]);
    slots[c->is_encoding ? SLOT_EXTRA : SLOT_SECOND] =
        bind_plane(c->scales, SUB_COLS, 2, first, count);
    step.launch.params[P_ROWS] = (uint32_t)count[0];
    step.launch.params[P_COLS] = (uint32_t)count[1];
    step.launch.params[P_BLOCKS] = (uint32_t)DIVIDE_UP(count[1], BLOCK_COLS);
    step.launch.params[P_EXTRA_STRIDE] = (uint32_t)c->scales.stride;
    return qg_emit(c->queue, &step);
}

static qg_status emit_parts(const conversion *c, size_t rows)
{
    const qg_traits *traits = c->queue->object.device->traits;
    size_t most[2] = {qg_rows_in_reach(traits, &c->floats,
                                       QG_MOST_LAUNCH_ELEMENTS / QG_ROUND_UP(c->cols, BLOCK_COLS)),
                      c->cols};

    if (c->type != QG_INT4) {
        most[0] = qg_rows_in_reach(traits, &c->blocks, most[0]);
    } else {
        size_t reach = QG_MIN(2 * qg_rows_in_reach(traits, &c->blocks, c->cols),
                              SUB_COLS * qg_rows_in_reach(traits, &c->scales, c->cols));
        most[1] = reach >= c->cols ? c->cols : reach / SUB_COLS * SUB_COLS;
        if (most[1] == 0)
            return QG_FAIL(QG_UNSUPPORTED, "32 columns of int4 outgrow one binding");
    }
    for (size_t row = 0; row < rows; row += most[0]) {
        for (size_t col = 0; col < c->cols; col += most[1])
            QG_TRY(
                emit_part(c, (size_t[]){row, col},
                          (size_t[]){QG_MIN(most[0], rows - row), QG_MIN(most[1], c->cols - col)}));
    }
    return QG_OK;
}

static qg_status check_blocks(const qg_convert_params *p, conversion *c)
{
    const qg_device *device = c->queue->object.device;
    const char *name = c->is_encoding ? "y" : "x";
    qg_view view = c->is_encoding ? p->y : p->x;

    if ((c->type == QG_INT4) != (p->scales.buffer != nullptr) ||
        (p->scales.buffer && p->scales.type != QG_F16))
        return QG_FAIL(QG_INVALID, "scales must be F16, and given exactly for int4");
    if (c->is_encoding && (c->type == QG_Q8_1 || c->type == QG_Q8_1_TAIL))
        return qg_check_view(device, name, view, p->rows, p->cols, QG_VIEW_OR_Q8_1, &c->blocks);
    if (c->type == QG_INT4) {
        QG_TRY(qg_check_view(device, "scales", p->scales, DIVIDE_UP(p->cols, SUB_COLS), p->rows,
                             QG_VIEW_FLOATS, &c->scales));
        return qg_check_bytes(device, name, view, DIVIDE_UP(p->cols, 2), p->rows, 1, &c->blocks);
    }
    if (!qg_type_is_weights(c->type) || qg_type_block(c->type) == 1)
        return QG_FAIL(QG_UNSUPPORTED, "%s cannot be converted to %s", qg_type_name(p->x.type),
                       qg_type_name(p->y.type));
    if (p->cols % qg_type_block(c->type) != 0)
        return QG_FAIL(QG_INVALID, "cols is %zu, and %s needs a multiple of %zu", p->cols,
                       qg_type_name(c->type), qg_type_block(c->type));
    return qg_check_bytes(device, name, view, p->rows, qg_row_bytes(c->type, p->cols), 1,
                          &c->blocks);
}

static qg_status convert(qg_queue *queue, const qg_convert_params *params, size_t size)
{
    qg_convert_params p;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&p, sizeof p, params, size));
    if (p.rows == 0 || p.cols == 0)
        return QG_OK;
    if (p.cols > QG_MAX_COLS || p.rows > QG_MAX_ROWS)
        return QG_FAIL(QG_INVALID, "rows x cols is %zu x %zu, and the limit is %zu x %zu", p.rows,
                       p.cols, QG_MAX_ROWS, QG_MAX_COLS);

    bool is_encoding = p.x.type == QG_F32 || p.x.type == QG_F16 || p.x.type == QG_BF16;
    conversion c = {queue, is_encoding ? p.y.type : p.x.type, is_encoding, p.cols};
    QG_TRY(check_blocks(&p, &c));
    QG_TRY(qg_check_view(queue->object.device, is_encoding ? "x" : "y", is_encoding ? p.x : p.y,
                         p.rows, p.cols, QG_VIEW_FLOATS, &c.floats));
    QG_TRY(is_encoding ? qg_check_apart(&c.blocks, &c.floats)
                       : qg_check_apart(&c.floats, &c.blocks));
    QG_TRY(qg_check_apart(&c.floats, &c.scales));
    QG_TRY(qg_check_apart(&c.blocks, &c.scales));
    return emit_parts(&c, p.rows);
}

qg_status qg_convert_sized(qg_queue *queue, const qg_convert_params *params, size_t size)
{
    return qg_conclude(queue, "convert", convert(queue, params, size));
}
