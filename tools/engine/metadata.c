#include "metadata.h"

#include <stdlib.h>
#include <string.h>

double file_number(const qg_gguf *file, const char *key, double otherwise)
{
    const qg_gguf_value *value = qg_gguf_find_value(file, key);
    return value && value->kind != QG_GGUF_STRING && value->kind != QG_GGUF_ARRAY ? value->number
                                                                                  : otherwise;
}

double model_number(const qg_gguf *file, const char *key, double otherwise)
{
    char *architecture = file_text(file, "general.architecture", "");
    char *name = format_text("%s.%s", architecture, key);
    double number = file_number(file, name, otherwise);

    free(architecture);
    free(name);
    return number;
}

bool has_text(const qg_gguf *file, const char *key, const char *text)
{
    const qg_gguf_value *value = qg_gguf_find_value(file, key);
    return value && value->kind == QG_GGUF_STRING && value->count == strlen(text) &&
           memcmp(value->text, text, value->count) == 0;
}

char *file_text(const qg_gguf *file, const char *key, const char *otherwise)
{
    const qg_gguf_value *value = qg_gguf_find_value(file, key);
    return value && value->kind == QG_GGUF_STRING
               ? format_text("%.*s", (int)value->count, value->text)
               : format_text("%s", otherwise);
}
