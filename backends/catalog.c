#include "catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATH_BYTES 64

const qg_embedded_file *qg_find_file(const qg_embedded_file *files, const char *name)
{
    for (; files->name; files++) {
        if (strcmp(files->name, name) == 0)
            return files;
    }
    return nullptr;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the kernels' own includes */
static qg_status splice(FILE *out, const char *name, const qg_kernel_spec *spec)
{
    static const char directive[] = "#include \"";
    char path[PATH_BYTES];

    if (strcmp(name, "format.h") == 0) {
        snprintf(path, sizeof path, "formats/%s.h", spec->decoder);
        name = path;
    }
    const qg_embedded_file *file = qg_find_file(qg_kernel_sources, name);
    if (!file)
        return QG_FAIL(QG_UNSUPPORTED, "the library holds no kernel source %s", name);

    fprintf(out, "#line 1 \"%s\"\n", name);
    unsigned number = 1;
    for (const char *line = file->data; *line; number++) {
        const char *next = strchrnul(line, '\n');
        next += *next != '\0';
        if (strncmp(line, directive, strlen(directive)) == 0) {
            char included[PATH_BYTES];
            const char *start = line + strlen(directive);
            snprintf(included, sizeof included, "%.*s", (int)strcspn(start, "\""), start);
            QG_TRY(splice(out, included, spec));
            fprintf(out, "#line %u \"%s\"\n", number + 1, name);
        } else {
            fwrite(line, 1, (size_t)(next - line), out);
        }
        line = next;
    }
    return QG_OK;
}

static qg_status write_source(FILE *out, const char *prelude, const qg_kernel_spec *spec)
{
    static const char *const constants[C_COUNT] = {
        [C_THREADS] = "THREADS", [C_SHARED_QUADS] = "SHARED_QUADS",
        [C_TILES] = "TILES",     [C_TOKENS] = "TOKENS",
        [C_LAYOUT] = "LAYOUT",   [C_FUSED] = "FUSED",
        [C_MODE] = "FIXED_MODE", [C_SCALING] = "BLOCK_SCALING",
        [C_USUAL] = "USUAL",     [C_UNIT_GROUPS] = "UNIT_GROUPS",
        [C_SLICES] = "SLICES",   [C_DEPTH] = "ROUND_DEPTH",
        [C_AHEAD] = "AHEAD",
    };
    static const struct {
        const char *name;
        uint32_t bit;
    } features[] = {
        {"HAS_DOT", QG_HAS_DOT},
        {"HAS_SHUFFLE", QG_HAS_SHUFFLE},
        {"HAS_INLINE_PTX", QG_HAS_INLINE_PTX},
        {"HAS_MATRIX", QG_HAS_TENSOR},
        {"HAS_BULK_COPY", QG_HAS_BULK_COPY},
        {"IS_EMULATED", QG_IS_EMULATED},
    };
    char path[PATH_BYTES];

    for (size_t i = 0; i < C_COUNT; i++)
        fprintf(out, "#define %s %uu\n", constants[i], spec->constants[i]);
    for (size_t i = 0; i < QG_COUNT(features); i++)
        fprintf(out, "#define %s %d\n", features[i].name, (spec->features & features[i].bit) != 0);
    QG_TRY(splice(out, prelude, spec));

    snprintf(path, sizeof path, "portable/%s.h", spec->name);
    if (!qg_find_file(qg_kernel_sources, path))
        snprintf(path, sizeof path, "cuda/%s.cuh", spec->name);
    return splice(out, path, spec);
}

qg_status qg_assemble_source(const char *prelude, const qg_kernel_spec *spec, char **source)
{
    size_t bytes = 0;
    FILE *out = open_memstream(source, &bytes);
    if (!out)
        return QG_OUT_OF_HOST_MEMORY();

    qg_status status = write_source(out, prelude, spec);
    bool is_cut_short = ferror(out) != 0;
    if ((fclose(out) != 0 || is_cut_short || !*source) && status == QG_OK)
        status = QG_OUT_OF_HOST_MEMORY();
    if (status != QG_OK)
        free(*source);
    return status;
}
