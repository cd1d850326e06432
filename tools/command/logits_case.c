#include "logits_case.h"

#include <math.h>
#include <stdlib.h>

#include "engine/decoder.h"
#include "output.h"

#define TOKENS 16u
#define COMMON_IDS 4096u /* rare tokens in a row would make a model's output erratic */
/* After the first layer, activations round to other codes on each device, so two devices differ by
 * about as much as either does from unquantized activations. */
#define LOGITS_BOUND 0.1

typedef struct logits_settings {
    const qg_gguf *file;
    size_t vocabulary;
} logits_settings;

enum { IDS, LOGITS };

/* Leaves the logits in a view. The model stays on the device. */
static qg_status run_model(const trial *t, qg_device *device, qg_precision precision,
                           qg_view logits)
{
    const logits_settings *s = t->settings;
    int32_t positions[TOKENS];
    int32_t sequences[TOKENS] = {};
    model m = {};
    decoder d = {};

    for (size_t i = 0; i < TOKENS; i++)
        positions[i] = (int32_t)i;
    qg_status status = load_model_file(device, s->file, &m) == 0 ? QG_OK : QG_BAD_FILE;
    status =
        status ? status : open_decoder(&m, (decoder_settings){1, TOKENS, TOKENS, 0, precision}, &d);
    status = status ? status
                    : write_batch(&d, array_row(&t->arrays[IDS], t->arrays[IDS].data, 0), positions,
                                  sequences, TOKENS);
    decoder redirected = d;
    redirected.logits = (qg_view){logits.buffer, QG_F32, logits.offset};
    status = status ? status : run_layers(&redirected, TOKENS);
    status = status ? status : run_output(&redirected, TOKENS);
    close_decoder(&d);
    free_model(&m);
    return status;
}

static qg_status enqueue(const trial *t, const placement *placed, [[maybe_unused]] qg_queue *queue)
{
    return run_model(t, placed->device, QG_PRECISION_Q8, placed->views[LOGITS]);
}

/* The right values are the CPU's, with unquantized activations. */
static void make_logits(const void *settings, uint64_t seed, trial *t)
{
    const logits_settings *s = settings;
    random_source source = {seed};
    qg_device *cpu = nullptr;
    qg_view view = {};

    *t = (trial){settings, enqueue};
    array *ids = trial_add_array(t, IDS, QG_I32, 1, TOKENS, false);
    for (size_t i = 0; i < TOKENS; i++)
        array_set(ids, 0, i, (double)(random_bits(&source) % MIN(s->vocabulary, COMMON_IDS)));
    array *logits = trial_add_array(t, LOGITS, QG_F32, 1, TOKENS * s->vocabulary, false);
    array_expect_values(logits, logits->cols, LOGITS_BOUND, LOGITS_BOUND);
    bool has_run = qg_device_open(&(qg_device_params){"cpu"}, &cpu) == QG_OK &&
                   qg_buffer_create(cpu, logits->row_bytes, &view.buffer) == QG_OK &&
                   run_model(t, cpu, QG_PRECISION_FLOAT, view) == QG_OK;
    for (size_t i = 0; i < TOKENS * s->vocabulary; i++)
        logits->expected[0].values[i] =
            has_run ? ((const float *)qg_buffer_native(view.buffer))[i] : NAN;
    qg_device_close(cpu);
}

void add_logits_case(case_list *list, const qg_gguf *file)
{
    const qg_gguf_tensor *tensor = nullptr;
    model_shape shape;
    char *problem = read_model_shape(file, &shape);

    for (size_t i = 0; !problem && (tensor = qg_gguf_tensor_at(file, i)); i++) {
        if (!qg_type_is_weights(tensor->type))
            problem = format_text("it has weights of type %s", qg_type_name(tensor->type));
    }
    if (problem)
        complain(0, "skipped the whole model's logits: %s", problem);
    else
        add_case(list, format_text("logits"), format_text("whole-model logits"), make_logits,
                 &(logits_settings){file, shape.vocabulary}, sizeof(logits_settings));
    free(problem);
}
