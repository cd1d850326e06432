/* The case table that the test suite and `quadriga check` share. */
#ifndef TOOLS_CASES_H
#define TOOLS_CASES_H
#include "projection.h"

typedef struct test_case {
    char *name;      /* unique */
    char *operation; /* the row of a report that it counts towards */
    void (*make)(const void *settings, uint64_t seed, trial *t);
    void *settings;
} test_case;

typedef struct case_list {
    test_case *cases;
    size_t count;
} case_list;

/* The list takes the two strings and copies the settings. */
void add_case(case_list *list, char *name, char *operation,
              void (*make)(const void *, uint64_t, trial *), const void *settings, size_t size);
void add_projection_case(case_list *list, char *name, const projection_settings *settings);
void free_cases(case_list *list);

void add_built_in_cases(case_list *list);

/* Lookups in the formats that those leave out, since each takes a kernel to compile. */
void add_remaining_embeddings(case_list *list);
/* The decode suite's shapes, at batch 1. */
void add_decode_suite(case_list *list, bool with_largest);

/* A case for each matrix, with the norm in front of it, and gate with up. `skip` hears of those
 * whose type the library cannot multiply. */
void add_model_cases(case_list *list, const qg_gguf *model, size_t batch,
                     void (*skip)(const qg_gguf_tensor *));

#endif
