/* quadriga generate. Prompts fill the caches in batches; then one recorded step runs until every
 * sequence has ended, and the host only reads the ids. */
#include <stdio.h>
#include <stdlib.h>

#include "commands.h"
#include "engine/decoder.h"
#include "engine/metadata.h"
#include "safe_file.h"
#include "transcript.h"

#define PROMPT_BATCH 512u
#define LOGITS_BATCH 64u
#define PENALTY_WINDOW 64u

typedef struct generation {
    const options *options;
    const qg_gguf *file;
    model model;
    decoder decoder;
    transcript transcript;
    safe_file *logits; /* NULL unless they are wanted */
    size_t pending;    /* tokens of the batch that is being gathered */
    int32_t *ids, *positions, *sequences;
} generation;

static void gather(generation *g, size_t index, size_t position)
{
    g->ids[g->pending] = g->transcript.sequences[index].prompt->ids[position];
    g->positions[g->pending] = (int32_t)position;
    g->sequences[g->pending++] = (int32_t)index;
}

static int save_logits(generation *g, size_t count)
{
    size_t bytes = 4 * count * g->model.shape.vocabulary;
    void *logits = allocate(bytes, 1);
    int code = complain_of(run_output(&g->decoder, count));

    code = code ? code
                : complain_of(
                      qg_buffer_read(g->decoder.queue, g->decoder.logits.buffer, 0, logits, bytes));
    if (code == 0 && fwrite(logits, 1, bytes, g->logits->stream) != bytes)
        code = complain(EXIT_BAD_FILE, "cannot write %s: %m", g->logits->path);
    free(logits);
    return code;
}

static int run_gathered(generation *g)
{
    size_t count = g->pending;
    int code = complain_of(write_batch(&g->decoder, g->ids, g->positions, g->sequences, count));

    g->pending = 0;
    code = code ? code : complain_of(run_layers(&g->decoder, count));
    return code == 0 && g->logits ? save_logits(g, count) : code;
}

/* A prompt's last token is left to the first step, unless its logits are wanted. */
static int read_prompts(generation *g)
{
    int code = 0;

    for (size_t i = 0; i < g->transcript.count; i++) {
        size_t count = g->transcript.sequences[i].prompt->count - (g->logits ? 0 : 1);
        for (size_t position = 0; position < count && code == 0; position++) {
            gather(g, i, position);
            code = g->pending == (g->logits ? LOGITS_BATCH : PROMPT_BATCH) ? run_gathered(g) : 0;
        }
    }
    return code ? code : run_gathered(g);
}

static qg_status upload_ids(const generation *g, int32_t *ids, size_t count, qg_view *view)
{
    *view = (qg_view){.type = QG_I32};
    qg_status status = qg_buffer_create(g->model.device, 4 * count, &view->buffer);

    status = status ? status : qg_buffer_write(g->decoder.queue, view->buffer, 0, ids, 4 * count);
    free(ids);
    return status;
}

/* Copies of one prompt draw from streams 0, 1..., so the first is what the prompt gives alone. */
static qg_status prepare_step(generation *g, qg_program **step)
{
    const transcript *t = &g->transcript;
    qg_sample_params sampling = g->options->sampling;
    int32_t *streams = allocate(t->count, sizeof *streams);

    for (size_t i = 0; i < t->count; i++) {
        gather(g, i, t->sequences[i].prompt->count - 1);
        streams[i] = (int32_t)(i / g->options->prompt_count);
    }
    TRY(upload_ids(g, streams, t->count, &sampling.streams));
    int32_t *history = allocate(t->count * PENALTY_WINDOW, sizeof *history);
    for (size_t i = 0; i < t->count; i++) {
        const token_list *prompt = t->sequences[i].prompt;
        for (size_t position = 0; position < MAX(prompt->count, PENALTY_WINDOW); position++)
            history[i * PENALTY_WINDOW + position % PENALTY_WINDOW] =
                position < prompt->count ? prompt->ids[position] : -1;
    }
    TRY(upload_ids(g, history, t->count * PENALTY_WINDOW, &sampling.history));
    TRY(write_batch(&g->decoder, g->ids, g->positions, g->sequences, t->count));
    sampling.window = PENALTY_WINDOW;
    sampling.seed = g->options->seed;
    sampling.advances = true;
    return record_step(&g->decoder, sampling, step);
}

static void take_id(const generation *g, sequence *s, int32_t id)
{
    if (id == file_number(g->file, "tokenizer.ggml.eos_token_id", -1) ||
        id == file_number(g->file, "tokenizer.ggml.eot_token_id", -1)) {
        s->ending = "end_token";
        return;
    }
    s->made.ids[s->made.count++] = id;
    if (s->made.count == g->options->tokens)
        s->ending = "length";
    else if (s->prompt->count + s->made.count > g->decoder.settings.capacity)
        s->ending = "context";
}

static int run_steps(generation *g)
{
    transcript *t = &g->transcript;
    size_t capacity = g->decoder.settings.capacity;
    qg_program *step = nullptr;
    qg_status status = g->options->tokens ? prepare_step(g, &step) : QG_OK;
    bool is_full = false;

    for (sequence *s = t->sequences; s < t->sequences + t->count; s++) {
        s->made.ids = allocate(MIN(g->options->tokens, capacity), sizeof *s->made.ids);
        s->ending = g->options->tokens ? nullptr : "length";
    }
    for (show_transcript(t); t->showing < t->count && status == QG_OK && !ferror(stdout);
         show_transcript(t)) {
        status = qg_program_run(step);
        status = status ? status
                        : qg_buffer_read(g->decoder.queue, g->decoder.ids.buffer, 0, g->ids,
                                         4 * t->count);
        for (size_t i = 0; i < t->count && status == QG_OK; i++) {
            if (!t->sequences[i].ending)
                take_id(g, &t->sequences[i], g->ids[i]);
            is_full |= t->sequences[i].prompt->count + t->sequences[i].made.count > capacity &&
                       t->sequences[i].made.count < g->options->tokens;
        }
    }
    if (is_full)
        complain(0, "stopped early: the context of %zu tokens is full", capacity);
    return complain_of(status);
}

static int open_context(generation *g)
{
    const options *o = g->options;
    const transcript *t = &g->transcript;
    size_t context = o->context ? o->context : g->model.shape.context;
    decoder_settings settings = {
        t->count, MIN(context, t->longest_prompt + o->tokens), MAX(t->count, PROMPT_BATCH),
        MAX(t->count, g->logits ? LOGITS_BATCH : 1), o->projection.precision};

    if (t->longest_prompt > context)
        return complain(EXIT_USAGE,
                        "the prompt has %zu tokens, and the context holds %zu; --context sets that",
                        t->longest_prompt, context);
    g->ids = allocate(3 * settings.most_tokens, sizeof *g->ids);
    g->positions = g->ids + settings.most_tokens;
    g->sequences = g->positions + settings.most_tokens;
    return complain_of(open_decoder(&g->model, settings, &g->decoder));
}

int run_generate(const options *o)
{
    generation g = {o};
    safe_file logits = {o->logits, o->force};
    qg_gguf *file = nullptr;
    qg_device *device = nullptr;

    if (o->prompt_count == 0)
        return complain(EXIT_USAGE, "generate needs -p TEXT or --ids; see --help");
    if (o->batch_count > 1 || (o->batch_count && o->batches[0] < o->prompt_count))
        return complain(EXIT_USAGE, "--batch takes one number here, no less than the prompts");
    int code = open_model(o->operands[1], &file);
    g.file = file;
    code = code ? code : open_device(o, o->devices[0], &device);
    code = code ? code : load_model_file(device, file, &g.model);
    code = code ? code : open_transcript(o, file, g.model.shape.vocabulary, &g.transcript);
    code = code || !o->logits ? code : safe_file_open(&logits, o->operands[1]);
    g.logits = logits.stream ? &logits : nullptr;
    code = code ? code : open_context(&g);
    code = code ? code : read_prompts(&g);
    code = g.logits ? safe_file_close(g.logits, code) : code;
    code = code ? code : run_steps(&g);
    free(g.ids);
    close_transcript(&g.transcript);
    close_decoder(&g.decoder);
    free_model(&g.model);
    qg_device_close(device);
    qg_gguf_close(file);
    return code;
}
