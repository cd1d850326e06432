/* The portable product. A thread multiplies one block of TILES rows by a range of tokens. A
 * work-group's threads lie side by side along the rows (lanes) and along the blocks (slices), and
 * meet after each round of blocks.
 *
 * Each block's sum starts from zero, and a row's blocks are added in order. Nothing else about the
 * launch reaches the result, which is why any geometry gives the same bits.
 *
 * The including file defines fetch_block() and multiply_block(). */
#include "portable/epilogue.h"

#define COPY_DEPTH 4u /* loads in flight for each thread */

/* A short last group of tokens copies what follows it, and never uses that. */
FN void copy_staged(context cx, work w, uint first_block, uint blocks)
{
    uint block_quads = PARAM(P_GROUP_TOKENS) * STAGED_QUADS;
    uint gap = PARAM(P_TOKENS) * STAGED_QUADS - block_quads;
    uint source = (first_block * PARAM(P_TOKENS) + w.first_token) * STAGED_QUADS;
    uint last = PARAM(P_BLOCKS) * PARAM(P_TOKENS) * STAGED_QUADS - 1u;
    uint count = blocks * block_quads;

    ROLLED
    for (uint first = THREAD_ID; first < count; first += COPY_DEPTH * THREADS) {
        quad loaded[COPY_DEPTH];
        UNROLL
        for (uint i = 0u; i < COPY_DEPTH; i++) {
            uint index = min(first + i * THREADS, count - 1u);
            loaded[i] =
                LOAD128(SLOT_STAGED,
                        min(source + index + small_quotient(index, block_quads) * gap, last) * 16u);
        }
        UNROLL
        for (uint i = 0u; i < COPY_DEPTH; i++) {
            if (first + i * THREADS < count)
                SHARED128(first + i * THREADS) = loaded[i];
        }
    }
}

/* Adds a round's sums, [block][token][tile][lane], to the totals. */
FN void add_round(context cx, work w, uint totals_at, uint blocks, bool is_first)
{
    ROLLED
    for (uint i = THREAD_ID; i < w.tokens * TILES * w.lanes / 4u; i += THREADS) {
        quad total = is_first ? make_quad(0u, 0u, 0u, 0u) : SHARED128(totals_at / 4u + i);
        uint at = PARAM(P_PARTIALS_AT) + i;
        uint step = w.block_words / 4u;
        uint done = 0u;
        ROLLED
        for (; done + 4u <= blocks; done += 4u) {
            UNROLL
            for (uint k = 0u; k < 4u; k++)
                total = add_quads(total, SHARED128(at + (done + k) * step));
        }
        ROLLED
        for (; done < blocks; done++)
            total = add_quads(total, SHARED128(at + done * step));
        SHARED128(totals_at / 4u + i) = total;
    }
}

FN void write_outputs(context cx, work w, uint totals_at, uint factors_at)
{
    uint token_quads = TILES * w.lanes / 4u;
    uint row_quads = w.rows / 4u;
    uint row_quad = THREAD_ID & (row_quads - 1u);
    uint row = w.first_row + 4u * row_quad;

    ROLLED
    for (uint token = over_power_of_two(THREAD_ID, row_quads);
         token < w.tokens && row < PARAM(P_ROWS); token += over_power_of_two(THREADS, row_quads)) {
        uint at = totals_at / 4u + token * token_quads + row_quad;
        finish_outputs(cx, w.first_token + token, row, SHARED128(at),
                       SHARED128(at + token_quads - row_quads),
                       as_real(SHARED32(factors_at + token)));
    }
}

/* Loads return in order, so x would wait behind any weights that were requested before it. */
FN void stage_own(context cx, work w, uint first, uint blocks)
{
#if HAS_DOT && HAS_SHUFFLE && !defined(NEVER_FUSED)
    await_inputs();
    stage_to_shared(cx, THREADS, w.first_token, w.tokens, PARAM(P_GROUP_TOKENS), first, blocks, 0u);
#endif
}

/* Slices past the last block repeat it, which keeps the weights' registers out of any branch. */
FN void run(context cx)
{
    work w = find_work(cx);
    uint pitch = PARAM(P_GROUP_TOKENS);
    uint totals_at = PARAM(P_PARTIALS_AT) * 4u + PARAM(P_ROUND_BLOCKS) * w.block_words;
    uint factors_at = totals_at + w.block_words;
    uint squares_token = THREADS - 1u - THREAD_ID; /* the first threads have the most to add */
    uint first = 0u;                               /* of the round */
    EXACT real squares = 0.0f;

    ROLLED
    for (uint done = 0u; done < PARAM(P_BLOCKS); done += PARAM(P_SLICES)) {
        uint blocks = min(PARAM(P_ROUND_BLOCKS), PARAM(P_BLOCKS) - first);
        uint place = min(done - first + w.slice, blocks - 1u);
        if (FUSED != 0u && done == first)
            stage_own(cx, w, first, blocks);
        fetch_block(cx, w, first + place);
        if (FUSED == 0u && done == 0u)
            await_inputs();
        if (done + PARAM(P_SLICES) >= PARAM(P_BLOCKS))
            release_successor();
        if (FUSED == 0u && done == first)
            copy_staged(cx, w, first, blocks);
        barrier_if(done == first);
        w.staged_at = place * pitch * STAGED_QUADS;
        w.sums_at = PARAM(P_PARTIALS_AT) * 4u + place * w.block_words;
        multiply_block(cx, w, first + place);
        bool ends_round = done + PARAM(P_SLICES) >= first + blocks;
        if (ends_round && squares_token < w.tokens && PARAM(P_GAIN_TYPE) != ELEMENT_NONE) {
            for (uint i = 0u; i < blocks; i++)
                squares += block_squares(cx, (i * pitch + squares_token) * STAGED_QUADS);
        }
        barrier_if(ends_round);
        if (ends_round) {
            add_round(cx, w, totals_at, blocks, first == 0u);
            first += blocks;
        }
    }
    if (squares_token < w.tokens)
        SHARED32(factors_at + squares_token) = as_word(token_factor(cx, squares));
    group_barrier();
    write_outputs(cx, w, totals_at, factors_at);
}
