/* Byte-level BPE, from a GGUF file's vocabulary. */
#ifndef TOOLS_TOKENIZER_H
#define TOOLS_TOKENIZER_H

#include "harness/support.h"

#define MOST_TEXT_BYTES ((size_t)16 << 20)

typedef struct tokenizer tokenizer;

typedef struct token_list {
    int32_t *ids;
    size_t count;
} token_list;

/* These two return NULL, or else a problem that the caller frees. */
char *open_tokenizer(const qg_gguf *file, tokenizer **opened);
/* The names of special tokens stand for those. The caller frees the ids. */
char *tokenize(const tokenizer *t, const char *text, size_t bytes, token_list *tokens);

/* Part of a character, it may be. Empty for an id that the vocabulary lacks. */
const char *token_bytes(const tokenizer *t, int32_t id, size_t *bytes);
void close_tokenizer(tokenizer *t);

#endif
