/* Writing GGUF files to a stream, field by field. */
#ifndef FUZZ_DRAFT_H
#define FUZZ_DRAFT_H
#include <stdio.h>

#include "harness/support.h"

void put_number(FILE *out, uint64_t value, size_t bytes);
void put_string(FILE *out, const void *text, size_t bytes);
void put_header(FILE *out, uint64_t tensors, uint64_t entries);
void put_key(FILE *out, const char *key, qg_gguf_kind kind);
void put_text_entry(FILE *out, const char *key, const char *text);
/* The elements are to follow. */
void put_array_key(FILE *out, const char *key, qg_gguf_kind element_kind, uint64_t count);

#endif
