/* quadriga bench */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "harness/chain.h"

typedef struct bench {
    const options *options;
    qg_device *device;
    const size_t *batches;
    size_t batch_count;
    json_t *rows; /* NULL for a table */
    bool has_mismatch;

    /* Of the case in hand. */
    chain chain;
    double floor_seconds;
    trial trial;
    placement placed;
} bench;

static qg_status run_calls(void *context)
{
    bench *b = context;

    TRY(chain_enqueue(&b->chain, &b->trial, &b->placed));
    return qg_queue_finish(qg_device_queue(b->device));
}

static void report(bench *b, const test_case *c, double seconds, verdict v)
{
    const projection_settings *s = c->settings;
    const qg_weights_info *weights = qg_weights_describe(b->chain.matrices[0][0].weights);
    char *operation = describe_projection(s);
    char *name = printable(s->tensors[0] ? c->name : "");
    char *shape = format_text("%zux%zu", s->rows, s->cols);
    double bytes = (double)b->chain.bytes;

    b->has_mismatch |= v.problem != nullptr;
    clear_progress();
    if (b->rows)
        json_array_append_new(
            b->rows,
            json_pack("{so ss sI sI sI ss sf sf sf sf so sb sf sf}", "case", json_text(c->name),
                      "operation", operation, "rows", (json_int_t)s->rows, "cols",
                      (json_int_t)s->cols, "batch", (json_int_t)s->batch, "variant",
                      weights->variant, "microseconds", 1e6 * seconds, "gb_per_second",
                      1e-9 * bytes / seconds, "floor_microseconds", 1e6 * b->floor_seconds,
                      "share_of_floor", b->floor_seconds / seconds, "error", json_finite(v.error),
                      "passed", !v.problem, "upload_gb_per_second",
                      1e-9 * bytes / b->chain.upload_seconds, "device_size_ratio",
                      (double)weights->device_bytes / (double)matrix_bytes(&b->trial.matrices[0])));
    else
        printf("%-26s %12s %5zu %10.2f %8.1f %7.0f%% %9.1e %-5s %s\n", operation, shape, s->batch,
               1e6 * seconds, 1e-9 * bytes / seconds, 100 * b->floor_seconds / seconds, v.error,
               v.problem ? "WRONG" : "ok", name);
    free(operation);
    free(name);
    free(shape);
}

/* The floor takes turns with the first batch, since a host's memory changes speed with its load. */
static qg_status time_batch(bench *b, const test_case *c, bool is_first)
{
    replay recorded = {.queue = qg_device_queue(b->device)};
    contender ours =
        b->options->direct ? (contender){run_calls, b} : (contender){run_replay, &recorded};
    outcome result = {};
    qg_status status = chain_place(&b->chain, &b->trial, &b->placed);

    if (status == QG_OK)
        status = chain_record(&b->chain, &b->trial, &b->placed, &recorded.program);
    if (status == QG_OK)
        status = is_first ? chain_read_floor(&b->chain, &ours, &b->floor_seconds) : race(&ours, 1);
    if (status == QG_OK)
        status = trial_collect(&b->trial, &b->placed, &result);
    if (status == QG_OK)
        report(b, c, ours.seconds / (double)b->chain.copies, trial_judge(&b->trial, &result));
    outcome_free(&result);
    qg_program_free(recorded.program);
    trial_unload(&b->placed);
    return status;
}

static qg_status time_case(bench *b, const test_case *c, size_t index, size_t count)
{
    qg_status status = QG_OK;

    for (size_t i = 0; i < b->batch_count && status == QG_OK; i++) {
        show_progress(index * b->batch_count + i, count * b->batch_count, c->name);
        ((projection_settings *)c->settings)->batch = b->batches[i];
        c->make(c->settings, b->options->seed, &b->trial);
        if (i == 0)
            status = chain_open(&b->trial, b->device, &b->chain);
        if (status == QG_OK)
            status = time_batch(b, c, i == 0);
        trial_free(&b->trial);
    }
    chain_close(&b->chain);
    return status;
}

static int time_cases(bench *b, const case_list *list)
{
    const qg_device_info *info = qg_device_describe(b->device);
    qg_status status = QG_OK;

    if (b->options->json) {
        b->rows = json_array();
    } else {
        print_device(info);
        printf("%-26s %12s %5s %10s %8s %8s %9s\n", "operation", "shape", "batch", "us", "GB/s",
               "of floor", "error");
    }
    for (size_t i = 0; i < list->count && status == QG_OK; i++)
        status = time_case(b, &list->cases[i], i, list->count);
    if (b->rows)
        print_results(info, b->rows);
    if (status == QG_OK && b->has_mismatch)
        return complain(EXIT_MISMATCH, "a result is wrong; `quadriga check` says more");
    return complain_of(status);
}

int run_bench(const options *o)
{
    static const size_t usual_batches[] = {1, 4, 16};
    bench b = {o, .batches = o->batch_count ? o->batches : usual_batches,
               .batch_count = o->batch_count ? o->batch_count : COUNT(usual_batches)};
    qg_gguf *model = nullptr;
    case_list list = {};

    if (o->decode)
        return run_decode_bench(o);
    if (o->operation && strcmp(o->operation, "attention") == 0)
        return run_attention_bench(o);
    if (o->context)
        return complain(EXIT_USAGE, "--context goes with --decode or --op attention");
    if (o->operation &&
        (strcmp(o->operation, "quantize") == 0 || strcmp(o->operation, "encode") == 0))
        return run_quantizer_bench(o);
    int code = open_model(o->operands[1], &model);
    if (code == 0)
        code = open_device(o, o->devices[0], &b.device);
    if (code == 0)
        code = list_bench_cases(o, model, b.device, &list);
    if (code == 0)
        code = time_cases(&b, &list);
    free_cases(&list);
    qg_device_close(b.device);
    qg_gguf_close(model);
    return code;
}
