/* Weights from the symmetric quantizer's codes and scales. */
#include <string.h>

#include "formats/parts/order.h"
#include "packing.h"
#include "scheme.h"

static size_t block_extent(const qg_weights_params *params, uint32_t axis)
{
    return qg_block_extent(&params->scheme, 2, (size_t[]){params->rows, params->cols}, axis);
}

qg_status qg_inspect_symmetric(qg_public_matrix *matrix)
{
    const qg_weights_params *params = &matrix->params;
    qg_value value = params->scheme.value;
    qg_scheme_layout layout;

    QG_TRY(qg_scheme_query(&params->scheme, 2, (size_t[]){params->rows, params->cols}, &layout));
    size_t group = block_extent(params, 1) == params->cols ? BLOCK_COLS : block_extent(params, 1);
    if (value == QG_Q2F || value == QG_Q2S || value == QG_E5M2)
        return QG_FAIL(QG_UNSUPPORTED, "symmetric weights must be Q8, Q4, E2M1 or E4M3");
    if (group % SUB_COLS != 0)
        return QG_FAIL(QG_UNSUPPORTED,
                       "a scale covers %zu columns, and must cover a row or a multiple of 32",
                       group);
    if (params->bytes != layout.code_bytes)
        return QG_FAIL(QG_INVALID, "bytes is %zu, and the scheme's codes have %zu", params->bytes,
                       layout.code_bytes);
    if (!params->scales && params->rows)
        return QG_FAIL(QG_INVALID, "scales is required for symmetric weights");

    if (value > QG_Q8S)
        matrix->format.decoder = value == QG_E4M3 ? "e4m3" : value == QG_E2M1 ? "e2m1" : "int4";
    matrix->format.block_words = 8 * VALUE_BITS((uint32_t)value);
    qg_add_scales(&matrix->format, params->scheme.scale_type, (uint32_t)layout.scale_element_bytes,
                  group);
    return QG_OK;
}

/* Where a code starts in the caller's data. */
static size_t code_bit(const qg_weights_params *params, size_t row, size_t col)
{
    size_t bits = VALUE_BITS((uint32_t)params->scheme.value);
    size_t codes = qg_unit_codes(&params->scheme);

    if (params->scheme.packed_dim == 0)
        return (row * QG_ROUND_UP(params->cols, codes) + col) * bits;
    return ((row / codes * params->cols + col) * codes + row % codes) * bits;
}

static void move_codes(const qg_public_matrix *matrix, const qg_tile *tile, size_t row)
{
    const qg_weights_params *params = &matrix->params;
    size_t bits = VALUE_BITS((uint32_t)params->scheme.value);
    size_t first = tile->block * BLOCK_COLS;
    size_t start = code_bit(params, tile->first_row + row, first);
    size_t step = code_bit(params, 0, 1);
    uint8_t *packed = (uint8_t *)(tile->words + row * matrix->format.block_words);
    uint8_t *data = (uint8_t *)params->data;
    uint8_t flip = params->scheme.value == QG_Q4F || params->scheme.value == QG_Q4S
                       ? 8
                       : 0; /* to a bias of 8 */

    for (size_t i = 0; i < BLOCK_COLS; i++) {
        size_t col = bits == 8 ? i : SPLIT_NIBBLE_COL(i / 8, i % 8);
        size_t bit = start + col * step;
        unsigned mask = (1u << bits) - 1;
        if (first + col >= params->cols)
            continue;
        if (tile->is_packing)
            packed[i * bits / 8] |=
                (uint8_t)(((data[bit / 8] >> bit % 8 ^ flip) & mask) << i * bits % 8);
        else /* the byte may be shared with another thread's tile; the caller cleared it */
            __atomic_fetch_or(&data[bit / 8],
                              ((packed[i * bits / 8] >> i * bits % 8 ^ flip) & mask) << bit % 8,
                              __ATOMIC_RELAXED);
    }
}

static void move_scales(const qg_public_matrix *matrix, const qg_tile *tile, size_t row)
{
    const qg_weights_params *params = &matrix->params;
    size_t bytes = SCALE_BYTES((uint32_t)params->scheme.scale_type);
    size_t groups = SCALING_GROUPS(matrix->format.scaling);
    size_t extents[2] = {block_extent(params, 0), block_extent(params, 1)};
    char *packed = (char *)(tile->words + row * matrix->format.block_words +
                            (size_t)8 * VALUE_BITS((uint32_t)params->scheme.value));

    row += tile->first_row;
    for (size_t i = 0, col = tile->block * BLOCK_COLS; i < groups && col < params->cols;
         i++, col += BLOCK_COLS / groups) {
        char *scale =
            (char *)params->scales +
            (row / extents[0] * DIVIDE_UP(params->cols, extents[1]) + col / extents[1]) * bytes;
        if (tile->is_packing)
            memcpy(packed + i * bytes, scale, bytes);
        else if (row % extents[0] == 0 && col % extents[1] == 0)
            memcpy(scale, packed + i * bytes, bytes);
    }
}

void qg_move_symmetric(const qg_public_matrix *matrix, const qg_tile *tile)
{
    for (size_t row = 0; row < tile->rows; row++) {
        move_codes(matrix, tile, row);
        move_scales(matrix, tile, row);
    }
}
