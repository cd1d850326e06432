/* A thread's share of the portable product. */

/* A block's sums in shared memory are each token's sum of x squared, then [token][tile][lane].
 * These bits of a token swap quads of lanes, where that spreads a kernel's writes over the banks.
 */
#ifndef SUMS_SWIZZLE
#define SUMS_SWIZZLE 0u
#endif
#define SQUARES_WORDS (DIVIDE_UP(PARAM(P_GROUP_TOKENS), 4u) * 4u)

STRUCT(work)
{
    uint lanes;
    uint lane;
    uint slice;
    uint rows;      /* of y, that the work-group makes */
    uint first_row; /* of the work-group */
    uint first_token;
    uint tokens;
    uint block_words; /* of one block's sums */
    uint staged_at; /* in shared memory: the quad where the activations of the block in hand start,
                     */
    uint sums_at;   /* and the word where its sums do */
};

FN work find_work(context cx)
{
    uint pitch = PARAM(P_GROUP_TOKENS);
    uint row_group = GROUP_ID;
    work w;

    w.first_token = 0u;
    if (PARAM(P_TOKENS) > pitch) {
        uint token_groups = small_quotient(PARAM(P_TOKENS) + pitch - 1u, pitch);
        row_group = GROUP_ID / token_groups;
        w.first_token = (GROUP_ID - row_group * token_groups) * pitch;
    }
    w.lanes = over_power_of_two(THREADS, PARAM(P_SLICES));
    w.lane = THREAD_ID & (w.lanes - 1u);
    w.slice = THREAD_ID * PARAM(P_SLICES) / THREADS;
    w.rows = w.lanes * TILES / (has_flag(cx, FLAG_GATED) ? 2u : 1u);
    w.first_row = row_group * w.rows;
    w.tokens = min(pitch, PARAM(P_TOKENS) - w.first_token);
    w.block_words = SQUARES_WORDS + pitch * TILES * w.lanes;
    w.staged_at = 0u;
    w.sums_at = 0u;
    return w;
}

/* Whether a thread's tile is in the second half of the work-group's. That half reads SLOT_SECOND
 * and, in a gated product, the same rows as the first. */
FN bool is_second(context cx, work w, uint tile)
{
    return TILES == 2u ? tile == 1u : has_flag(cx, FLAG_GATED) && w.lane >= w.rows;
}

/* Threads past the last row repeat it. */
FN uint tile_row(context cx, work w, uint tile)
{
    return min(w.first_row + ((tile * w.lanes + w.lane) & (w.rows - 1u)), PARAM(P_ROWS) - 1u);
}

FN uint sum_index(context cx, work w, uint token, uint column)
{
    return SQUARES_WORDS + token * TILES * w.lanes + (column ^ (token & SUMS_SWIZZLE) * 4u);
}

FN void store_sum(context cx, work w, uint token, uint tile, real sum)
{
    SHARED32(w.sums_at + sum_index(cx, w, token, tile * w.lanes + w.lane)) = as_word(sum);
}
