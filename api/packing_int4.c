/* INT4: nibbles [cols / 2][rows], with scales and zero points [group][rows]. */
#include <stdlib.h>
#include <string.h>

#include "formats/parts/order.h"
#include "packing.h"

static size_t count_groups(const qg_weights_params *params)
{
    return DIVIDE_UP(params->cols, params->group_size);
}

static size_t group_of(const qg_weights_params *params, size_t col)
{
    return params->g_idx ? (size_t)params->g_idx[col] : col / params->group_size;
}

/* An odd row's spare nibble travels as one more column, which meets no activation. */
static size_t stored_cols(const qg_weights_params *params)
{
    return QG_ROUND_UP(params->cols, 2);
}

/* Fills in the maps, given how many columns each group has. Every group gets a sub-block at least,
 * so that its scale is kept. Returns the largest power of two that divides every padded group. */
static qg_status sort_columns(qg_public_matrix *matrix, size_t *sizes, size_t *common)
{
    const qg_weights_params *params = &matrix->params;
    size_t groups = count_groups(params);
    size_t end = 0;

    *common = BLOCK_COLS;
    for (size_t group = 0; group < groups; group++) { /* sizes become starts */
        size_t padded = QG_ROUND_UP(QG_MAX(sizes[group], 1), SUB_COLS);
        while (end % *common != 0)
            *common /= 2;
        sizes[group] = end;
        end += padded;
    }
    if (end > QG_MAX_COLS)
        return QG_FAIL(QG_UNSUPPORTED,
                       "groups this small pad a row to %zu columns, and the limit is %zu", end,
                       QG_MAX_COLS);

    matrix->blocks = DIVIDE_UP(end, BLOCK_COLS);
    matrix->columns = malloc(matrix->blocks * BLOCK_COLS * sizeof *matrix->columns);
    matrix->sub_groups = malloc(matrix->blocks * SUBS * sizeof *matrix->sub_groups);
    if (!matrix->columns || !matrix->sub_groups)
        return QG_OUT_OF_HOST_MEMORY();
    memset(matrix->columns, 0xFF, matrix->blocks * BLOCK_COLS * sizeof *matrix->columns);
    for (size_t sub = 0, group = 0; sub < matrix->blocks * SUBS; sub++) {
        while (group < groups && sub * SUB_COLS >= (group + 1 < groups ? sizes[group + 1] : end))
            group++;
        matrix->sub_groups[sub] = (uint32_t)group;
    }
    for (size_t col = 0; col < stored_cols(params); col++)
        matrix->columns[sizes[group_of(params, QG_MIN(col, params->cols - 1))]++] = (uint32_t)col;
    return QG_OK;
}

static qg_status map_irregular(qg_public_matrix *matrix, size_t *common)
{
    const qg_weights_params *params = &matrix->params;
    size_t *sizes = calloc(count_groups(params), sizeof *sizes);
    if (!sizes)
        return QG_OUT_OF_HOST_MEMORY();

    for (size_t col = 0; col < stored_cols(params); col++)
        sizes[group_of(params, QG_MIN(col, params->cols - 1))]++;
    qg_status status = sort_columns(matrix, sizes, common);
    free(sizes);
    return status;
}

qg_status qg_inspect_int4(qg_public_matrix *matrix)
{
    qg_weights_params *params = &matrix->params;

    if (!params->scales && params->rows)
        return QG_FAIL(QG_INVALID, "scales is required for int4");
    if (params->group_size == 0)
        params->group_size = SUB_COLS;
    if (params->group_size >= params->cols)
        params->group_size = QG_ROUND_UP(params->cols, BLOCK_COLS);

    size_t common = params->group_size;
    bool is_regular = params->group_size % SUB_COLS == 0;
    for (size_t col = 0; params->g_idx && col < params->cols; col++) {
        if (group_of(params, col) >= count_groups(params))
            return QG_FAIL(QG_INVALID, "g_idx[%zu] is %d, and there are %zu groups", col,
                           params->g_idx[col], count_groups(params));
        is_regular &= group_of(params, col) == col / params->group_size;
    }
    if (!is_regular)
        QG_TRY(map_irregular(matrix, &common));
    qg_add_scales(&matrix->format, SCALE_F16, params->zeros ? 4 : 2, common);
    matrix->format.has_offsets = params->zeros != nullptr;
    if (params->zeros)
        matrix->format.decoder = "int4_zero";
    else if (SCALING_GROUPS(matrix->format.scaling) == SUBS) /* the same words, decoded sooner */
        matrix->format.decoder = qg_find_format(QG_Q4_0)->decoder;
    return QG_OK;
}

static void move_nibbles(const qg_public_matrix *matrix, const qg_tile *tile, size_t word)
{
    const qg_weights_params *params = &matrix->params;
    uint32_t *packed = tile->words + word;
    uint32_t values[QG_MOST_TILE_ROWS] = {};
    size_t rows = tile->rows;

    for (size_t row = 0; row < rows; row++)
        values[row] = packed[row * matrix->format.block_words];
    for (unsigned nibble = 0; nibble < 8; nibble++) {
        size_t col = tile->block * BLOCK_COLS + SPLIT_NIBBLE_COL(word, (size_t)nibble);
        if (matrix->columns)
            col = matrix->columns[col];
        if (col >= stored_cols(params))
            continue;
        uint8_t *line = (uint8_t *)params->data + col / 2 * params->rows + tile->first_row;
        unsigned shift = 4 * (col % 2);
        for (size_t row = 0; row < rows && tile->is_packing; row++)
            values[row] |= (uint32_t)(line[row] >> shift & 15) << 4 * nibble;
        /* The byte's other column may belong to another thread's tile. The caller cleared it. */
        for (size_t row = 0; row < rows && !tile->is_packing; row++)
            __atomic_fetch_or(&line[row], (values[row] >> 4 * nibble & 15) << shift,
                              __ATOMIC_RELAXED);
    }
    for (size_t row = 0; row < rows; row++)
        packed[row * matrix->format.block_words] = values[row];
}

static void move_group(const qg_public_matrix *matrix, const qg_tile *tile, size_t index)
{
    const qg_weights_params *params = &matrix->params;
    const qg_format *format = &matrix->format;
    size_t col = tile->block * BLOCK_COLS + index * BLOCK_COLS / SCALING_GROUPS(format->scaling);
    size_t group = matrix->columns ? matrix->sub_groups[col / SUB_COLS] : col / params->group_size;
    bool is_repeat = col > 0 && group == (matrix->columns ? matrix->sub_groups[col / SUB_COLS - 1]
                                                          : (col - 1) / params->group_size);
    const char *arrays[2] = {params->scales, params->zeros};
    size_t fields = params->zeros ? 2 : 1;

    if (group >= count_groups(params) || (is_repeat && !tile->is_packing))
        return;
    for (size_t row = 0; row < tile->rows; row++) {
        for (size_t field = 0; field < fields; field++) {
            char *packed = (char *)(tile->words + row * format->block_words + 32) +
                           2 * (index * fields + field);
            size_t at = 2 * (group * params->rows + tile->first_row + row);
            if (tile->is_packing)
                memcpy(packed, arrays[field] + at, 2);
            else
                memcpy((char *)arrays[field] + at, packed, 2);
        }
    }
}

void qg_move_int4(const qg_public_matrix *matrix, const qg_tile *tile)
{
    for (size_t word = 0; word < 32; word++)
        move_nibbles(matrix, tile, word);
    for (size_t index = 0; index < SCALING_GROUPS(matrix->format.scaling); index++)
        move_group(matrix, tile, index);
}
