#include <stdlib.h>
#include <string.h>

#include "cases.h"

void add_case(case_list *list, char *name, char *operation,
              void (*make)(const void *, uint64_t, trial *), const void *settings, size_t size)
{
    if ((list->count & (list->count - 1)) == 0) { /* full at every power of two */
        test_case *grown = allocate(2 * list->count + 1, sizeof *grown);
        for (size_t i = 0; i < list->count; i++)
            grown[i] = list->cases[i];
        free(list->cases);
        list->cases = grown;
    }
    list->cases[list->count++] =
        (test_case){name, operation, make, memcpy(allocate(1, size), settings, size)};
}

void add_projection_case(case_list *list, char *name, const projection_settings *settings)
{
    projection_settings kind = {
        .count = settings->count, .gated = settings->gated, .precision = settings->precision};

    memcpy(kind.types, settings->types, sizeof kind.types);
    add_case(list, name, describe_projection(&kind), make_projection, settings, sizeof *settings);
}

void free_cases(case_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->cases[i].name);
        free(list->cases[i].operation);
        free(list->cases[i].settings);
    }
    free(list->cases);
    *list = (case_list){};
}
