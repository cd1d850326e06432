#include "draft.h"

#include <string.h>

void put_number(FILE *out, uint64_t value, size_t bytes)
{
    fwrite(&value, bytes, 1, out);
}

void put_string(FILE *out, const void *text, size_t bytes)
{
    put_number(out, bytes, 8);
    fwrite(text, 1, bytes, out);
}

void put_header(FILE *out, uint64_t tensors, uint64_t entries)
{
    fputs("GGUF", out);
    put_number(out, 3, 4);
    put_number(out, tensors, 8);
    put_number(out, entries, 8);
}

void put_key(FILE *out, const char *key, qg_gguf_kind kind)
{
    put_string(out, key, strlen(key));
    put_number(out, kind, 4);
}

void put_text_entry(FILE *out, const char *key, const char *text)
{
    put_key(out, key, QG_GGUF_STRING);
    put_string(out, text, strlen(text));
}

void put_array_key(FILE *out, const char *key, qg_gguf_kind element_kind, uint64_t count)
{
    put_key(out, key, QG_GGUF_ARRAY);
    put_number(out, element_kind, 4);
    put_number(out, count, 8);
}
