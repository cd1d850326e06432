/* Stages every token's activations in the queue's scratch area, one part to a thread. */

FN void run(context cx)
{
    uint item = GROUP_ID * THREADS + THREAD_ID;
    uint token = item / BLOCK_PARTS / PARAM(P_BLOCKS);
    uint index = item / BLOCK_PARTS % PARAM(P_BLOCKS);

    release_successor(); /* the product may as well start on its weights */
    await_inputs();
    if (token < PARAM(P_TOKENS))
        stage_part(cx, token, index, item % BLOCK_PARTS, false,
                   (index * PARAM(P_TOKENS) + token) * STAGED_WORDS);
}
