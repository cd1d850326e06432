#include "merging.h"

#include <stdlib.h>

#define NO_MERGE UINT64_MAX
#define GONE (-1)

/* A tree of minima over each pair's rank and place keeps a long word from taking quadratic time. */
typedef struct word {
    const merge_rule *rules;
    size_t rule_count;
    int32_t *ids;
    size_t count;
    uint32_t *next;
    uint32_t *previous;
    uint64_t *tree; /* the leaves start at `count` */
} word;

static int compare_pairs(const void *first, const void *second)
{
    const merge_rule *a = first;
    const merge_rule *b = second;
    return a->left != b->left ? a->left - b->left : a->right - b->right;
}

void sort_merge_rules(merge_rule *rules, size_t count)
{
    qsort(rules, count, sizeof *rules, compare_pairs);
}

static const merge_rule *rule_at(const word *w, size_t place)
{
    if (w->ids[place] == GONE || w->next[place] == w->count)
        return nullptr;
    return bsearch(&(merge_rule){w->ids[place], w->ids[w->next[place]]}, w->rules, w->rule_count,
                   sizeof *w->rules, compare_pairs);
}

static void rank_pair(const word *w, size_t place)
{
    const merge_rule *rule = rule_at(w, place);

    w->tree[w->count + place] = rule ? (uint64_t)rule->rank << 32 | place : NO_MERGE;
    for (size_t node = (w->count + place) / 2; node > 0; node /= 2)
        w->tree[node] = MIN(w->tree[2 * node], w->tree[2 * node + 1]);
}

size_t merge_word(const merge_rule *rules, size_t rule_count, int32_t *ids, size_t count)
{
    word w = {rules,
              rule_count,
              ids,
              count,
              allocate(count, 4),
              allocate(count + 1, 4),
              allocate(2 * count, 8)};
    size_t kept = 0;

    for (size_t place = 0; place < count; place++) {
        w.next[place] = (uint32_t)place + 1;
        w.previous[place + 1] = (uint32_t)place;
        rank_pair(&w, place);
    }
    while (count > 1 && w.tree[1] != NO_MERGE) {
        uint32_t left = (uint32_t)w.tree[1];
        uint32_t right = w.next[left];
        ids[left] = rule_at(&w, left)->merged;
        ids[right] = GONE;
        w.next[left] = w.next[right];
        w.previous[w.next[right]] = left;
        rank_pair(&w, right);
        rank_pair(&w, left);
        rank_pair(&w, w.previous[left]);
    }
    for (size_t place = 0; place < count; place = w.next[place])
        ids[kept++] = ids[place];
    free(w.next);
    free(w.previous);
    free(w.tree);
    return kept;
}
