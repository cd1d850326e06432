/* A round's activations on their way to shared memory: from the scratch area, or from x where the
 * product stages for itself. A thread's first loads start apart from their use. */

#define COPY_DEPTH (PART_QUADS < 6u ? PART_QUADS : 6u) /* loads in flight for each thread */
#define MAY_FUSE (HAS_DOT && HAS_SHUFFLE)

/* A short last group of tokens copies what follows it, and never uses that. */
FN void request_staged(context cx, staging in_hand, uint first, OUT quad loaded[PART_QUADS])
{
    uint block_quads = PARAM(P_GROUP_TOKENS) * STAGED_QUADS;
    uint gap = PARAM(P_TOKENS) * STAGED_QUADS - block_quads;
    uint source = (in_hand.first_block * PARAM(P_TOKENS) + in_hand.first_token) * STAGED_QUADS;
    uint last = PARAM(P_BLOCKS) * PARAM(P_TOKENS) * STAGED_QUADS - 1u;

    UNROLL
    for (uint i = 0u; i < COPY_DEPTH; i++) {
        uint index = min(first + i * THREADS, in_hand.blocks * block_quads - 1u);
        loaded[i] =
            LOAD128(SLOT_STAGED,
                    min(source + index + small_quotient(index, block_quads) * gap, last) * 16u);
    }
}

FN void request_round(context cx, staging in_hand, OUT quad loaded[PART_QUADS])
{
#if MAY_FUSE
    if (FUSED != 0u)
        request_item(cx, in_hand, THREAD_ID, loaded);
#endif
    if (FUSED == 0u)
        request_staged(cx, in_hand, THREAD_ID, loaded);
}

FN void share_round(context cx, staging in_hand, OUT quad loaded[PART_QUADS])
{
    uint count = in_hand.blocks * PARAM(P_GROUP_TOKENS) * STAGED_QUADS;

#if MAY_FUSE
    if (FUSED != 0u)
        stage_to_shared(cx, in_hand, THREADS, loaded, 0u);
#endif
    ROLLED
    for (uint first = THREAD_ID; FUSED == 0u && first < count; first += COPY_DEPTH * THREADS) {
        if (first >= THREADS)
            request_staged(cx, in_hand, first, loaded);
        UNROLL
        for (uint i = 0u; i < COPY_DEPTH; i++) {
            if (first + i * THREADS < count)
                SHARED128(first + i * THREADS) = loaded[i];
        }
    }
}
