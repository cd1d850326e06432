#include "weights.h"

#include <stdlib.h>
#include <string.h>

#define TRANSFER_BYTES ((size_t)8 << 20)
#define MOST_SHARD_ROWS ((size_t)1 << 22) /* keeps a launch's work items and offsets in 32 bits */

static void destroy_weights(qg_object *object)
{
    qg_weights *weights = (qg_weights *)object;

    for (size_t i = 0; weights->shards && i < weights->shard_count; i++)
        qg_release(object->device, &weights->shards[i], false);
    qg_release(object->device, &weights->columns, false);
    free(weights->shards);
    free(weights->matrix.columns);
    free(weights->matrix.sub_groups);
}

static void lose_memory(qg_object *object, const qg_memory *memory)
{
    qg_weights *weights = (qg_weights *)object;

    if (weights->in_place.memory == memory)
        weights->in_place.memory = nullptr;
}

static size_t tile_row_bytes(const qg_weights *weights)
{
    return weights->matrix.blocks * weights->matrix.format.block_words * 4 *
           weights->variant->tile_rows;
}

static size_t packed_bytes(const qg_weights *weights, size_t rows)
{
    return DIVIDE_UP(rows, weights->variant->tile_rows) * tile_row_bytes(weights);
}

static qg_status cut_shards(qg_weights *weights, size_t rows_in_reach)
{
    weights->shard_rows = QG_MIN(rows_in_reach, MOST_SHARD_ROWS);
    if (weights->shard_rows == 0)
        return QG_FAIL(QG_UNSUPPORTED, "the device cannot bind a tile of rows this long");
    weights->shard_count = DIVIDE_UP(weights->info.rows, weights->shard_rows);
    return QG_OK;
}

/* The family is chosen here, once, so that it serves every batch. */
static qg_status describe(qg_weights *weights, const qg_weights_params *params)
{
    const qg_device *device = weights->object.device;
    const qg_variant *variant = device->variant;

    weights->matrix.params = *params;
    QG_TRY(qg_inspect_matrix(&weights->matrix));
    while (variant->family->takes &&
           !variant->family->takes(&weights->matrix.format, params->rows,
                                   qg_is_quad_aligned(&weights->in_place)))
        variant = qg_next_variant(device->backend, device->traits, variant);
    weights->variant = variant;
    weights->info = (qg_weights_info){
        .type = params->type,
        .rows = params->rows,
        .cols = params->cols,
        .variant = variant->name,
        .takes_q8 = qg_row_bytes(params->type, 1) == 0 && !weights->matrix.columns &&
                    !(params->type == QG_SYMMETRIC && params->scheme.value == QG_E4M3),
    };
    return QG_OK;
}

static qg_status move_shard(const qg_weights *weights, const qg_public_matrix *matrix, size_t shard,
                            uint32_t *transfer, size_t transfer_rows, bool is_packing)
{
    const qg_device *device = weights->object.device;
    qg_tiling tiling = {weights->variant->tile_rows, weights->variant->family->run_words};
    size_t first_row = shard * weights->shard_rows;
    size_t shard_rows = QG_MIN(weights->shard_rows, weights->info.rows - first_row);
    void *stream = device->default_queue->stream;

    if (!transfer) {
        qg_move_tiles(matrix, tiling, first_row, shard_rows, weights->shards[shard].handle,
                      is_packing);
        return QG_OK;
    }
    for (size_t done = 0; done < shard_rows; done += transfer_rows) {
        size_t rows = QG_MIN(transfer_rows, shard_rows - done);
        qg_binding range = {&weights->shards[shard], packed_bytes(weights, done),
                            packed_bytes(weights, rows)};
        if (!is_packing)
            QG_TRY(device->backend->read(device->state, stream, range, transfer));
        qg_move_tiles(matrix, tiling, first_row + done, rows, transfer, is_packing);
        if (is_packing)
            QG_TRY(device->backend->write(device->state, stream, range, transfer));
    }
    return QG_OK;
}

/* The CPU's weights are packed where they stay; others pass through a small host buffer. */
static qg_status move_weights(const qg_weights *weights, const qg_public_matrix *matrix,
                              bool is_packing)
{
    size_t transfer_rows =
        DIVIDE_UP(TRANSFER_BYTES, tile_row_bytes(weights)) * weights->variant->tile_rows;
    uint32_t *transfer = nullptr;
    qg_status status = QG_OK;

    if (weights->object.device->backend != &qg_cpu_backend && weights->shard_count) {
        transfer = malloc(packed_bytes(weights, QG_MIN(transfer_rows, weights->info.rows)));
        if (!transfer)
            return QG_OUT_OF_HOST_MEMORY();
    }
    for (size_t shard = 0; shard < weights->shard_count && status == QG_OK; shard++)
        status = move_shard(weights, matrix, shard, transfer, transfer_rows, is_packing);
    free(transfer);
    return status;
}

static qg_status upload(qg_weights *weights, const qg_weights_params *params)
{
    qg_device *device = weights->object.device;
    uint64_t reach = QG_MIN(device->traits->max_binding, device->traits->max_allocation);

    QG_TRY(describe(weights, params));
    if (!params->data && params->rows)
        return QG_FAIL(QG_INVALID, "data is required");
    QG_TRY(cut_shards(weights, reach / tile_row_bytes(weights) * weights->variant->tile_rows));
    weights->shards = calloc(weights->shard_count + 1, sizeof *weights->shards);
    if (!weights->shards)
        return QG_OUT_OF_HOST_MEMORY();
    for (size_t i = 0; i < weights->shard_count; i++) {
        size_t bytes = packed_bytes(
            weights, QG_MIN(weights->shard_rows, params->rows - i * weights->shard_rows));
        QG_TRY(qg_allocate(device, bytes, &weights->shards[i]));
        weights->info.device_bytes += bytes;
    }
    if (weights->matrix.columns) {
        qg_binding range = {&weights->columns, 0,
                            weights->matrix.blocks * BLOCK_COLS * sizeof(uint32_t)};
        QG_TRY(qg_allocate(device, range.bytes, range.memory));
        QG_TRY(device->backend->write(device->state, device->default_queue->stream, range,
                                      weights->matrix.columns));
        weights->info.device_bytes += range.bytes;
    }
    return move_weights(weights, &weights->matrix, true);
}

static qg_status wrap(qg_weights *weights, qg_view view, size_t rows, size_t cols, bool transposed)
{
    const qg_device *device = weights->object.device;
    qg_region *region = &weights->in_place;

    QG_TRY(qg_check_view(device, "matrix", view, transposed ? cols : rows, transposed ? rows : cols,
                         QG_VIEW_FLOATS, region));
    QG_TRY(describe(weights, &(qg_weights_params){view.type, rows, cols,
                                                  .bytes = rows * qg_row_bytes(view.type, cols)}));
    weights->layout = transposed ? LAYOUT_COLUMNS : LAYOUT_ROWS;
    weights->object.lose_memory = lose_memory;
    region->memory->is_borrowed = true;
    if (rows == 0)
        return cut_shards(weights, 1);
    if (!transposed)
        return cut_shards(weights, qg_rows_in_reach(device->traits, region, rows));
    if (qg_bind_rows(region, 0, cols).bytes > device->traits->max_binding)
        return QG_FAIL(QG_UNSUPPORTED,
                       "a transposed matrix larger than one binding (%zu bytes) must be uploaded",
                       (size_t)device->traits->max_binding);
    return cut_shards(weights, rows);
}

static qg_weights *create(qg_device *device)
{
    qg_weights *weights = calloc(1, sizeof *weights);

    if (weights)
        qg_adopt(device, &weights->object, destroy_weights);
    return weights;
}

static qg_status hand_over(qg_weights *made, qg_status status, qg_weights **weights)
{
    *weights = status == QG_OK ? made : nullptr;
    if (status == QG_OK)
        return QG_OK;
    qg_weights_free(made);
    return QG_FAIL(status, "weights: %s", qg_error());
}

qg_status qg_weights_upload_sized(qg_device *device, const qg_weights_params *params, size_t size,
                                  qg_weights **weights)
{
    qg_weights_params taken;

    QG_REQUIRE(device);
    QG_REQUIRE(weights);
    QG_TRY(qg_take_params(&taken, sizeof taken, params, size));
    qg_weights *made = create(device);
    return hand_over(made, made ? upload(made, &taken) : QG_OUT_OF_HOST_MEMORY(), weights);
}

qg_status qg_weights_wrap(qg_view matrix, size_t rows, size_t cols, bool transposed,
                          qg_weights **weights)
{
    QG_REQUIRE(matrix.buffer);
    QG_REQUIRE(weights);
    qg_weights *made = create(matrix.buffer->object.device);
    return hand_over(
        made, made ? wrap(made, matrix, rows, cols, transposed) : QG_OUT_OF_HOST_MEMORY(), weights);
}

qg_status qg_weights_read(const qg_weights *weights, void *data, size_t bytes, void *scales,
                          void *zeros)
{
    QG_REQUIRE(weights);
    qg_public_matrix matrix = weights->matrix;

    if (weights->layout != LAYOUT_PACKED)
        return QG_FAIL(QG_INVALID, "weights are used in place: read their buffer");
    if (bytes != matrix.params.bytes)
        return QG_FAIL(QG_INVALID, "bytes is %zu, and the weights have %zu", bytes,
                       matrix.params.bytes);
    if (bytes == 0)
        return QG_OK;
    QG_REQUIRE(data);
    if (!scales != !matrix.params.scales || !zeros != !matrix.params.zeros)
        return QG_FAIL(QG_INVALID,
                       "scales and zeros must be given exactly where the upload had them");
    matrix.params.data = memset(data, 0, bytes);
    matrix.params.scales = scales;
    matrix.params.zeros = zeros;
    return move_weights(weights, &matrix, false);
}

qg_status qg_check_weights(const qg_device *device, const char *name, const qg_weights *weights)
{
    if (!weights)
        return QG_FAIL(QG_INVALID, "%s is required", name);
    if (weights->object.device != device)
        return QG_FAIL(QG_INVALID, "%s belongs to another device", name);
    if (weights->layout != LAYOUT_PACKED && !weights->in_place.memory)
        return QG_FAIL(QG_INVALID, "%s lies in a buffer that was freed", name);
    return QG_OK;
}

qg_binding qg_bind_weights(const qg_weights *weights, size_t first_row, size_t rows)
{
    if (weights->layout == LAYOUT_PACKED)
        return (qg_binding){&weights->shards[first_row / weights->shard_rows], 0,
                            packed_bytes(weights, rows)};
    if (weights->layout == LAYOUT_ROWS)
        return qg_bind_rows(&weights->in_place, first_row, rows);

    qg_binding range = qg_bind_rows(&weights->in_place, 0, weights->info.cols);
    size_t skipped = first_row * ELEMENT_BYTES(weights->in_place.element);
    return (qg_binding){range.memory, range.offset + skipped, range.bytes - skipped};
}

const qg_weights_info *qg_weights_describe(const qg_weights *weights)
{
    return weights ? &weights->info : nullptr;
}

void qg_weights_free(qg_weights *weights)
{
    qg_destroy((qg_object *)weights);
}
