/* Makes a tile of the caller's own float weights, as packing would have. */

#define WORD_COLS (4u / DENSE_BYTES)

FN word load_bounded(const char *line, size_t at, size_t line_bytes, size_t bytes)
{
    if (at + bytes <= line_bytes)
        return load_short(line + at, bytes);
    return at < line_bytes ? load_short(line + at, line_bytes - at) : splat_word(0);
}

static void tile_from_rows(const qg_cpu_args *args, const char *matrix, uint first_row,
                           size_t index, word tile[BLOCK_WORDS])
{
    size_t row_bytes = (size_t)PARAM(P_COLS) * DENSE_BYTES;

    for (size_t first = 0; first < BLOCK_WORDS; first += LANES) {
        size_t at = (index * BLOCK_WORDS + first) * 4;
        word square[LANES];
        UNROLL
        for (uint i = 0; i < LANES; i++) {
            const char *line =
                matrix + (size_t)fewer(first_row + i, PARAM(P_ROWS) - 1) * PARAM(P_WEIGHT_STRIDE);
            __builtin_prefetch(line + at + 512);
            square[i] = load_bounded(line, at, row_bytes, sizeof(word));
        }
        transpose(square);
        memcpy(&tile[first], square, sizeof square);
    }
}

static void tile_from_columns(const qg_cpu_args *args, const char *matrix, uint first_row,
                              size_t index, word tile[BLOCK_WORDS])
{
    size_t stride = PARAM(P_WEIGHT_STRIDE);
    size_t at = (size_t)first_row * DENSE_BYTES;

    memset(tile, 0, BLOCK_WORDS * sizeof(word));
    for (size_t col = 0; col < BLOCK_COLS && index * BLOCK_COLS + col < PARAM(P_COLS); col++) {
        const char *line = matrix + (index * BLOCK_COLS + col) * stride;
        __builtin_prefetch(line + at + 16 * stride);
        word values = load_bounded(line, at, (size_t)PARAM(P_ROWS) * DENSE_BYTES,
                                   (size_t)LANES * DENSE_BYTES);
        tile[col / WORD_COLS] |= WORD_COLS == 1 ? values : load_halves(&values) << (16 * (col % 2));
    }
}
