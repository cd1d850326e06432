/* Stages every token's activations in the queue's scratch area, one part to a thread. */

/* Memory would idle from the end of the kernel before this one to the start of the product. */
FN void prefetch_weights(context cx)
{
#ifdef PREFETCH
    for (uint i = THREAD_ID; i < PARAM(P_GROUP_TILES); i += THREADS) {
        uint tile_row = GROUP_ID * PARAM(P_GROUP_TILES) + i;
        if (tile_row < PARAM(P_ROWS))
            PREFETCH(SLOT_WEIGHTS, to_address(tile_row) * PARAM(P_WEIGHT_STRIDE),
                     PARAM(P_PREFETCH_BYTES));
        if (tile_row < PARAM(P_ROWS) && PARAM(P_SLICES) == 2u)
            PREFETCH(SLOT_SECOND, to_address(tile_row) * PARAM(P_WEIGHT_STRIDE),
                     PARAM(P_PREFETCH_BYTES));
    }
#endif
}

FN void run(context cx)
{
    uint item = GROUP_ID * THREADS + THREAD_ID;
    uint token =
        small_quotient(item / BLOCK_PARTS, PARAM(P_BLOCKS)); /* the scratch area bounds it */
    uint index = item / BLOCK_PARTS - token * PARAM(P_BLOCKS);

    release_successor(); /* the product may as well start on its weights */
    prefetch_gain(cx);
    prefetch_weights(cx);
    await_inputs();
    if (token < PARAM(P_TOKENS)) {
        uint first = index * BLOCK_COLS + item % BLOCK_PARTS * PART_COLS;
        quad loaded[PART_QUADS];
        real values[PART_COLS];
        request_part(cx, token, first, loaded);
        real squares = take_part(cx, token, first, loaded, values);
        stage_part(cx, token, first, values, squares, TO_SCRATCH,
                   (index * PARAM(P_TOKENS) + token) * STAGED_QUADS);
    }
}
