/* A file's tokens and merges. */
#ifndef TOOLS_VOCABULARY_H
#define TOOLS_VOCABULARY_H

#include "merging.h"

#define NO_TOKEN (-1)

typedef struct token {
    char *text;
    size_t bytes;
    int32_t id;
    bool is_special; /* found in text by its name, before any splitting */
} token;

typedef struct vocabulary {
    token *tokens; /* by id */
    token *sorted; /* the special ones first, each kind by its bytes */
    size_t count;
    size_t special_count;
    merge_rule *rules;
    size_t rule_count;
} vocabulary;

/* Returns NULL, or else a problem that the caller frees. The vocabulary is to be freed either way.
 */
char *read_vocabulary(const qg_gguf *file, vocabulary *v);
void free_vocabulary(vocabulary *v);

int32_t find_token(const vocabulary *v, const char *text, size_t bytes);
/* The longest special token that the text starts with, or NULL. */
const token *special_token_at(const vocabulary *v, const char *text, size_t bytes);

#endif
