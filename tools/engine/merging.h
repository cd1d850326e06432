/* The merging of one word's bytes into tokens. */
#ifndef TOOLS_MERGING_H
#define TOOLS_MERGING_H

#include "harness/support.h"

typedef struct merge_rule {
    int32_t left;
    int32_t right;
    int32_t rank;
    int32_t merged;
} merge_rule;

void sort_merge_rules(merge_rule *rules, size_t count);
/* Applies the lowest rank first, and the leftmost among equals. Returns how many ids remain. */
size_t merge_word(const merge_rule *rules, size_t rule_count, int32_t *ids, size_t count);

#endif
