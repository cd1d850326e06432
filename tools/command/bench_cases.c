/* From the command line to the cases that a benchmark times. */
#include <stdlib.h>
#include <string.h>

#include "options.h"

#define MOST_SAMPLED_ROWS 512u

static int take_type(const char *name, projection_settings *s)
{
    if (qg_type_from_name(name, &s->types[0]) != QG_OK)
        return complain(EXIT_USAGE, "--type: %s", qg_error());
    if (!qg_type_is_weights(s->types[0]) || s->types[0] == QG_SYMMETRIC)
        return complain(EXIT_USAGE, "--type: weights of type %s are not supported", name);
    s->types[1] = s->types[0];
    return 0;
}

static int take_operation(const char *name, projection_settings *s)
{
    s->gated = strcmp(name, "gated") == 0;
    s->norm = s->gated || strcmp(name, "norm") == 0;
    if (!s->norm && strcmp(name, "matmul") != 0)
        return complain(EXIT_USAGE,
                        "--op takes matmul, norm, gated, attention, quantize or encode, not '%s'",
                        name);
    return 0;
}

static int check_size(const projection_settings *s, const options *o, const qg_device *device)
{
    size_t block = qg_type_block(s->types[0]);
    double bytes = (double)s->rows * (double)MAX(qg_row_bytes(s->types[0], s->cols), s->cols / 2);

    for (size_t i = 0; i < o->batch_count; i++)
        bytes = MAX(bytes, 16.0 * (double)o->batches[i] * (double)(s->rows + s->cols));
    if (s->cols % block != 0)
        return complain(EXIT_USAGE, "%s needs a multiple of %zu columns, not %zu",
                        qg_type_name(s->types[0]), block, s->cols);
    if (bytes > (double)qg_device_describe(device)->memory_bytes / 4)
        return complain(EXIT_USAGE,
                        "%zux%zu at this batch needs more than a quarter of the device's memory",
                        s->rows, s->cols);
    return 0;
}

static bool is_listed(const case_list *list, const projection_settings *s)
{
    for (size_t i = 0; i < list->count; i++) {
        const projection_settings *other = list->cases[i].settings;
        if (memcmp(other->types, s->types, sizeof s->types) == 0 && other->rows == s->rows &&
            other->cols == s->cols && other->norm == s->norm && other->gated == s->gated)
            return true;
    }
    return false;
}

int list_bench_cases(const options *o, const qg_gguf *model, const qg_device *device,
                     case_list *list)
{
    const qg_device_info *info = qg_device_describe(device);
    case_list found = {};
    int code = 0;

    if (model && (o->shape_count || o->type || o->operation))
        return complain(EXIT_USAGE,
                        "--shape, --type and --op select built-in cases, so they take no model");
    if (model)
        add_model_cases(&found, model, 1, report_skipped);
    else if (o->shape_count == 0)
        add_decode_suite(&found, strcmp(info->backend, "cpu") != 0 && !info->emulated);
    for (size_t i = 0; i < o->shape_count; i++)
        add_projection_case(&found, format_text("%zux%zu", o->shapes[i][0], o->shapes[i][1]),
                            &(projection_settings){{QG_Q4_K, QG_Q4_K},
                                                   .rows = o->shapes[i][0],
                                                   .cols = o->shapes[i][1]});

    for (size_t i = 0; i < found.count && code == 0; i++) {
        projection_settings *s = found.cases[i].settings;
        s->precision = o->projection.precision;
        s->options = o->projection.options;
        s->most_samples = MOST_SAMPLED_ROWS;
        code = o->type ? take_type(o->type, s) : 0;
        if (code == 0 && o->operation)
            code = take_operation(o->operation, s);
        if (code == 0)
            code = check_size(s, o, device);
        if (code == 0 && !is_listed(list, s))
            add_projection_case(list, format_text("%s", found.cases[i].name), s);
    }
    free_cases(&found);
    if (code == 0 && list->count == 0)
        return complain(EXIT_BAD_FILE, "the model has no matrix of a supported type");
    return code;
}
