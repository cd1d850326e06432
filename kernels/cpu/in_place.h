/* Products of the caller's own float weights. They give the bits that packed weights would. */

#define STREAMS 8u /* columns of transposed weights that are read side by side */

FN word load_bounded(const char *line, size_t at, size_t line_bytes)
{
    return at < line_bytes ? load_short(line + at, line_bytes - at < sizeof(word) ? line_bytes - at
                                                                                  : sizeof(word))
                           : splat_word(0);
}

FN void turn_rows(const char *const lines[LANES], size_t bytes, word tile[BLOCK_WORDS])
{
    for (size_t first = 0; first < BLOCK_WORDS; first += LANES) {
        word square[LANES];
        UNROLL
        for (uint i = 0; i < LANES; i++) {
            prefetch(lines[i] + 4 * first + 512);
            square[i] = bytes == 4 * BLOCK_WORDS ? load_word(lines[i] + 4 * first)
                                                 : load_bounded(lines[i], 4 * first, bytes);
        }
        transpose(square);
        UNROLL
        for (uint i = 0; i < LANES; i++)
            tile[first + i] = DENSE_TYPE == ELEMENT_F16 ? sorted_halves(square[i]) : square[i];
    }
}

/* Makes each block's tiles as packing would have. */
static void multiply_rows(const qg_cpu_args *args, const precision *plan, pass p, bundle *b)
{
    word tiles[ITEM_TILES][BLOCK_WORDS];
    const char *lines[LANES];

    p.blocks = 1;
    for (uint col = 0; col < PARAM(P_COLS); col += BLOCK_COLS, p.staged += plan->block_bytes) {
        for (uint tile = 0; tile < ITEM_TILES; tile++) {
            for (uint i = 0; i < LANES; i++)
                lines[i] =
                    b->matrices[tile] + (size_t)col * DENSE_BYTES +
                    (size_t)fewer(b->rows[tile] + i, PARAM(P_ROWS) - 1) * PARAM(P_WEIGHT_STRIDE);
            if (col + BLOCK_COLS <= PARAM(P_COLS))
                turn_rows(lines, 4 * BLOCK_WORDS, tiles[tile]);
            else
                turn_rows(lines, (size_t)(PARAM(P_COLS) - col) * DENSE_BYTES, tiles[tile]);
            p.tiles[tile].words = tiles[tile];
        }
        sweep(plan->packed, p, 0, b->tokens, b->totals);
    }
}

/* Adds STREAMS columns from `col` to the sums of one tile of every item. */
FN void add_columns(const qg_cpu_args *args, const bundle *b, uint tile, uint col,
                    const float values[][STREAMS], real *restrict sums)
{
    uint rows = PARAM(P_ROWS);
    uint tokens = b->tokens;
    size_t ahead = (size_t)STREAMS * PARAM(P_WEIGHT_STRIDE);
    const char *lines[STREAMS];

    UNROLL
    for (uint i = 0; i < STREAMS; i++) /* past the last, activations are 0 */
        lines[i] =
            b->matrices[tile] + (size_t)fewer(col + i, PARAM(P_COLS) - 1) * PARAM(P_WEIGHT_STRIDE);
    for (uint row = b->rows[tile], end = row + b->items * LANES; row < end; row += LANES) {
        real weights[STREAMS];
        UNROLL
        for (uint i = 0; i < STREAMS; i++) {
            prefetch(lines[i] + (size_t)row * DENSE_BYTES + ahead);
            weights[i] = load_elements(lines[i], DENSE_TYPE, row, rows);
        }
        for (uint token = 0; token < tokens; token++, sums++) {
            real sum = *sums;
            UNROLL
            for (uint i = 0; i < STREAMS; i++)
                sum = multiply_add(weights[i], splat_real(values[token][i]), sum);
            *sums = sum;
        }
    }
}

/* A tile would use a small part of each cache line, so the sums stay in memory instead, and the
 * weights are read along their lines. */
static void multiply_columns(const qg_cpu_args *args, const pass *p, bundle *b)
{
    size_t count = (size_t)b->items * b->tokens;
    real sums[BUNDLE_TOTALS];
    float values[QG_CPU_ITEM_TOKENS][STREAMS];

    for (uint i = 0; i < ITEM_TILES * p->blocks; i++) {
        uint tile = i / p->blocks;
        uint first = i % p->blocks * BLOCK_COLS;
        memset(sums, 0, count * sizeof *sums);
        for (uint col = first; col < fewer(first + BLOCK_COLS, PARAM(P_COLS)); col += STREAMS) {
            for (uint token = 0; token < b->tokens; token++)
                memcpy(values[token], p->staged + token * p->token_bytes + col * sizeof(float),
                       sizeof values[0]);
            add_columns(args, b, tile, col, values, sums);
        }
        for (size_t at = 0; at < count; at++)
            b->totals[at][tile] += sums[at];
    }
}
