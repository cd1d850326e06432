/* What the library holds of the host's and the drivers', and which of its requests is to fail. Only
 * the thread that opened the ledger is watched. */
#ifndef FAULTS_LEDGER_H
#define FAULTS_LEDGER_H
#include "harness/support.h"

typedef enum resource { HOST_MEMORY, DRIVER_OBJECT } resource;

typedef struct balance {
    size_t allocations;
    size_t bytes;
    size_t objects;
    size_t stray_releases; /* of driver objects that were not held */
} balance;

typedef struct fault {
    const char *call; /* NULL if there were too few requests to reach it */
    resource kind;
} fault;

void open_ledger(void);
void close_ledger(void);
balance current_balance(void);
/* The call that made the newest thing still held, or "nothing". */
const char *newest_holding(void);

/* Request `number` from now fails. Past its first `repeats`, a driver function's calls do not
 * count. */
void arm_fault(size_t number, size_t repeats);
fault disarm_fault(void);

/* For the interposers. Releasing a handle also releases all that it owns. */
bool should_fail(resource kind, const char *call);
void note_held(resource kind, const char *call, uintptr_t handle, uintptr_t owner, size_t bytes);
void note_released(resource kind, uintptr_t handle);

#endif
