/* A thread's share of the portable product. */

#define LANES (THREADS / SLICES)

/* That a block has room for in shared memory. */
#define STAGED_TOKENS (FUSED != 0u ? PARAM(P_GROUP_TOKENS) : TOKENS)

/* A block's sums in shared memory are each token's sum of x squared, then the product's. */
#define SQUARES_QUADS DIVIDE_UP(TOKENS, 4u)
#define SUMS_QUADS (SQUARES_QUADS + TOKENS * TILES * LANES / 4u)

STRUCT(work)
{
    uint lane;
    uint slice;
    uint rows;      /* of y, that the work-group makes */
    uint first_row; /* of the work-group */
    uint first_token;
    uint tokens;
    uint staged_at;      /* quads of shared memory where the block in hand has its activations, */
    uint sums_at;        /* and its sums */
    bool adds_to_totals; /* which lie there */
};

FN work find_work(context cx)
{
    uint pitch = PARAM(P_GROUP_TOKENS);
    uint row_group = GROUP_ID;
    work w;

    w.first_token = 0u;
    if (PARAM(P_TOKENS) > pitch) {
        uint token_groups = PARAM(P_TOKEN_GROUPS);
        row_group =
            GROUP_ID < 1u << 19u ? small_quotient(GROUP_ID, token_groups) : GROUP_ID / token_groups;
        w.first_token = (GROUP_ID - row_group * token_groups) * pitch;
    }
    w.lane = THREAD_ID % LANES;
    w.slice = THREAD_ID / LANES;
    w.rows = LANES * TILES / (has_flag(cx, FLAG_GATED) ? 2u : 1u);
    w.first_row = row_group * w.rows;
    w.tokens = min(pitch, PARAM(P_TOKENS) - w.first_token);
    w.staged_at = 0u;
    w.sums_at = 0u;
    w.adds_to_totals = false;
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
    return min(w.first_row + ((tile * LANES + w.lane) & (w.rows - 1u)), PARAM(P_ROWS) - 1u);
}

/* Slices past the last block repeat it, which keeps their loads out of any branch. */
FN uint own_block(context cx, work w, uint done)
{
    return min(done + w.slice, PARAM(P_BLOCKS) - 1u);
}

/* The same among the blocks of a round. */
FN uint own_place(context cx, work w, uint done)
{
    return min(done + w.slice, PARAM(P_ROUND_BLOCKS) - 1u);
}

FN void keep_sum(context cx, work w, uint index, uint part, real sum)
{
    EXACT real total = sum;

    if (w.adds_to_totals)
        total += as_real(SHARED_WORD(w.sums_at + index, part));
    SHARED_WORD(w.sums_at + index, part) = as_word(total);
}

/* Sums lie as [token][tile][lane], unless a kernel has its own order. */
#ifndef HAS_OWN_SUMS
FN void store_sum(context cx, work w, uint token, uint tile, real sum)
{
    keep_sum(cx, w, SQUARES_QUADS + (token * TILES + tile) * (LANES / 4u) + w.lane / 4u,
             w.lane % 4u, sum);
}

FN quad four_totals(context cx, uint token, uint column)
{
    return SHARED128(PARAM(P_PARTIALS_AT) + SQUARES_QUADS + (token * TILES * LANES + column) / 4u);
}
#endif
