/* The two warps that feed the tensor-core product. A stage holds [tile][slice] weights, then
 * [slice][token] activations. Having time to spare, the second warp also sums x squared. */

/* A thread block's part of the product. If that is gated, its tiles alternate between the two
 * matrices. */
struct share {
    uint gated; /* 0 or 1 */
    uint first_row;
    uint tiles;
    uint first_token;
    uint tokens;
};

FN uint stage_at(context cx, turn at)
{
    return TENSOR_BARRIER_QUADS + at.stage * PARAM(P_STAGE_QUADS);
}

/* The activations of the round that starts at block `first`. */
FN uint round_staged_at(context cx, turn at, uint first)
{
    uint block_quads = PARAM(P_GROUP_TOKENS) * STAGED_QUADS;
    if (FUSED)
        return PARAM(P_FUSED_AT) + first * block_quads;
    return stage_at(cx, at) + PARAM(P_STAGE_QUADS) - PARAM(P_SLICES) * block_quads;
}

FN uint round_slices(context cx, uint first)
{
    return min(PARAM(P_SLICES), PARAM(P_BLOCKS) - first);
}

/* The first block of the round after the one at `first`; past the last block after the last round.
 */
FN uint next_round(context cx, uint first)
{
    uint next = first + PARAM(P_SLICES) * PARAM(P_FOLDS);
    if (next < PARAM(P_BLOCKS) || PARAM(P_FOLDS) == 1u)
        return next;
    return first % PARAM(P_FOLDS) + 1u < PARAM(P_FOLDS) ? first % PARAM(P_FOLDS) + 1u : next;
}

FN const char *tile_matrix(context cx, const share &s, uint tile)
{
    return tile & s.gated ? BYTES_AT(SLOT_SECOND, 0u) : BYTES_AT(SLOT_WEIGHTS, 0u);
}

FN uint tile_first_row(const share &s, uint tile)
{
    return s.first_row + (tile >> s.gated) * GPU_TILE_ROWS;
}

#if LAYOUT == LAYOUT_PACKED
FN void request_weights(context cx, const share &s, turn at, uint first)
{
    copy_ranges(at, WEIGHTS_IN, s.tiles, stage_at(cx, at) + LANE * PARAM(P_SLICES) * TILE_QUADS,
                tile_matrix(cx, s, LANE) + tile_at(cx, tile_first_row(s, LANE), first),
                round_slices(cx, first) * TILE_QUADS, s.tokens == PARAM(P_TOKENS));
}
#else
/* The caller's matrix is lines of 16-bit elements: rows or columns. Beyond it, zeros arrive. */
FN void gather_tile(context cx, const char *matrix, uint first_row, uint first_col, quad *tile)
{
    bool by_rows = LAYOUT == LAYOUT_ROWS;
    uint lines = PARAM(by_rows ? P_ROWS : P_COLS);
    uint length = PARAM(by_rows ? P_COLS : P_ROWS);
    uint element = by_rows ? first_col + 8u * LANE : first_row + 8u * (LANE % 2u);
    uint bytes = 2u * min(length - min(element, length), 8u);
    const char *source = matrix + (bytes ? 2u * to_address(element) : 0u);

    UNROLL
    for (uint step = 0u; step < 16u; step++) {
        uint index = by_rows ? step : 16u * step + LANE / 2u;
        uint line = (by_rows ? first_row : first_col) + index;
        copy_quad(
            tile + (by_rows ? row_major_quad(index, LANE) : column_major_quad(index) + LANE % 2u),
            source + to_address(min(line, lines - 1u)) * PARAM(P_WEIGHT_STRIDE),
            line < lines ? bytes : 0u);
    }
}

FN void request_weights(context cx, const share &s, turn at, uint first)
{
    ROLLED
    for (uint slice = 0u; slice < round_slices(cx, first); slice++) {
        ROLLED
        for (uint tile = 0u; tile < s.tiles; tile++)
            gather_tile(
                cx, tile_matrix(cx, s, tile), tile_first_row(s, tile), (first + slice) * BLOCK_COLS,
                shared_memory + stage_at(cx, at) + (tile * PARAM(P_SLICES) + slice) * TILE_QUADS);
    }
}
#endif

FN void request_activations(context cx, const share &s, turn at, uint first)
{
    uint slices = round_slices(cx, first);
    bool is_one_range = PARAM(P_GROUP_TOKENS) == PARAM(P_TOKENS);

    copy_ranges(at, ACTIVATIONS_IN, is_one_range ? 1u : slices,
                round_staged_at(cx, at, first) + LANE * PARAM(P_GROUP_TOKENS) * STAGED_QUADS,
                BYTES_AT(SLOT_STAGED,
                         ((first + LANE) * PARAM(P_TOKENS) + s.first_token) * (STAGED_QUADS * 16u)),
                (is_one_range ? slices : 1u) * s.tokens * STAGED_QUADS, false);
    finish_filling(at, ACTIVATIONS_IN);
}

/* This starts while the kernel before is still running. Only enough is requested at a time to keep
 * memory busy: that kernel's last writes and this one's activations would queue behind any more. */
FN void load_weights(context cx, const share &s)
{
    turn at = {0u, 1u}; /* a new barrier reads as if the phase before its first were complete */
    turn oldest = {};

    if (LAYOUT != LAYOUT_PACKED) /* that kernel may be writing the caller's weights */
        await_inputs();
    ROLLED
    for (uint first = 0u, round = 0u; first < PARAM(P_BLOCKS);
         first = next_round(cx, first), round++) {
        if (round >= PARAM(P_WINDOW)) {
            await(oldest, WEIGHTS_IN);
            oldest.advance(PARAM(P_STAGES));
        }
        await(at, DRAINED);
        request_weights(cx, s, at, first);
        finish_filling(at, WEIGHTS_IN);
        at.advance(PARAM(P_STAGES));
    }
}

FN real *norm_factors(context cx)
{
    return (real *)(shared_memory + PARAM(P_PARTIALS_AT));
}

/* Folded rounds bring the blocks out of order, so their squares come from the scratch area. */
FN real sum_stored_squares(context cx, uint token)
{
    real squares = 0.0f;
#pragma unroll 8
    for (uint index = 0u; index < PARAM(P_BLOCKS); index++)
        squares += stored_squares(cx, index, token);
    return squares;
}

FN void load_activations(context cx, const share &s)
{
    bool has_norm = PARAM(P_GAIN_TYPE) != ELEMENT_NONE;
    real squares = 0.0f; /* of token LANE */
    uint ahead = 0u;
    turn at = {};

    ROLLED
    for (uint stage = 0u; stage < PARAM(P_STAGES) && !FUSED; stage++, ahead = next_round(cx, ahead))
        request_activations(cx, s, turn{stage}, ahead);
    ROLLED
    for (uint first = 0u; first < PARAM(P_BLOCKS); first = next_round(cx, first)) {
        if (has_norm && PARAM(P_FOLDS) == 1u) {
            if (!FUSED)
                await(at, ACTIVATIONS_IN);
#pragma unroll 2
            for (uint slice = 0u; slice < round_slices(cx, first) && LANE < s.tokens; slice++)
                squares +=
                    block_squares(cx, round_staged_at(cx, at, first) +
                                          (slice * PARAM(P_GROUP_TOKENS) + LANE) * STAGED_QUADS);
        }
        if (!FUSED && ahead < PARAM(P_BLOCKS)) {
            await(at, DRAINED);
            request_activations(cx, s, at, ahead);
            ahead = next_round(cx, ahead);
        }
        at.advance(PARAM(P_STAGES));
    }
    if (!FUSED && has_norm && PARAM(P_FOLDS) > 1u && LANE < s.tokens)
        squares = sum_stored_squares(cx, s.first_token + LANE);
    if (LANE < s.tokens)
        norm_factors(cx)[LANE] = token_factor(cx, squares);
}
