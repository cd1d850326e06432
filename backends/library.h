/* Drivers that are opened at run time. */
#ifndef QG_LIBRARY_H
#define QG_LIBRARY_H
#include "error.h"

typedef struct qg_symbol {
    const char *name;
    size_t offset; /* of its pointer in the table */
} qg_symbol;

/* Fills a table of function pointers. The library stays open: drivers do not survive unloading. */
qg_status qg_library_open(const char *path, const qg_symbol *symbols, size_t count, void *table);

/* How loading a driver went, kept for every later caller. */
typedef struct qg_load_result {
    qg_status status;
    char reason[QG_MESSAGE_BYTES];
} qg_load_result;

void qg_keep_result(qg_load_result *result, qg_status status);
qg_status qg_recall_result(const qg_load_result *result);

#endif
