/* quadriga bench --op quantize, and --op encode. The input is one checked band of rows, repeated.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "harness/chain.h"
#include "harness/conversion.h"
#include "harness/symmetric.h"

#define BAND_ROWS 128u
#define CALLS 8u

/* `reads` counts the passes over the input. */
static const struct {
    const char *name;
    qg_scheme scheme;
    unsigned reads;
    bool has_given_scales;
} schemes[] = {
    {"mxfp8", {QG_E4M3, QG_SCALE_UE8M0, QG_NATIVE, .block_rank = 1, .block = {32}}, 1},
    {"mxfp4", {QG_E2M1, QG_SCALE_UE8M0, QG_PACKED_NATIVE, .block_rank = 1, .block = {32}}, 1},
    {"q4s, blocks of 128", {QG_Q4S, QG_SCALE_F16, .block_rank = 1, .block = {128}}, 1},
    {"q2f, blocks of 64", {QG_Q2F, QG_SCALE_BF16, .block_rank = 1, .block = {64}}, 1},
    {"q8f, one given scale", {QG_Q8F}, 1, true},
    {"e5m2, one scale", {QG_E5M2, .store = QG_NATIVE}, 2},
    {"int8_rows", {QG_Q8S, .store = QG_NATIVE, .block_rank = 1, .block = {QG_WHOLE_AXIS}}, 1},
    {"e4m3, 128x128 blocks",
     {QG_E4M3, .store = QG_NATIVE, .block_rank = 2, .block = {128, 128}},
     2},
    {"q4f, packed across rows",
     {QG_Q4F, QG_SCALE_F16, .packed_dim = 1, .block_rank = 1, .block = {128}},
     1,
     true},
    {"q4s, 32x1 blocks across",
     {QG_Q4S, QG_SCALE_F16, .packed_dim = 1, .block_rank = 2, .block = {32, 1}},
     1},
};

typedef struct session {
    qg_device *device;
    qg_queue *queue;
    size_t rows;
    size_t cols;
    qg_view views[ARRAY_RESTORED]; /* each as large as the F16 input */
    json_t *results;
    bool has_mismatch;
} session;

static size_t input_bytes(const session *s)
{
    return 2 * s->rows * s->cols;
}

static qg_status repeat_into(const session *s, qg_view view, const array *band, size_t times)
{
    for (size_t i = 0; i < times; i++)
        TRY(qg_buffer_write(s->queue, view.buffer, i * band->rows * band->row_bytes,
                            array_row(band, band->data, 0), band->rows * band->row_bytes));
    return QG_OK;
}

static qg_status check_repeats(const session *s, qg_view view, const void *band, size_t bytes,
                               size_t times, bool *is_right)
{
    char *contents = allocate(times, bytes);
    qg_status status = qg_buffer_read(s->queue, view.buffer, 0, contents, times * bytes);

    for (size_t i = 0; i < times; i++)
        *is_right &= memcmp(contents + i * bytes, band, bytes) == 0;
    free(contents);
    return status;
}

/* Ends the recording of CALLS calls, and times it in turns with as many copies of the input. */
static qg_status time_against_copy(const session *s, double *seconds, double *copy_seconds)
{
    replay replays[2] = {{.queue = s->queue}, {.queue = s->queue}};
    contender contenders[2] = {{run_replay, &replays[0]}, {run_replay, &replays[1]}};
    qg_view spare = {};
    qg_status status = qg_program_end(s->queue, &replays[0].program);

    status = status ? status : qg_buffer_create(s->device, input_bytes(s), &spare.buffer);
    status = status ? status : qg_program_begin(s->queue);
    for (size_t i = 0; i < CALLS && status == QG_OK; i++)
        qg_copy(s->queue, spare, s->views[ARRAY_VALUES], input_bytes(s));
    status = status ? status : qg_program_end(s->queue, &replays[1].program);
    status = status ? status : race(contenders, 2);
    *seconds = contenders[0].seconds / CALLS;
    *copy_seconds = contenders[1].seconds / CALLS;
    qg_program_free(replays[0].program);
    qg_program_free(replays[1].program);
    qg_buffer_free(spare.buffer);
    return status;
}

static void report(session *s, const char *name, double seconds, double traffic,
                   double copy_seconds, bool is_right)
{
    double share = traffic / seconds / (2 * (double)input_bytes(s) / copy_seconds);
    double rate = 1e-9 * (double)(s->rows * s->cols) / seconds;

    s->has_mismatch |= !is_right;
    clear_progress();
    if (s->results)
        json_array_append_new(s->results,
                              json_pack("{ss sf sf sf sf sb}", "operation", name, "microseconds",
                                        1e6 * seconds, "gb_per_second", 1e-9 * traffic / seconds,
                                        "share_of_copy", share, "g_values_per_second", rate,
                                        "passed", is_right));
    else
        printf("%-26s %10.1f %8.1f %7.0f%% %10.2f %s\n", name, 1e6 * seconds,
               1e-9 * traffic / seconds, 100 * share, rate, is_right ? "ok" : "WRONG");
}

static qg_status time_scheme(session *s, size_t index, const trial *t)
{
    const array *codes = &t->arrays[ARRAY_CODES];
    const array *scales = &t->arrays[ARRAY_SCALES];
    size_t bands = s->rows / BAND_ROWS;
    size_t scale_bands = schemes[index].scheme.block_rank ? bands : 1;
    qg_quantize_params params = {schemes[index].scheme,
                                 2,
                                 {s->rows, s->cols},
                                 {s->views[ARRAY_VALUES].buffer, QG_F16},
                                 {s->views[ARRAY_CODES].buffer},
                                 {s->views[ARRAY_SCALES].buffer}};
    double seconds[2];
    bool is_right = true;

    if (index == 0) /* the seed gives every scheme the same values */
        TRY(repeat_into(s, s->views[ARRAY_VALUES], &t->arrays[ARRAY_VALUES], bands));
    if (schemes[index].has_given_scales) {
        params.given_scales = (qg_tensor){s->views[ARRAY_GIVEN].buffer, QG_F16};
        TRY(repeat_into(s, s->views[ARRAY_GIVEN], &t->arrays[ARRAY_GIVEN], scale_bands));
    }
    TRY(qg_program_begin(s->queue));
    for (size_t i = 0; i < CALLS; i++)
        qg_quantize(s->queue, &params);
    TRY(time_against_copy(s, &seconds[0], &seconds[1]));
    TRY(check_repeats(s, s->views[ARRAY_CODES], array_row(codes, codes->exact, 0), codes->row_bytes,
                      bands, &is_right));
    TRY(check_repeats(s, s->views[ARRAY_SCALES], array_row(scales, scales->exact, 0),
                      scales->row_bytes, scale_bands, &is_right));
    report(s, schemes[index].name, seconds[0],
           (double)(schemes[index].reads * input_bytes(s) + bands * codes->row_bytes +
                    scale_bands * scales->row_bytes),
           seconds[1], is_right);
    return QG_OK;
}

static qg_status time_encoder(session *s, qg_type type, const trial *t, const outcome *band)
{
    const array *blocks = &t->arrays[1];
    size_t bands = s->rows / BAND_ROWS;
    double seconds[2];
    bool is_right = !trial_judge(t, band).problem;

    TRY(repeat_into(s, s->views[ARRAY_VALUES], &t->arrays[0], bands));
    TRY(qg_program_begin(s->queue));
    for (size_t i = 0; i < CALLS; i++)
        qg_convert(s->queue, &(qg_convert_params){s->views[ARRAY_VALUES],
                                                  {s->views[ARRAY_CODES].buffer, type},
                                                  s->rows,
                                                  s->cols});
    TRY(time_against_copy(s, &seconds[0], &seconds[1]));
    TRY(check_repeats(s, s->views[ARRAY_CODES], array_row(blocks, band->arrays[1], 0),
                      BAND_ROWS * blocks->row_bytes, bands, &is_right));
    report(s, qg_type_name(type), seconds[0],
           (double)(input_bytes(s) + s->rows * blocks->row_bytes), seconds[1], is_right);
    return QG_OK;
}

static qg_status time_all(session *s, const options *o, qg_type encoded)
{
    qg_status status = QG_OK;
    trial t;

    for (size_t i = 0; i < COUNT(s->views); i++) {
        s->views[i].type = QG_F16;
        TRY(qg_buffer_create(s->device, input_bytes(s), &s->views[i].buffer));
    }
    if (strcmp(o->operation, "encode") == 0) {
        conversion_settings settings = {QG_F16, encoded, BAND_ROWS, s->cols};
        outcome band;
        make_conversion(&settings, o->seed, &t);
        status = trial_run(&t, s->device, &band);
        status = status ? status : time_encoder(s, encoded, &t, &band);
        outcome_free(&band);
        trial_free(&t);
        return status;
    }
    for (size_t i = 0; i < COUNT(schemes) && status == QG_OK; i++) {
        symmetric_settings settings = {schemes[i].scheme,
                                       {2, {BAND_ROWS, s->cols}},
                                       QG_F16,
                                       .has_given_scales = schemes[i].has_given_scales};
        show_progress(i, COUNT(schemes), schemes[i].name);
        make_symmetric(&settings, o->seed, &t);
        status = time_scheme(s, i, &t);
        trial_free(&t);
    }
    return status;
}

int run_quantizer_bench(const options *o)
{
    session s = {.rows = o->shape_count ? o->shapes[0][0] : 8192,
                 .cols = o->shape_count ? o->shapes[0][1] : 8192};
    qg_type encoded = QG_Q4_K;
    int code = refuse_other_options(o, strcmp(o->operation, "encode") == 0 ? "dtjsSoT" : "dtjsSo");

    if (code == 0 &&
        (o->operands[1] || o->shape_count > 1 || s.rows % BAND_ROWS != 0 || s.cols % 256 != 0))
        return complain(EXIT_USAGE, "--op %s takes no model, and one shape in multiples of %ux256",
                        o->operation, BAND_ROWS);
    if (code == 0 && o->type &&
        (qg_type_from_name(o->type, &encoded) != QG_OK || !qg_type_is_weights(encoded) ||
         qg_type_block(encoded) == 1))
        return complain(EXIT_USAGE, "--type: '%s' is no block format that can be encoded", o->type);
    code = code ? code : open_device(o, o->devices[0], &s.device);
    if (code != 0)
        return code;

    s.queue = qg_device_queue(s.device);
    s.results = o->json ? json_array() : nullptr;
    if (!o->json) {
        print_device(qg_device_describe(s.device));
        printf("%zux%zu F16\n%-26s %10s %8s %8s %10s\n", s.rows, s.cols, "", "us", "GB/s",
               "of copy", "G values/s");
    }
    code = complain_of(time_all(&s, o, encoded));
    if (s.results)
        print_results(qg_device_describe(s.device), s.results);
    qg_device_close(s.device);
    return code == 0 && s.has_mismatch ? complain(EXIT_MISMATCH, "a result is wrong") : code;
}
