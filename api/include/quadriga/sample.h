/* Choosing each token's successor on the device. */
#ifndef QUADRIGA_SAMPLE_H
#define QUADRIGA_SAMPLE_H

#include "device.h"

#define QG_MAX_VOCABULARY ((size_t)1 << 20)
#define QG_MAX_WINDOW ((size_t)1 << 20)

/* In order: the penalty, the temperature, softmax, top_k, top_p, and a draw that follows from the
 * seed, the token's stream and its position alone. A NaN logit is never chosen before a number. */
typedef struct qg_sample_params {
    qg_view logits; /* [batch][vocabulary]: F32, F16 or BF16 */
    qg_view ids;    /* I32 [batch], the output */
    size_t batch;
    size_t vocabulary;
    float temperature; /* 0 takes the first maximum */
    size_t top_k;      /* ties with the last stay; 0 keeps all */
    float top_p;       /* ties favour lower ids; 0 and 1 keep all */
    uint64_t seed;
    qg_view streams;   /* I32 [batch], optional: tokens of different streams draw independently */
    qg_view positions; /* I32 [batch], optional */
    /* Once for each id in a token's history, a positive logit is divided by the penalty and any
     * other multiplied. Ids outside the vocabulary are skipped. */
    float penalty;   /* 1 by default */
    qg_view history; /* I32 [batch][window], optional */
    size_t window;
    /* Readies the next step: adds 1 to each position that is not negative, and stores the id at
     * history[new position % window]. */
    bool advances;
} qg_sample_params;

QG_API qg_status qg_sample_sized(qg_queue *queue, const qg_sample_params *params, size_t size);
static inline qg_status qg_sample(qg_queue *queue, const qg_sample_params *params)
{
    return qg_sample_sized(queue, params, sizeof *params);
}

#endif
