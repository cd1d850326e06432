/* Trials of the operations between projections. */
#ifndef TOOLS_LAYERS_H
#define TOOLS_LAYERS_H

#include "cases.h"

#define LAYER_BOUND 1e-5 /* against float64, and between devices */

void add_layer_cases(case_list *list);
void add_embedding_case(case_list *list, const char *format, qg_type type, matrix_options options);

typedef struct attention_settings {
    size_t heads;
    size_t kv_heads;
    size_t head_size;
    size_t sequences;
    size_t capacity; /* 0 for RoPE without a cache */
    /* A prompt of this many tokens in the last sequence, then a token for each of `ends`. */
    size_t prompt;
    size_t decoded;
    int32_t ends[8]; /* positions, in sequences 0, 1... */
    qg_type type;
    bool ragged;
    double sharpness; /* the deviation of scores; 1 by default */
    qg_rotation_params rotation;
    bool has_factors;
} attention_settings;

enum {
    ARRAY_Q,
    ARRAY_K,
    ARRAY_V,
    ARRAY_ATTENDED,
    ARRAY_POSITIONS,
    ARRAY_SEQUENCES,
    ARRAY_KEYS,
    ARRAY_CACHED_VALUES
};

void make_rope(const void *settings, uint64_t seed, trial *t);
void make_attention(const void *settings, uint64_t seed, trial *t);
qg_attention_params attention_call(const trial *t, const placement *placed);
void add_attention_cases(case_list *list);

void add_sampling_cases(case_list *list);

#endif
