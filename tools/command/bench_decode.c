/* quadriga bench --decode, and --op attention. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "engine/decoder.h"
#include "harness/chain.h"
#include "harness/layers.h"
#include "harness/reference.h"
#include "mix.h"

#define STEPS 4u /* in one timing */
#define ATTENTION_CALLS 8u
#define MOST_KINDS 16u

static const model_shape llama3_8b = {32,  4096,   14336, 32,    8,
                                      128, 128256, 8192,  1e-5f, {128, .theta = 5e5}};

/* Tensors of one type and shape share their values on the host, and get a copy each on the device.
 */
typedef struct random_tensors {
    qg_gguf_tensor kinds[MOST_KINDS];
    size_t count;
    random_source source;
} random_tensors;

static const qg_gguf_tensor *find_random(void *context, const char *name, size_t rows, size_t cols)
{
    random_tensors *r = context;
    bool has_more_bits =
        strcmp(name, "output.weight") == 0 ||
        ((strstr(name, "attn_v.") || strstr(name, "ffn_down")) &&
         layer_has_more_bits(strtoul(name + strlen("blk."), nullptr, 10), llama3_8b.layers));
    qg_type type = rows == 1 ? QG_F32 : has_more_bits ? QG_Q6_K : QG_Q4_K;

    if (strstr(name, ".bias") || strstr(name, "attn_q_norm") || strstr(name, "attn_k_norm"))
        return nullptr;
    for (const qg_gguf_tensor *kind = r->kinds; kind < r->kinds + r->count; kind++) {
        if (kind->type == type && kind->rows == rows && kind->dims[0] == cols)
            return kind;
    }
    qg_weights_params made = matrix_random(type, rows, cols, (matrix_options){}, &r->source).params;
    for (size_t col = 0; col < cols && rows == 1; col++)
        ((float *)made.data)[col] += 1;
    r->kinds[r->count] = (qg_gguf_tensor){"", type, 2, {cols, rows}, rows, made.data, made.bytes};
    return &r->kinds[r->count++];
}

static int load_random_model(const options *o, qg_device *device, model *m)
{
    random_tensors r = {.source = {o->seed}};
    int code = load_model(device, &llama3_8b, find_random, &r, m);

    for (size_t i = 0; i < r.count; i++)
        free((void *)r.kinds[i].data);
    return code;
}

typedef struct timing {
    const char *operation;
    size_t batch;
    size_t context;
    size_t bytes; /* that it must read */
    double seconds;
    double floor_seconds;
    bool is_right;
} timing;

static json_t *start_table(const options *o, const qg_device *device)
{
    if (o->json)
        return json_array();
    print_device(qg_device_describe(device));
    printf("%-10s %5s %8s %10s %10s %8s %8s\n", "operation", "batch", "context", "us", "tokens/s",
           "GB/s", "of floor");
    return nullptr;
}

/* `calls` is how many operations one run of the contender does. */
static qg_status time_beside_floor(qg_device *device, contender ours, size_t calls, timing *t)
{
    TRY(chain_read_floor(&(chain){device, calls, t->bytes}, &ours, &t->floor_seconds));
    t->seconds = ours.seconds / (double)calls;
    return QG_OK;
}

static int report(json_t *results, timing t)
{
    double rate = (double)t.batch / t.seconds;
    double bandwidth = 1e-9 * (double)t.bytes / t.seconds;

    if (results)
        json_array_append_new(
            results,
            json_pack("{ss sI sI sf sf sf sf sb}", "operation", t.operation, "batch",
                      (json_int_t)t.batch, "context", (json_int_t)t.context, "microseconds",
                      1e6 * t.seconds, "tokens_per_second", rate, "gb_per_second", bandwidth,
                      "share_of_floor", t.floor_seconds / t.seconds, "passed", t.is_right));
    else
        printf("%-10s %5zu %8zu %10.1f %10.1f %8.1f %7.0f%% %s\n", t.operation, t.batch, t.context,
               1e6 * t.seconds, rate, bandwidth, 100 * t.floor_seconds / t.seconds,
               t.is_right ? "ok" : "WRONG");
    return t.is_right ? 0
                      : complain(EXIT_MISMATCH, "a result is wrong; `quadriga check` says more");
}

typedef struct stepping {
    decoder decoder;
    qg_program *step;
    int32_t *ids;
} stepping;

/* As in generation, the host reads each step's ids before it starts the next. */
static qg_status run_steps(void *context)
{
    stepping *s = context;

    for (size_t i = 0; i < STEPS; i++) {
        TRY(qg_program_run(s->step));
        TRY(qg_buffer_read(s->decoder.queue, s->decoder.ids.buffer, 0, s->ids,
                           4 * s->decoder.settings.sequences));
    }
    return QG_OK;
}

/* Every sequence is at its last position, after random keys and values. */
static qg_status fill_context(stepping *s, size_t layer_bytes, random_source *source)
{
    const decoder *d = &s->decoder;
    size_t batch = d->settings.sequences;
    matrix noise = matrix_random(QG_F16, 1, layer_bytes / 2, (matrix_options){}, source);
    qg_status status = QG_OK;

    for (size_t i = 0; i < d->model->shape.layers && status == QG_OK; i++)
        status =
            qg_buffer_write(d->queue, d->caches[i].keys.buffer, 0, noise.params.data, layer_bytes);
    matrix_free(&noise);
    for (size_t i = 0; i < batch; i++) {
        s->ids[i] = (int32_t)(random_bits(source) % d->model->shape.vocabulary);
        s->ids[batch + i] = (int32_t)d->settings.capacity - 1;
        s->ids[2 * batch + i] = (int32_t)i;
    }
    return status ? status : write_batch(d, s->ids, s->ids + batch, s->ids + 2 * batch, batch);
}

/* Whether each id is the first maximum of logits that are all finite. */
static qg_status check_choices(const stepping *s, bool *is_right)
{
    size_t vocabulary = s->decoder.model->shape.vocabulary;
    size_t count = s->decoder.settings.sequences * vocabulary;
    float *logits = allocate(count, sizeof *logits);
    qg_status status =
        qg_buffer_read(s->decoder.queue, s->decoder.logits.buffer, 0, logits, 4 * count);

    *is_right = true;
    for (size_t i = 0; i < count && *is_right; i++) {
        size_t id = (size_t)s->ids[i / vocabulary];
        *is_right = id < vocabulary && isfinite(logits[i]) &&
                    logits[i] <= logits[i / vocabulary * vocabulary + id];
    }
    free(logits);
    return status;
}

static int time_steps(const options *o, const model *m, size_t batch, json_t *results)
{
    timing t = {"step", batch, o->context ? o->context : 512};
    size_t layer_bytes = 4 * batch * t.context * m->shape.kv_heads * m->shape.head_size;
    stepping s = {.ids = allocate(3 * batch, sizeof *s.ids)};

    qg_status status = open_decoder(
        m, (decoder_settings){batch, t.context, batch, batch, o->projection.precision}, &s.decoder);

    t.bytes = m->step_bytes + m->shape.layers * layer_bytes;
    status = status ? status : fill_context(&s, layer_bytes, &(random_source){o->seed});
    status = status ? status : record_step(&s.decoder, (qg_sample_params){}, &s.step);
    status = status ? status : time_beside_floor(m->device, (contender){run_steps, &s}, STEPS, &t);
    status = status ? status : check_choices(&s, &t.is_right);

    qg_program_free(s.step);
    close_decoder(&s.decoder);
    free(s.ids);
    return status ? complain_of(status) : report(results, t);
}

int run_decode_bench(const options *o)
{
    static const size_t usual_batches[] = {1, 8};
    qg_gguf *file = nullptr;
    qg_device *device = nullptr;
    model m = {};
    int code = refuse_other_options(o, "dtjsbPEC");

    code = code ? code : open_model(o->operands[1], &file);
    code = code ? code : open_device(o, o->devices[0], &device);
    code = code   ? code
           : file ? load_model_file(device, file, &m)
                  : load_random_model(o, device, &m);
    json_t *results = code ? nullptr : start_table(o, device);
    for (size_t i = 0; i < (o->batch_count ? o->batch_count : COUNT(usual_batches)) && code == 0;
         i++)
        code = time_steps(o, &m, (o->batch_count ? o->batches : usual_batches)[i], results);
    if (results)
        print_results(qg_device_describe(device), results);
    free_model(&m);
    qg_device_close(device);
    qg_gguf_close(file);
    return code;
}

static int time_attention(const options *o, qg_device *device, size_t batch, json_t *results)
{
    timing t = {"attention", batch, o->context ? o->context : 8192};
    attention_settings s = {llama3_8b.heads, llama3_8b.kv_heads, llama3_8b.head_size,
                            batch,           t.context,          .decoded = batch};
    replay calls = {.queue = qg_device_queue(device)};

    outcome result = {};
    placement placed;
    trial attention;

    t.bytes = 4 * batch * t.context * s.kv_heads * s.head_size;
    if (batch > COUNT(s.ends) || t.bytes > qg_device_describe(device)->memory_bytes / 8)
        return complain(EXIT_USAGE,
                        "--op attention takes a batch of up to %zu, whose cache fits an eighth of "
                        "the device's memory",
                        COUNT(s.ends));
    for (size_t i = 0; i < batch; i++)
        s.ends[i] = (int32_t)t.context - 1;
    make_attention(&s, o->seed, &attention);
    qg_status status = trial_place(&attention, device, &placed);
    status = status ? status : qg_program_begin(calls.queue);
    for (size_t i = 0; i < ATTENTION_CALLS && status == QG_OK; i++)
        attention.enqueue(&attention, &placed, calls.queue);
    status = status ? status : qg_program_end(calls.queue, &calls.program);
    status = status
                 ? status
                 : time_beside_floor(device, (contender){run_replay, &calls}, ATTENTION_CALLS, &t);
    status = status ? status : trial_collect(&attention, &placed, &result);
    t.is_right = status == QG_OK && !trial_judge(&attention, &result).problem;

    outcome_free(&result);
    qg_program_free(calls.program);
    trial_unload(&placed);
    trial_free(&attention);
    return status ? complain_of(status) : report(results, t);
}

int run_attention_bench(const options *o)
{
    qg_device *device = nullptr;
    int code = o->operands[1] ? complain(EXIT_USAGE, "--op attention takes no model")
                              : refuse_other_options(o, "dtjsboC");

    code = code ? code : open_device(o, o->devices[0], &device);
    json_t *results = code ? nullptr : start_table(o, device);
    for (size_t i = 0; i < MAX(o->batch_count, 1) && code == 0; i++)
        code = time_attention(o, device, o->batch_count ? o->batches[i] : 8, results);
    if (results)
        print_results(qg_device_describe(device), results);
    qg_device_close(device);
    return code;
}
