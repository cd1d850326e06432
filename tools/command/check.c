/* quadriga check */
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "logits_case.h"

#define MODEL_BATCH 3u
#define MODEL_SAMPLED_ROWS 8192u

/* The worst of an operation's cases on one device, or between any two. */
typedef struct cell {
    double error;
    bool has_failed;
} cell;

typedef struct report_row {
    const char *operation;
    size_t cases;
    cell cells[MOST_LISTED + 1]; /* the devices, then their parity */
} report_row;

typedef struct check {
    const options *options;
    qg_device *devices[MOST_LISTED];
    const char *names[MOST_LISTED];
    size_t device_count;
    report_row *rows;
    size_t row_count;
    json_t *failures;
    json_t *skipped;
    bool has_mismatch;
} check;

static int open_devices(check *k)
{
    const options *o = k->options;
    qg_device_list *list = nullptr;
    const qg_device_info *info = nullptr;
    int code = o->device_count ? 0 : complain_of(qg_device_list_create(&list));

    for (size_t i = 0; i < o->device_count && code == 0; i++) {
        k->names[i] = o->devices[i];
        code = open_device(o, o->devices[i], &k->devices[k->device_count++]);
    }
    for (size_t i = 0;
         code == 0 && k->device_count < MOST_LISTED && (info = qg_device_list_get(list, i)); i++) {
        if (info->unavailable) {
            json_array_append_new(k->skipped, json_pack("{ss so}", "device", info->name, "reason",
                                                        json_text(info->unavailable)));
            continue;
        }
        code = open_device(o, info->name, &k->devices[k->device_count]);
        if (code == 0)
            k->names[k->device_count] = qg_device_describe(k->devices[k->device_count])->name;
        k->device_count++;
    }
    qg_device_list_free(list);
    return code;
}

static json_t *replay_command(const check *k, const test_case *c, const char *device,
                              const char *other)
{
    const char *model = k->options->operands[1];
    char *name = shell_word(c->name);
    char *path = shell_word(model ? model : "");
    char *command = format_text("quadriga check --case %s --seed %zu --device %s%s%s%s%s", name,
                                k->options->seed, device, other ? " --device " : "",
                                other ? other : "", model ? " -- " : "", model ? path : "");
    json_t *text = json_text(command);

    free(name);
    free(path);
    free(command);
    return text;
}

/* `other` is NULL for a verdict against the reference. */
static void record(check *k, const test_case *c, cell *worst, verdict v, const char *device,
                   const char *other)
{
    worst->error = fmax(worst->error, v.error);
    if (!v.problem)
        return;
    worst->has_failed = true;

    json_t *failure =
        json_pack("{so sI ss ss? so so}", "case", json_text(c->name), "seed",
                  (json_int_t)k->options->seed, "device", device, "other_device", other, "problem",
                  json_text(v.problem), "replay", replay_command(k, c, device, other));
    if (!isnan(v.error)) {
        k->has_mismatch = true;
        json_object_set_new(failure, "worst",
                            json_pack("{so sf sI sI so so}", "error", json_finite(v.error), "bound",
                                      v.bound, "row", (json_int_t)v.row, "column",
                                      (json_int_t)v.col, "got", json_finite(v.got), "expected",
                                      json_finite(v.wanted)));
    }
    json_array_append_new(k->failures, failure);
}

static report_row *find_row(check *k, const char *operation)
{
    for (size_t i = 0; i < k->row_count; i++) {
        if (strcmp(k->rows[i].operation, operation) == 0)
            return &k->rows[i];
    }
    k->rows[k->row_count].operation = operation;
    return &k->rows[k->row_count++];
}

static void check_case(check *k, const test_case *c)
{
    report_row *row = find_row(k, c->operation);
    outcome results[MOST_LISTED];
    char *errors[MOST_LISTED] = {};
    trial t;

    row->cases++;
    c->make(c->settings, k->options->seed, &t);
    /* Most of the time goes to compiling kernels, which the devices can do side by side. */
#pragma omp parallel for schedule(dynamic)
    for (size_t i = 0; i < k->device_count; i++) {
        if (trial_run(&t, k->devices[i], &results[i]) != QG_OK)
            errors[i] = format_text("%s", qg_error());
    }
    for (size_t i = 0; i < k->device_count; i++) {
        verdict v = errors[i] ? (verdict){.error = NAN, .problem = errors[i]}
                              : trial_judge(&t, &results[i]);
        record(k, c, &row->cells[i], v, k->names[i], nullptr);
        for (size_t other = 0; other < i && !errors[i]; other++) {
            if (!errors[other])
                record(k, c, &row->cells[k->device_count],
                       trial_compare(&t, &results[i], &results[other]), k->names[i],
                       k->names[other]);
        }
    }
    for (size_t i = 0; i < k->device_count; i++) {
        outcome_free(&results[i]);
        free(errors[i]);
    }
    trial_free(&t);
}

static void print_field(const json_t *object, const char *before, const char *key)
{
    const json_t *value = json_object_get(object, key);

    if (json_is_string(value)) {
        char *text = printable(json_string_value(value));
        printf("%s%s", before, text);
        free(text);
    } else if (json_is_integer(value)) {
        printf("%s%lld", before, json_integer_value(value));
    } else if (json_is_real(value)) {
        printf("%s%.7g", before, json_real_value(value));
    } else if (strcmp(key, "other_device") != 0) {
        printf("%snot finite", before);
    }
}

static void print_failure(const json_t *failure)
{
    const json_t *worst = json_object_get(failure, "worst");

    print_field(failure, "\nFAILED ", "case");
    print_field(failure, ", seed ", "seed");
    print_field(failure, ", on ", "device");
    print_field(failure, " against ", "other_device");
    print_field(failure, ": ", "problem");
    if (worst) {
        print_field(worst, "\n  error ", "error");
        print_field(worst, ", bound ", "bound");
        print_field(worst, "; worst element at row ", "row");
        print_field(worst, ", column ", "column");
        print_field(worst, ": ", "got");
        print_field(worst, " instead of ", "expected");
    }
    print_field(failure, "\n  replay: ", "replay");
    putchar('\n');
}

static size_t count_columns(const check *k)
{
    return k->device_count + (k->device_count > 1);
}

static const char *column_name(const check *k, size_t column)
{
    return column < k->device_count ? k->names[column] : "parity";
}

static void print_table(const check *k)
{
    clear_progress();
    for (size_t i = 0; i < k->device_count; i++) {
        char *description = printable(qg_device_describe(k->devices[i])->description);
        printf("%-10s %s\n", k->names[i], description);
        free(description);
    }
    for (size_t i = 0; i < json_array_size(k->skipped); i++) {
        printf("%-10s",
               json_string_value(json_object_get(json_array_get(k->skipped, i), "device")));
        print_field(json_array_get(k->skipped, i), " skipped: ", "reason");
        putchar('\n');
    }
    printf("\n%-24s %5s", "worst error", "cases");
    for (size_t column = 0; column < count_columns(k); column++)
        printf(" %13s", column_name(k, column));
    for (const report_row *row = k->rows; row < k->rows + k->row_count; row++) {
        printf("\n%-24s %5zu", row->operation, row->cases);
        for (size_t column = 0; column < count_columns(k); column++) {
            int width = (int)MAX(strlen(column_name(k, column)), 13);
            cell worst = row->cells[column];
            if (worst.has_failed || worst.error == 0)
                printf(" %*s", width, worst.has_failed ? "FAILED" : "exact");
            else
                printf(" %*.1e", width, worst.error);
        }
    }
    putchar('\n');
    for (size_t i = 0; i < json_array_size(k->failures); i++)
        print_failure(json_array_get(k->failures, i));
    if (json_array_size(k->failures) == 0)
        puts("\nEvery result is within its bound.");
}

static void print_document(const check *k)
{
    json_t *devices = json_array();
    json_t *rows = json_array();

    for (size_t i = 0; i < k->device_count; i++)
        json_array_append_new(devices,
                              json_pack("{ss so}", "name", k->names[i], "description",
                                        json_text(qg_device_describe(k->devices[i])->description)));
    for (const report_row *row = k->rows; row < k->rows + k->row_count; row++) {
        json_t *cells = json_object();
        for (size_t column = 0; column < count_columns(k); column++)
            json_object_set_new(cells, column_name(k, column),
                                json_pack("{so sb}", "error", json_finite(row->cells[column].error),
                                          "passed", !row->cells[column].has_failed));
        json_array_append_new(rows, json_pack("{ss sI so}", "operation", row->operation, "cases",
                                              (json_int_t)row->cases, "worst", cells));
    }
    print_json(json_pack("{sb sI so sO so sO}", "passed", json_array_size(k->failures) == 0, "seed",
                         (json_int_t)k->options->seed, "devices", devices, "skipped", k->skipped,
                         "operations", rows, "failures", k->failures));
}

static int check_cases(check *k, const case_list *list)
{
    const char *only = k->options->case_name;

    k->rows = allocate(list->count, sizeof *k->rows);
    for (size_t i = 0; i < list->count; i++) {
        if (only && strcmp(only, list->cases[i].name) != 0 &&
            fnmatch(only, list->cases[i].name, 0) != 0)
            continue;
        show_progress(i, list->count, list->cases[i].name);
        check_case(k, &list->cases[i]);
    }
    if (k->row_count == 0)
        return only ? complain(EXIT_USAGE, "no case is named '%s'", only)
                    : complain(EXIT_BAD_FILE, "the model has no matrix of a supported type");
    (k->options->json ? print_document : print_table)(k);
    return k->has_mismatch ? EXIT_MISMATCH : json_array_size(k->failures) ? EXIT_FAILED : 0;
}

int run_check(const options *o)
{
    check k = {o, .failures = json_array(), .skipped = json_array()};
    qg_gguf *model = nullptr;
    case_list list = {};
    int code = open_model(o->operands[1], &model);

    if (code == 0 && model) {
        add_model_cases(&list, model, MODEL_BATCH, report_skipped);
        for (size_t i = 0; i < list.count; i++)
            ((projection_settings *)list.cases[i].settings)->most_samples = MODEL_SAMPLED_ROWS;
        add_logits_case(&list, model);
    } else if (code == 0) {
        add_built_in_cases(&list);
    }
    if (code == 0)
        code = open_devices(&k);
    if (code == 0)
        code = check_cases(&k, &list);

    for (size_t i = 0; i < k.device_count; i++)
        qg_device_close(k.devices[i]);
    json_decref(k.failures);
    json_decref(k.skipped);
    free(k.rows);
    free_cases(&list);
    qg_gguf_close(model);
    return code;
}
