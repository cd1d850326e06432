/* The portable product. A thread multiplies one block of TILES rows by a range of tokens. A
 * work-group's threads lie side by side along the rows (lanes) and along the blocks (slices), and
 * meet after each round of blocks.
 *
 * Each block's sum starts from zero, and a row's blocks are added in order. Nothing else about the
 * launch reaches the result, which is why any geometry gives the same bits.
 *
 * The including file defines fetch_block() and multiply_block(). Where it defines READS_SCRATCH as
 * true, its fetch_activations() takes the place of a copy in shared memory. */
#include "portable/epilogue.h"
#include "portable/rounds.h"

#ifndef READS_SCRATCH
#define READS_SCRATCH false
#define fetch_activations(cx, w, block_index)
#define fetched_squares 0.0f
#endif

/* Adds a round's sums to the totals. */
FN void add_round(context cx, work w, uint totals_at, uint blocks, bool is_first)
{
    ROLLED
    for (uint i = THREAD_ID; i < (SQUARES_WORDS + w.tokens * TILES * w.lanes) / 4u; i += THREADS) {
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

FN void write_outputs(context cx, work w, uint totals_at)
{
    uint row_quads = w.rows / 4u;
    uint row_quad = THREAD_ID & (row_quads - 1u);
    uint row = w.first_row + 4u * row_quad;

    ROLLED
    for (uint token = over_power_of_two(THREAD_ID, row_quads);
         token < w.tokens && row < PARAM(P_ROWS); token += over_power_of_two(THREADS, row_quads)) {
        uint at = totals_at + sum_index(cx, w, token, 4u * row_quad);
        uint ups_at = totals_at + sum_index(cx, w, token, 4u * row_quad + TILES * w.lanes - w.rows);
        finish_outputs(cx, w.first_token + token, row, SHARED128(at / 4u), SHARED128(ups_at / 4u),
                       token_factor(cx, as_real(SHARED32(totals_at + token))));
    }
}

/* Loads return in order, so a round's activations are requested before its weights. Slices past the
 * last block repeat it, which keeps the weights' registers out of any branch. */
FN void run(context cx)
{
    work w = find_work(cx);
    uint totals_at = PARAM(P_PARTIALS_AT) * 4u + PARAM(P_ROUND_BLOCKS) * w.block_words;
    staging in_hand;

    in_hand.first_token = w.first_token;
    in_hand.tokens = w.tokens;
    in_hand.first_block = 0u;
    await_inputs();
    ROLLED
    for (uint done = 0u; done < PARAM(P_BLOCKS); done += PARAM(P_SLICES)) {
        in_hand.blocks = min(PARAM(P_ROUND_BLOCKS), PARAM(P_BLOCKS) - in_hand.first_block);
        uint place = min(done - in_hand.first_block + w.slice, in_hand.blocks - 1u);
        bool starts_round = done == in_hand.first_block;
        bool ends_round = done + PARAM(P_SLICES) >= in_hand.first_block + in_hand.blocks;
        quad loaded[PART_QUADS];
        UNROLL
        for (uint i = 0u; i < PART_QUADS; i++) /* or they would be kept from the last turn */
            loaded[i] = make_quad(0u, 0u, 0u, 0u);
        if (!READS_SCRATCH && starts_round)
            request_round(cx, in_hand, loaded);
        fetch_activations(cx, w, in_hand.first_block + place);
        fetch_block(cx, w, in_hand.first_block + place);
        if (!READS_SCRATCH && starts_round)
            share_round(cx, in_hand, loaded);
        barrier_if(starts_round && (!READS_SCRATCH || done != 0u));
        if (done + PARAM(P_SLICES) >= PARAM(P_BLOCKS))
            release_successor();
        w.staged_at = place * PARAM(P_GROUP_TOKENS) * STAGED_QUADS;
        w.sums_at = PARAM(P_PARTIALS_AT) * 4u + place * w.block_words;
        /* A test that always passes stops the unpacking from moving up among the staging, where
         * registers run out. */
        if (FUSED == 0u || PARAM(P_SLICES) <= THREADS)
            multiply_block(cx, w, in_hand.first_block + place);
        if (w.lane < w.tokens && PARAM(P_GAIN_TYPE) != ELEMENT_NONE)
            SHARED32(w.sums_at + w.lane) =
                as_word(READS_SCRATCH ? fetched_squares
                                      : block_squares(cx, w.staged_at + w.lane * STAGED_QUADS));
        barrier_if(ends_round);
        if (ends_round) {
            add_round(cx, w, totals_at, in_hand.blocks, in_hand.first_block == 0u);
            in_hand.first_block += in_hand.blocks;
        }
    }
    group_barrier();
    write_outputs(cx, w, totals_at);
}
