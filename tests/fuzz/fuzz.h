/* What the fuzzers share. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H
#include <stdio.h>
#include <stdlib.h>

#include "harness/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s is false (%s)\n", __FILE__, __LINE__, #condition,           \
                    qg_error());                                                                   \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* The tokenizer's input is a GGUF file, or else two bytes of settings and then fields. Each field
 * is a letter for its kind, and text that ends at a byte which UTF-8 never uses. */
#define FIELD_END 0xFF
enum { TOKEN_FIELD = 't', SPECIAL_FIELD = 's', MERGE_FIELD = 'm', TEXT_FIELD = 'x' };
enum { HAS_EVERY_BYTE = 1, ADDS_FIRST_TOKEN = 2 };

#endif
