/* Kernel: penalises a section of a token's logits, and leaves them and their largest in the scratch
 * area. Ids past the vocabulary rank as NaN does. */
#include "layer_launch.h"
#include "math/rank.h"
#include "portable/elements.h"

#define LARGEST_AT SECTION_IDS /* in shared memory, after a mark for each id */

FN void run(context cx)
{
    uint token = GROUP_ID / PARAM(P_BLOCKS);
    uint section = GROUP_ID % PARAM(P_BLOCKS);
    uint first = section * SECTION_IDS;
    uint ranks_at = token * SAMPLE_TOKEN_BYTES(PARAM(P_BLOCKS));
    real penalty = as_real(PARAM(S_PENALTY));
    word largest = 0u;

    for (uint i = THREAD_ID; i <= LARGEST_AT; i += THREADS)
        SHARED32(i) = 0u;
    await_inputs();
    release_successor();
    group_barrier();
    for (uint i = THREAD_ID; i < PARAM(S_WINDOW); i += THREADS) {
        word place =
            LOAD32(SLOT_HISTORY, to_address(token) * PARAM(S_HISTORY_STRIDE) + 4u * i) - first;
        if (place < SECTION_IDS)
            SHARED_RAISE(place, 1u);
    }
    group_barrier();
    for (uint four = 4u * THREAD_ID; four < SECTION_IDS; four += 4u * THREADS) {
        real logits[4];
        word ranks[4];
        UNROLL
        for (uint i = 0u; i < 4u; i++)
            logits[i] = LOAD_ELEMENT(SLOT_X, to_address(token) * PARAM(P_X_STRIDE),
                                     min(first + four + i, PARAM(P_COLS) - 1u), PARAM(P_X_TYPE));
        UNROLL
        for (uint i = 0u; i < 4u; i++) {
            if (SHARED32(four + i) != 0u)
                logits[i] = penalised(logits[i], penalty);
            ranks[i] = first + four + i < PARAM(P_COLS) ? logit_rank(logits[i]) : 0u;
            largest = max(largest, ranks[i]);
        }
        STORE128(SLOT_STAGED, ranks_at + 4u * (first + four),
                 make_quad(ranks[0], ranks[1], ranks[2], ranks[3]));
    }
    SHARED_RAISE(LARGEST_AT, largest);
    group_barrier();
    if (THREAD_ID == 0u)
        STORE32(SLOT_STAGED, ranks_at + 4u * (PARAM(P_BLOCKS) * SECTION_IDS + section),
                SHARED32(LARGEST_AT));
}
