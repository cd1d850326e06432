/* Kernel: portable/rank_logits.h, a section of a token to a work item. */
#include "math/rank.h"

#define SECTION_VECTORS (SECTION_IDS / LANES)

void KERNEL_NAME(rank_logits)(const qg_cpu_args *args, uint first, uint end)
{
    uint sections = PARAM(P_BLOCKS);
    uint vocabulary = PARAM(P_COLS);

    for (uint item = first; item < end; item++) {
        size_t token = item / sections;
        uint first_id = item % sections * SECTION_IDS;
        uint ids = fewer(SECTION_IDS, vocabulary - first_id);
        const char *row = args->slots[SLOT_X] + token * PARAM(P_X_STRIDE);
        const char *history = args->slots[SLOT_HISTORY] + token * PARAM(S_HISTORY_STRIDE);
        uint32_t *ranks =
            (uint32_t *)(args->slots[SLOT_STAGED] + token * SAMPLE_TOKEN_BYTES(sections));
        real logits[SECTION_VECTORS];
        word largest = {};

        load_run(row, PARAM(P_X_TYPE), first_id, vocabulary, SECTION_VECTORS, logits);
        for (size_t i = 0; i < PARAM(S_WINDOW); i++) {
            uint id = get_bytes(history + 4 * i, 4);
            if (id - first_id < ids) /* from the source, so that a repeat changes nothing */
                ((float *)logits)[id - first_id] =
                    penalised(load_elements(row, PARAM(P_X_TYPE), id, vocabulary),
                              as_real(splat_word(PARAM(S_PENALTY))))[0];
        }
        for (uint i = ids; i < SECTION_IDS; i++)
            ((float *)logits)[i] = NAN;
        for (size_t i = 0; i < SECTION_VECTORS; i++) {
            word rank = logit_rank(logits[i]);
            memcpy(ranks + first_id + i * LANES, &rank, sizeof rank);
            largest = larger(largest, rank);
        }
        ranks[sections * SECTION_IDS + item % sections] = largest_lane(largest)[0];
    }
}
