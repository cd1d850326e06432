/* Typed lookups in a GGUF file. */
#ifndef TOOLS_METADATA_H
#define TOOLS_METADATA_H

#include "harness/support.h"

double file_number(const qg_gguf *file, const char *key, double otherwise);
/* The number under "<architecture>.<key>". */
double model_number(const qg_gguf *file, const char *key, double otherwise);
bool has_text(const qg_gguf *file, const char *key, const char *text);
/* The caller frees it. */
char *file_text(const qg_gguf *file, const char *key, const char *otherwise);

#endif
