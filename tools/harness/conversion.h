/* Trials of qg_convert(). */
#ifndef TOOLS_CONVERSION_H
#define TOOLS_CONVERSION_H
#include "cases.h"

typedef struct conversion_settings {
    qg_type from;
    qg_type to;
    size_t rows;
    size_t cols;
    bool ragged;
    bool extremes; /* ties, zeros, NaN, infinities and every exponent */
} conversion_settings;

void make_conversion(const void *settings, uint64_t seed, trial *t);
void add_conversion_cases(case_list *list);

#endif
