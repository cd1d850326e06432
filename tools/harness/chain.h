/* Timing an operation with cold weights: a chain of calls, each on its own copy of them. */
#ifndef TOOLS_CHAIN_H
#define TOOLS_CHAIN_H
#include "projection.h"

#define MOST_COPIES 256u

typedef struct chain {
    qg_device *device;
    size_t copies;
    size_t bytes; /* of one copy's weights, as a file has them */
    double upload_seconds;
    device_matrix matrices[MOST_COPIES][TRIAL_MATRICES];
} chain;

/* Enough copies to exceed the device's caches. On failure the caller still closes it. */
qg_status chain_open(const trial *t, qg_device *device, chain *c);
void chain_close(chain *c);

/* The trial may have another batch than the chain was opened with, but the same weights. */
qg_status chain_place(const chain *c, const trial *t, placement *placed);
qg_status chain_enqueue(const chain *c, const trial *t, const placement *placed);
qg_status chain_record(const chain *c, const trial *t, const placement *placed,
                       qg_program **program);

/* Something to time, which returns once its work is complete. */
typedef struct contender {
    qg_status (*run)(void *context);
    void *context;
    double seconds; /* the median */
} contender;

/* The contenders take turns, so that a change in the machine's load falls on all alike. */
qg_status race(contender *contenders, size_t count);

/* Seconds for a kernel that only reads one copy's bytes, in the same kind of chain. `rival` is
 * optional, and takes turns with it. */
qg_status chain_read_floor(const chain *c, contender *rival, double *seconds);

typedef struct replay {
    qg_program *program;
    qg_queue *queue;
} replay;

qg_status run_replay(void *context);

#endif
