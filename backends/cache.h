/* Compiled kernels on disk. A missing, damaged or read-only cache costs only time. */
#ifndef QG_CACHE_H
#define QG_CACHE_H
#include "error.h"

typedef struct qg_blob {
    void *data; /* from malloc() */
    size_t bytes;
} qg_blob;

/* Everything that decides the compiled code: a line on the compiler and device, and the input. */
typedef struct qg_cache_key {
    const char *compiler;
    const void *input;
    size_t input_bytes;
} qg_cache_key;

bool qg_cache_load(const qg_cache_key *key, qg_blob *code);
void qg_cache_store(const qg_cache_key *key, qg_blob code);

#endif
