/* A trial is one operation's inputs and right outputs on the host. It runs on any device. */
#ifndef TOOLS_TRIAL_H
#define TOOLS_TRIAL_H
#include "matrix.h"

#define TRIAL_MATRICES 3
#define TRIAL_ARRAYS 10

/* Right values, [row][sample]. A row's error is |got - value| / max(|value|, floor), in norms. */
typedef struct expectation {
    double *values;
    double *floors; /* optional */
    double bound;
} expectation;

/* Rows of elements with guard bytes before, between and after them. */
typedef struct array {
    qg_type type;
    size_t rows;
    size_t cols;
    size_t row_bytes;
    size_t offset;
    size_t stride;
    size_t bytes;
    uint8_t *data; /* before the operation; NULL if the trial has no such array */

    /* An output has either its exact bytes afterwards, or values for some of its columns. */
    uint8_t *exact;
    bool is_opaque; /* or else only the trial's own judge knows, and devices must agree exactly */
    size_t *samples;
    size_t sample_count;
    expectation expected[2]; /* the second is optional */
    double parity_bound;     /* between two devices */
} array;

typedef struct trial trial;

/* A trial's inputs on a device. */
typedef struct placement {
    qg_device *device;
    device_matrix matrices[TRIAL_MATRICES];
    qg_view views[TRIAL_ARRAYS];
    qg_rotation *rotation;
} placement;

/* Every array's bytes after a run. */
typedef struct outcome {
    uint8_t *arrays[TRIAL_ARRAYS];
} outcome;

typedef struct verdict {
    double error; /* against the bound that it comes closest to; infinite for wrong bytes */
    double bound;
    const char *problem; /* NULL for a pass */
    size_t array;        /* the worst element */
    size_t row;
    size_t col;
    double got;
    double wanted;
} verdict;

struct trial {
    const void *settings; /* of the operation; they outlive the trial */
    qg_status (*enqueue)(const trial *t, const placement *placed, qg_queue *queue);
    matrix matrices[TRIAL_MATRICES];
    size_t matrix_count;
    array arrays[TRIAL_ARRAYS];
    qg_rotation_params rotation; /* if it has dims */

    verdict (*judge)(const trial *t, const outcome *result); /* optional */
};

/* All bytes start as 0xFF, which is NaN. A ragged array's rows have gaps and the least alignment.
 */
array *trial_add_array(trial *t, size_t index, qg_type type, size_t rows, size_t cols,
                       bool is_ragged);
void *array_row(const array *a, const uint8_t *bytes, size_t row);
void array_fill_normal(array *a, double mean, double deviation, random_source *source);
/* Makes it an output. At most `most` columns are sampled, the first and last among them. */
void array_expect_values(array *a, size_t most, double bound, double parity_bound);
uint8_t *array_expect_bytes(array *a);
/* What an array holds before the operation. */
double array_get(const array *a, size_t row, size_t col);
void array_set(array *a, size_t row, size_t col, double value);
void trial_free(trial *t);

/* On failure the caller still unloads. */
qg_status trial_place(const trial *t, qg_device *device, placement *placed);
qg_status trial_collect(const trial *t, const placement *placed, outcome *result);
void trial_unload(placement *placed);

/* Places, runs and collects. */
qg_status trial_run(const trial *t, qg_device *device, outcome *result);
void outcome_free(outcome *result);

/* Against the reference, and against another device. */
verdict trial_judge(const trial *t, const outcome *result);
verdict trial_compare(const trial *t, const outcome *result, const outcome *other);

#endif
