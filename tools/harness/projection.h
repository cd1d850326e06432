/* Trials of matmul, grouped matmul and gate/up. */
#ifndef TOOLS_PROJECTION_H
#define TOOLS_PROJECTION_H
#include "trial.h"

typedef enum fill {
    FILL_NORMAL,
    FILL_OUTLIERS,  /* a few activations are 10,000 times the rest */
    FILL_POSITIVE,  /* as after a ReLU, where the offsets' share cancels most */
    FILL_SATURATED, /* every code and quant at its extreme */
    FILL_HUGE,      /* near 2^50 */
    FILL_TINY       /* near 2^-90, with blocks of zeros and of subnormals */
} fill;

typedef struct projection_settings {
    qg_type types[TRIAL_MATRICES];
    size_t count; /* of matrices; by default 1, or 2 if gated */
    size_t rows;  /* later matrices of a group have a half and a third as many */
    size_t cols;
    size_t batch;
    bool gated;
    bool norm;
    bool bias;
    bool accumulate;
    bool ragged;
    qg_precision precision;
    qg_activation activation;
    qg_type x_type;
    qg_type y_type;
    qg_type gain_type; /* and the bias's */
    matrix_options options;
    fill fill;

    size_t most_samples; /* rows to check against float64; by default all */
    const qg_gguf_tensor *tensors[TRIAL_MATRICES]; /* instead of random weights */
    const qg_gguf_tensor *gain;
} projection_settings;

enum { ARRAY_X, ARRAY_GAIN, ARRAY_BIAS, ARRAY_Y = ARRAY_BIAS + TRIAL_MATRICES };

void make_projection(const void *settings, uint64_t seed, trial *t);

/* For a caller who has changed the inputs. */
void expect_projection(trial *t);

/* The call that a trial makes, which has up to TRIAL_MATRICES entries. */
void projection_entries(const trial *t, const placement *placed, qg_matmul_params *entries);
qg_gated_params projection_gated(const trial *t, const placement *placed);

/* Such as "norm + gate/up q4_k". The caller frees it. */
char *describe_projection(const projection_settings *s);

#endif
