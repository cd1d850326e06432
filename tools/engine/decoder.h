/* A model's forward pass, for a batch of tokens from any sequences. */
#ifndef TOOLS_DECODER_H
#define TOOLS_DECODER_H

#include "model.h"

typedef struct decoder_settings {
    size_t sequences;
    size_t capacity;
    size_t most_tokens; /* in a batch */
    size_t most_logits; /* tokens that get them at once */
    qg_precision precision;
} decoder_settings;

typedef struct decoder {
    const model *model;
    decoder_settings settings;
    qg_queue *queue;
    qg_cache *caches;                  /* for each layer */
    qg_view ids, positions, sequences; /* the batch */
    qg_view hidden, attended, inner, logits;
    qg_view q, k, v; /* side by side in one buffer */
} decoder;

/* On failure the caller still closes it. */
qg_status open_decoder(const model *m, decoder_settings settings, decoder *d);
void close_decoder(decoder *d);

qg_status write_batch(const decoder *d, const int32_t *ids, const int32_t *positions,
                      const int32_t *sequences, size_t count);

/* These two only enqueue. The first extends the caches. */
qg_status run_layers(const decoder *d, size_t batch);
qg_status run_output(const decoder *d, size_t batch);

/* A whole step, whose choices are the next step's batch. */
qg_status record_step(const decoder *d, qg_sample_params sampling, qg_program **program);

#endif
