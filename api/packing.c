#include "packing.h"

#include <string.h>

#include "formats/parts/order.h"

static void exchange(const qg_tile *tile, void *packed, const void *public_bytes, size_t bytes)
{
    if (tile->is_packing)
        memcpy(packed, public_bytes, bytes);
    else
        memcpy((void *)public_bytes, packed, bytes);
}

static uint32_t undealt_bits(uint32_t dealt)
{
    uint32_t bits = 0;

    for (unsigned i = 0; i < 8; i++)
        bits |= ((dealt >> i & 0x01010101u) * 0x10204080u >> 28) << 4 * i;
    return bits;
}

/* Bit 4i + b of the public word is bit 8b + i of the packed one. */
static void transpose_planes(uint32_t *words, size_t count, bool is_packing)
{
    for (size_t at = 0; at < count; at++)
        words[at] = is_packing ? DEALT_BITS(words[at]) : undealt_bits(words[at]);
}

static void move_fields(const qg_public_matrix *matrix, const qg_tile *tile)
{
    const qg_format *format = &matrix->format;
    size_t public_cols = qg_type_block(format->type);
    size_t public_bytes = qg_row_bytes(format->type, public_cols);
    size_t room = BLOCK_COLS / public_cols;
    size_t row_blocks = matrix->params.cols / public_cols;
    size_t present = QG_MIN(room, row_blocks - tile->block * room);

    for (size_t row = 0; row < tile->rows; row++) {
        const char *source =
            (const char *)matrix->params.data +
            ((tile->first_row + row) * row_blocks + tile->block * room) * public_bytes;
        char *packed = (char *)(tile->words + row * format->block_words);
        for (const qg_field *field = format->fields; field < format->fields + 4 && field->bytes;
             field++) {
            if (field->is_bit_plane && !tile->is_packing)
                transpose_planes((uint32_t *)packed, present, false);
            for (size_t i = 0; i < present; i++)
                exchange(tile, packed + i * field->bytes, source + i * public_bytes + field->at,
                         field->bytes);
            if (field->is_bit_plane && tile->is_packing)
                transpose_planes((uint32_t *)packed, present, true);
            packed += room * field->bytes;
        }
    }
}

static void move_floats(const qg_public_matrix *matrix, const qg_tile *tile)
{
    const qg_weights_params *params = &matrix->params;
    size_t size = qg_row_bytes(params->type, 1);
    size_t first_col = tile->block * BLOCK_COLS;
    size_t cols = QG_MIN(BLOCK_COLS, params->cols - first_col);
    const char *source = params->data;
    char *packed = (char *)tile->words;

    for (size_t row = 0; row < tile->rows && !params->transposed; row++)
        exchange(tile, packed + row * BLOCK_COLS * size,
                 source + ((tile->first_row + row) * params->cols + first_col) * size, cols * size);
    for (size_t col = 0; col < cols && params->transposed; col++) {
        const char *line = source + ((first_col + col) * params->rows + tile->first_row) * size;
        for (size_t row = 0; row < tile->rows; row++) { /* constant sizes make these single moves */
            if (size == 2)
                exchange(tile, packed + (row * BLOCK_COLS + col) * 2, line + row * 2, 2);
            else
                exchange(tile, packed + (row * BLOCK_COLS + col) * 4, line + row * 4, 4);
        }
    }
}

/* `decoder` is a header in kernels/formats, which says what the words are. */
static const qg_format formats[] = {
    {QG_Q4_K, "q4_k", 36, move_fields, .fields = {{16, 128}, {0, 16}}, .has_offsets = true},
    {QG_Q5_K, "q5_k", 44, move_fields, .fields = {{48, 128}, {16, 32}, {0, 16}},
     .has_offsets = true},
    {QG_Q6_K, "q6_k", 53, move_fields, .fields = {{0, 210}}},
    {QG_Q4_0, "q4_0", 36, move_fields, .fields = {{2, 16}, {0, 2}}},
    {QG_Q5_0, "q5_0", 44, move_fields, .fields = {{6, 16}, {2, 4, true}, {0, 2}}},
    {QG_Q5_1, "q5_1", 48, move_fields, .fields = {{8, 16}, {4, 4, true}, {0, 2}, {2, 2}},
     .has_offsets = true},
    {QG_Q8_0, "q8_0", 68, move_fields, .fields = {{2, 32}, {0, 2}}},
    {QG_MXFP4, "mxfp4", 34, move_fields, .fields = {{1, 16}, {0, 1}}},
    {QG_F16, "f16", 128, .move = move_floats},
    {QG_BF16, "bf16", 128, .move = move_floats},
    {QG_F32, "f32", 256, .move = move_floats},
    {QG_INT4, "int4", 32, .move = qg_move_int4},
    {QG_SYMMETRIC, "int8", 64, .move = qg_move_symmetric},
};

const qg_format *qg_find_format(qg_type type)
{
    for (const qg_format *row = formats; row < formats + QG_COUNT(formats); row++) {
        if (row->type == type)
            return row;
    }
    return nullptr;
}

bool qg_type_is_weights(qg_type type)
{
    return qg_find_format(type) != nullptr;
}

void qg_add_scales(qg_format *format, uint32_t type, uint32_t group_bytes, size_t common)
{
    uint32_t log2_groups = 0;

    while (common % (BLOCK_COLS >> log2_groups) != 0)
        log2_groups++;
    format->scaling = SCALING(type, log2_groups);
    format->block_words += DIVIDE_UP(group_bytes << log2_groups, 4);
}

qg_status qg_inspect_matrix(qg_public_matrix *matrix)
{
    const qg_weights_params *params = &matrix->params;
    const char *name = qg_type_name(params->type);
    bool is_int4 = params->type == QG_INT4;

    if (!qg_type_is_weights(params->type))
        return QG_FAIL(QG_UNSUPPORTED, "weights of type %s (id %d) are not supported", name,
                       params->type);
    matrix->format = *qg_find_format(params->type);
    matrix->blocks = DIVIDE_UP(params->cols, BLOCK_COLS);
    if (params->rows > QG_MAX_ROWS || params->cols == 0 || params->cols > QG_MAX_COLS)
        return QG_FAIL(QG_INVALID,
                       "rows x cols is %zu x %zu; rows is at most %zu, and cols from 1 to %zu",
                       params->rows, params->cols, QG_MAX_ROWS, QG_MAX_COLS);
    if (params->cols % qg_type_block(params->type) != 0)
        return QG_FAIL(QG_INVALID, "cols is %zu, and %s needs a multiple of %zu", params->cols,
                       name, qg_type_block(params->type));
    if (params->transposed && matrix->format.move != move_floats)
        return QG_FAIL(QG_INVALID, "transposed is for float weights, not %s", name);
    if (!is_int4 && ((params->scales && params->type != QG_SYMMETRIC) || params->zeros ||
                     params->g_idx || params->group_size))
        return QG_FAIL(QG_INVALID, "scales, zeros, group_size and g_idx are for int4, not %s",
                       name);
    if (params->type == QG_SYMMETRIC)
        return qg_inspect_symmetric(matrix);

    size_t bytes = params->rows * (is_int4 ? DIVIDE_UP(params->cols, 2)
                                           : qg_row_bytes(params->type, params->cols));
    if (params->bytes != bytes)
        return QG_FAIL(QG_INVALID, "bytes is %zu, and %zu x %zu %s weights have %zu", params->bytes,
                       params->rows, params->cols, name, bytes);
    return is_int4 ? qg_inspect_int4(matrix) : QG_OK;
}

/* Rows take turns with `run` bytes each; the last run may be shorter. */
static inline __attribute__((always_inline)) void
interleave(const qg_tile *tile, char *packed, size_t tile_rows, size_t block_bytes, size_t run)
{
    size_t whole = block_bytes / run * run;

    for (size_t first = 0; first < whole; first += run) {
        for (size_t row = 0; row < tile_rows; row++, packed += run) {
            char *bytes = (char *)tile->words + row * block_bytes + first;
            memcpy(tile->is_packing ? packed : bytes, tile->is_packing ? bytes : packed, run);
        }
    }
    for (size_t row = 0; row < tile_rows && whole < block_bytes;
         row++, packed += block_bytes - whole) {
        char *bytes = (char *)tile->words + row * block_bytes + whole;
        memcpy(tile->is_packing ? packed : bytes, tile->is_packing ? bytes : packed,
               block_bytes - whole);
    }
}

void qg_move_tiles(const qg_public_matrix *matrix, qg_tiling tiling, size_t first_row, size_t rows,
                   uint32_t *tiles, bool is_packing)
{
    size_t block_words = matrix->format.block_words;
    size_t tile_words = block_words * tiling.tile_rows;
    size_t count = DIVIDE_UP(rows, tiling.tile_rows) * matrix->blocks;

#pragma omp parallel for schedule(static) if (count > 64)
    for (size_t index = 0; index < count; index++) {
        uint32_t words[QG_MOST_TILE_ROWS * QG_MOST_BLOCK_WORDS];
        size_t row = index / matrix->blocks * tiling.tile_rows;
        char *packed = (char *)(tiles + index * tile_words);
        qg_tile tile = {words, first_row + row, QG_MIN(tiling.tile_rows, rows - row),
                        index % matrix->blocks, is_packing};

        if (is_packing) {
            memset(words, 0, 4 * tile_words);
            matrix->format.move(matrix, &tile);
        }
        if (tiling.run_words == 4)
            interleave(&tile, packed, tiling.tile_rows, 4 * block_words, 16);
        else if (matrix->format.type == QG_F16) /* the CPU converts a column as it loads it */
            interleave(&tile, packed, tiling.tile_rows, 4 * block_words, 2);
        else
            interleave(&tile, packed, tiling.tile_rows, 4 * block_words, 4);
        if (!is_packing)
            matrix->format.move(matrix, &tile);
    }
}
