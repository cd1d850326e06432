/* A round's activations on their way from the scratch area to shared memory. Each slice copies
 * those of its own blocks, and its first loads start apart from their use. */

#define ROUND_QUADS (TOKENS * STAGED_QUADS) /* for one block */
#define BLOCK_COPIES DIVIDE_UP(ROUND_QUADS, LANES)
#define ROUND_COPIES (ROUND_DEPTH * BLOCK_COPIES)
#ifndef HELD_COPIES
#define HELD_COPIES 6u
#endif

FN uint copied_quad(work w, uint copy)
{
    return min(w.lane + copy % BLOCK_COPIES * LANES, ROUND_QUADS - 1u);
}

/* A short group of tokens copies what follows it, and never uses that. */
FN void request_round(context cx, work w, uint first_block, uint first,
                      OUT quad loaded[HELD_COPIES])
{
    uint last = PARAM(P_BLOCKS) * PARAM(P_TOKENS) * STAGED_QUADS - 1u;

    UNROLL
    for (uint i = 0u; i < HELD_COPIES; i++) {
        uint copy = min(first + i, ROUND_COPIES - 1u);
        uint block_index = own_block(cx, w, first_block + copy / BLOCK_COPIES * SLICES);
        uint source = (block_index * PARAM(P_TOKENS) + w.first_token) * STAGED_QUADS;
        if (i < ROUND_COPIES)
            loaded[i] = LOAD_STAGED(SLOT_STAGED, min(source + copied_quad(w, copy), last) * 16u);
    }
}

FN void share_copies(context cx, work w, uint first, quad loaded[HELD_COPIES])
{
    UNROLL
    for (uint i = 0u; i < HELD_COPIES; i++) {
        uint copy = first + i;
        if (copy < ROUND_COPIES)
            SHARED128(own_place(cx, w, copy / BLOCK_COPIES * SLICES) * ROUND_QUADS +
                      copied_quad(w, copy)) = loaded[i];
    }
}

FN void share_round(context cx, work w, uint first_block, quad loaded[HELD_COPIES])
{
    share_copies(cx, w, 0u, loaded);
    ROLLED
    for (uint first = HELD_COPIES; first < ROUND_COPIES; first += HELD_COPIES) {
        quad later[HELD_COPIES];
        request_round(cx, w, first_block, first, later);
        share_copies(cx, w, first, later);
    }
}
