/* The portable product. A thread multiplies one block of TILES rows by a range of tokens. A
 * work-group's threads lie side by side along the rows (lanes) and along the blocks (slices).
 *
 * Each block's sum starts from zero, and a row's blocks are added in order. Nothing else about the
 * launch reaches the result, which is why any geometry gives the same bits.
 *
 * The including file defines fetch_block() and multiply_block(). */
#include "portable/epilogue.h"

#define COPY_DEPTH 6u /* loads in flight for each thread */

FN void copy_staged(context cx, work w, uint block_index)
{
    uint source = (block_index * PARAM(P_TOKENS) + w.first_token) * STAGED_QUADS;
    uint count = w.tokens * STAGED_QUADS;

    ROLLED
    for (uint first = w.lane; first < count; first += COPY_DEPTH * w.lanes) {
        quad loaded[COPY_DEPTH];
        UNROLL
        for (uint i = 0u; i < COPY_DEPTH; i++)
            loaded[i] = LOAD128(SLOT_STAGED, (source + min(first + i * w.lanes, count - 1u)) * 16u);
        UNROLL
        for (uint i = 0u; i < COPY_DEPTH; i++) {
            if (first + i * w.lanes < count)
                SHARED128(w.staged_at + first + i * w.lanes) = loaded[i];
        }
    }
}

/* Adds a round's sums, [slice][token][tile][lane], to the totals that follow the last slice. */
FN void add_slices(context cx, work w, uint slices, bool is_first)
{
    uint slice_quads = w.slice_words / 4u;
    uint at = PARAM(P_PARTIALS_AT);
    uint totals_at = at + PARAM(P_SLICES) * slice_quads;

    ROLLED
    for (uint i = THREAD_ID; i < w.tokens * TILES * w.lanes / 4u; i += THREADS) {
        quad total = is_first ? make_quad(0u, 0u, 0u, 0u) : SHARED128(totals_at + i);
        ROLLED
        for (uint slice = 0u; slice < slices; slice++)
            total = add_quads(total, SHARED128(at + slice * slice_quads + i));
        SHARED128(totals_at + i) = total;
    }
}

FN void write_outputs(context cx, work w, uint totals_at, uint factors_at)
{
    uint token_quads = TILES * w.lanes / 4u;
    uint row_quads = w.rows / 4u;
    uint row = w.first_row + THREAD_ID % row_quads * 4u;

    ROLLED
    for (uint token = THREAD_ID / row_quads; token < w.tokens && row < PARAM(P_ROWS);
         token += THREADS / row_quads) {
        uint at = totals_at / 4u + token * token_quads + THREAD_ID % row_quads;
        finish_outputs(cx, w.first_token + token, row, SHARED128(at),
                       SHARED128(at + token_quads - row_quads),
                       as_real(SHARED32(factors_at + token)));
    }
}

FN void run(context cx)
{
    work w = find_work(cx);
    uint blocks = PARAM(P_BLOCKS);
    uint pitch = PARAM(P_GROUP_TOKENS);
    uint totals_at = PARAM(P_PARTIALS_AT) * 4u + PARAM(P_SLICES) * w.slice_words;
    uint factors_at = totals_at + w.slice_words;
    uint squares_token = THREADS - 1u - THREAD_ID; /* the first threads have the most to add */
    EXACT real squares = 0.0f;

    ROLLED
    for (uint first = 0u; first < blocks; first += PARAM(P_SLICES)) {
        uint slices = min(PARAM(P_SLICES), blocks - first);

        if (w.slice < slices)
            fetch_block(cx, w, first + w.slice);
        await_inputs();
        if (first + slices == blocks)
            release_successor();
        if (FUSED != 0u)
            stage_to_shared(cx, THREADS, w.first_token, w.tokens, pitch, first, slices, 0u);
        else if (w.slice < slices)
            copy_staged(cx, w, first + w.slice);
        group_barrier();

        if (w.slice < slices)
            multiply_block(cx, w, first + w.slice);
        if (squares_token < w.tokens && PARAM(P_GAIN_TYPE) != ELEMENT_NONE) {
            ROLLED
            for (uint slice = 0u; slice < slices; slice++)
                squares += block_squares(cx, (slice * pitch + squares_token) * STAGED_QUADS);
        }
        group_barrier();
        add_slices(cx, w, slices, first == 0u);
    }
    if (squares_token < w.tokens)
        SHARED32(factors_at + squares_token) = as_word(token_factor(cx, squares));
    group_barrier();
    write_outputs(cx, w, totals_at, factors_at);
}
