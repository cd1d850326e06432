/* The portable product. A thread multiplies one block of TILES rows by a range of tokens. A
 * work-group's threads lie side by side along the rows (lanes) and along the blocks (slices), and
 * meet after each round of blocks.
 *
 * Each block's sum starts from zero, and a row's blocks are added in order. Nothing else about the
 * launch reaches the result, which is why any geometry gives the same bits.
 *
 * The including file defines fetch_block(), take_block() and multiply_block(). */
#include "portable/epilogue.h"
#include "portable/rounds.h"

#define ADD_DEPTH 3u /* reads in flight */

/* Adds a round's other sums to those of its first block, which then hold the totals. */
FN void add_round(context cx, uint blocks)
{
    ROLLED
    for (uint i = THREAD_ID; blocks > 1u && i < SUMS_QUADS; i += THREADS) {
        uint at = PARAM(P_PARTIALS_AT) + i;
        quad total = SHARED128(at);
        ROLLED
        for (uint done = 1u; done < blocks; done += ADD_DEPTH) {
            quad sums[ADD_DEPTH];
            UNROLL
            for (uint k = 0u; k < ADD_DEPTH; k++)
                sums[k] = SHARED128(at + min(done + k, blocks - 1u) * SUMS_QUADS);
            UNROLL
            for (uint k = 0u; k < ADD_DEPTH; k++)
                total = done + k < blocks ? add_quads(total, sums[k]) : total;
        }
        SHARED128(at) = total;
    }
}

FN void write_outputs(context cx, work w)
{
    uint row_quads = w.rows / 4u;
    uint column = 4u * (THREAD_ID & (row_quads - 1u));

    ROLLED
    for (uint token = over_power_of_two(THREAD_ID, row_quads);
         token < w.tokens && w.first_row + column < PARAM(P_ROWS);
         token += over_power_of_two(THREADS, row_quads))
        finish_outputs(cx, w.first_token + token, w.first_row + column,
                       four_totals(cx, token, column),
                       four_totals(cx, token, column + TILES * LANES - w.rows),
                       token_factor(cx, as_real(SHARED32(4u * PARAM(P_PARTIALS_AT) + token))));
}

/* Loads return in order, so activations are requested before weights, here and in a round. In a
 * loop, NVIDIA's Vulkan driver would make the first item wait for the weights too. */
FN void fetch_and_stage(context cx, work w)
{
#if HAS_DOT && HAS_SHUFFLE
    quad loaded[PART_QUADS];
    staging all;

    all.first_token = w.first_token;
    all.tokens = w.tokens;
    request_item(cx, all, THREAD_ID, loaded);
    fetch_block(cx, w, own_block(cx, w, 0u));
    stage_item(cx, all, THREAD_ID, loaded, 0u);
    if (FUSED == FUSED_IN_PASSES)
        stage_items(cx, all, THREAD_ID + THREADS, THREADS, 0u);
#endif
}

FN void fetch_turn(context cx, work w, uint done, bool starts_round, OUT quad loaded[HELD_COPIES])
{
    UNROLL
    for (uint i = 0u; i < HELD_COPIES; i++) /* or they would be kept from the last turn */
        loaded[i] = make_quad(0u, 0u, 0u, 0u);
    if (starts_round)
        request_round(cx, w, done, 0u, loaded);
    fetch_block(cx, w, own_block(cx, w, done));
}

/* A turn multiplies a block in each slice. The next turn's loads follow it, or with AHEAD come
 * before it, which takes more registers and suits a unit with few threads. */
FN void run(context cx)
{
    work w = find_work(cx);
    quad loaded[HELD_COPIES];
    uint first_block = 0u; /* of the round */

    await_inputs();
    if (FUSED != 0u)
        fetch_and_stage(cx, w);
    else
        fetch_turn(cx, w, 0u, true, loaded);
    ROLLED
    for (uint done = 0u;;) {
        uint block_index = own_block(cx, w, done);
        uint place = own_place(cx, w, ROUND_DEPTH == 1u ? 0u : done - first_block);
        bool starts_round = ROUND_DEPTH == 1u || done == first_block;
        bool ends_round = ROUND_DEPTH == 1u || done + SLICES == first_block + PARAM(P_ROUND_BLOCKS);

        if (starts_round)
            share_round(cx, w, done, loaded);
        w.staged_at = (FUSED != 0u ? block_index : place) * STAGED_TOKENS * STAGED_QUADS;
        w.sums_at = PARAM(P_PARTIALS_AT) + place * SUMS_QUADS;
        w.adds_to_totals = place == 0u && done != 0u;
        done += SLICES;
        if (done >= PARAM(P_BLOCKS))
            release_successor();
        take_block(cx);
        if (AHEAD != 0u)
            fetch_turn(cx, w, done, ends_round, loaded);
        barrier_if(starts_round);
        multiply_block(cx, w, block_index);
        if (w.lane < w.tokens && PARAM(P_GAIN_TYPE) != ELEMENT_NONE)
            keep_sum(cx, w, w.lane / 4u, w.lane % 4u,
                     block_squares(cx, w.staged_at + w.lane * STAGED_QUADS));
        if (done >= PARAM(P_BLOCKS))
            break;
        if (AHEAD == 0u)
            fetch_turn(cx, w, done, ends_round, loaded);
        barrier_if(ends_round);
        if (ends_round) {
            add_round(cx, ROUND_DEPTH == 0u ? PARAM(P_ROUND_BLOCKS) : ROUND_DEPTH * SLICES);
            first_block = done;
        }
    }
    group_barrier();
    add_round(cx, PARAM(P_BLOCKS) - first_block);
    group_barrier();
    write_outputs(cx, w);
}
