/* Times Quadriga and ggml in turns on the same weights, and compares their results.
 * It takes the options of `quadriga bench`; its default batches are the decode suite's. */
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command/options.h"
#include "ggml_chain.h"
#include "ggml_encoders.h"
#include "ggml_layers.h"

#define PEER_SETTINGS 2u
#define MOST_DIFFERENCE 0.05 /* both sides round activations to 8 bits, each in its own way */

typedef struct match {
    options options;
    qg_device *device;
    ggml_backend_t backend;
    chain chain;
    peer_weights weights[PEER_SETTINGS]; /* plain and repacked */
    size_t weight_count;
    double log_ratios[MOST_LISTED]; /* summed for each batch */
    double worst_ratio;
    bool has_mismatch;
} match;

static void require(qg_status status)
{
    if (status != QG_OK)
        exit(complain_of(status));
}

static void load_peer(match *m, const trial *t)
{
    for (size_t i = 0; i < PEER_SETTINGS; i++) {
        if (peer_load(m->backend, i == 1, t, m->chain.copies, &m->weights[m->weight_count]))
            m->weight_count++;
        else
            peer_unload(&m->weights[m->weight_count]);
    }
    if (m->weight_count == 0)
        exit(complain(EXIT_USAGE, "ggml cannot multiply these weights"));
}

/* The peer runs repacked and not on the CPU, fused and not on a GPU, and keeps its better time. */
static void time_cell(match *m, const trial *t, size_t column)
{
    const projection_settings *s = t->settings;
    size_t settings = m->weight_count > 1 || s->norm ? 2 : 1;
    replay ours = {.queue = qg_device_queue(m->device)};
    contender contenders[1 + PEER_SETTINGS] = {{run_replay, &ours}};
    peer_graph graphs[PEER_SETTINGS];
    placement placed;
    outcome result = {};

    require(chain_place(&m->chain, t, &placed));
    require(chain_record(&m->chain, t, &placed, &ours.program));
    for (size_t i = 0; i < settings; i++) {
        peer_build(m->backend, &m->weights[i < m->weight_count ? i : 0], t, i < m->weight_count,
                   &graphs[i]);
        contenders[1 + i] = (contender){peer_run, &graphs[i]};
    }
    require(race(contenders, 1 + settings));
    require(trial_collect(t, &placed, &result));

    double scale = 1e6 / (double)m->chain.copies;
    double peer_seconds = fmin(contenders[1].seconds, contenders[settings].seconds);
    double ratio = peer_seconds / contenders[0].seconds;
    const void *ours_y = array_row(&t->arrays[ARRAY_Y], result.arrays[ARRAY_Y], 0);
    bool is_wrong =
        trial_judge(t, &result).problem || !(peer_difference(&graphs[0], ours_y) < MOST_DIFFERENCE);
    int decimals = scale * peer_seconds < 1000 && scale * contenders[0].seconds < 100 ? 1 : 0;
    printf(" %.*f / %.*f%s |", decimals, scale * contenders[0].seconds, decimals,
           scale * peer_seconds, is_wrong ? " WRONG" : "");
    m->has_mismatch |= is_wrong;
    m->log_ratios[column] += log(ratio);
    m->worst_ratio = fmin(m->worst_ratio, ratio);

    for (size_t i = 0; i < settings; i++)
        peer_free(&graphs[i]);
    outcome_free(&result);
    qg_program_free(ours.program);
    trial_unload(&placed);
}

static void time_row(match *m, const test_case *c)
{
    projection_settings *s = c->settings;

    for (size_t column = 0; column < m->options.batch_count; column++) {
        trial t;
        s->batch = m->options.batches[column];
        c->make(s, m->options.seed, &t);
        if (column == 0) {
            double floor_seconds = 0;
            char *operation = describe_projection(s);
            require(chain_open(&t, m->device, &m->chain));
            require(chain_read_floor(&m->chain, nullptr, &floor_seconds));
            load_peer(m, &t);
            printf("| %s %zux%zu | %.1f |", operation, s->rows, s->cols, 1e6 * floor_seconds);
            free(operation);
        }
        time_cell(m, &t, column);
        trial_free(&t);
    }
    puts("");
    fflush(stdout);
    chain_close(&m->chain);
    while (m->weight_count > 0)
        peer_unload(&m->weights[--m->weight_count]);
}

static void time_table(match *m, const case_list *list)
{
    const qg_device_info *info = qg_device_describe(m->device);
    const options *o = &m->options;
    double running = 0;

    printf("%s (%s, %u units) / ggml %s %s, microseconds\n\n| Batch | Floor |",
           o->devices[0] ? o->devices[0] : info->name, info->description, info->units,
           peer_version(), ggml_backend_name(m->backend));
    for (size_t i = 0; i < o->batch_count; i++)
        printf(" %zu |", o->batches[i]);
    for (size_t i = 0; i < o->batch_count + 2; i++)
        printf(i ? "---|" : "\n|---|");
    puts("");
    for (size_t i = 0; i < list->count; i++)
        time_row(m, &list->cases[i]);
    printf("| Mean at this batch | |");
    for (size_t i = 0; i < o->batch_count; i++)
        printf(" %.2fx |", exp(m->log_ratios[i] / (double)list->count));
    printf("\n| Mean up to this batch | |");
    for (size_t i = 0; i < o->batch_count; i++) {
        running += m->log_ratios[i];
        printf(" %.2fx |", exp(running / (double)(list->count * (i + 1))));
    }
    printf("\n\nWorst cell: %.2fx\n", m->worst_ratio);
}

int main(int argc, char **argv)
{
    static match m = {.worst_ratio = INFINITY};
    options *o = &m.options;
    qg_gguf *model = nullptr;
    case_list list = {};

    setlocale(LC_CTYPE, "C.UTF-8");
    int code = parse_options(argc, argv, o);
    code = code ? code : refuse_other_options(o, "dtsSTboPKI");
    code = code ? code : open_model(o->operands[0], &model);
    code = code ? code : open_device(o, o->devices[0], &m.device);

#ifdef HAS_PEER_ENCODERS
    if (code == 0 && o->operation && strcmp(o->operation, "encode") == 0)
        return complain_of(compare_encoders(o, model, m.device));
#endif

    bool times_layers = o->operation && strcmp(o->operation, "layers") == 0;
    code = code || times_layers ? code : list_bench_cases(o, model, m.device, &list);
    if (code != 0)
        return code;

    m.backend = peer_open(qg_device_describe(m.device));
    if (!m.backend)
        return complain(EXIT_NO_DEVICE, "ggml has no backend for this device; GGML_BACKEND_DIR "
                                        "names the folder of its modules");
    for (size_t batch = o->batch_count ? SIZE_MAX : 1; batch <= 64; batch *= 2)
        o->batches[o->batch_count++] = batch;

    if (times_layers)
        code = compare_layers(o, m.device, m.backend);
    else
        time_table(&m, &list);
    ggml_backend_free(m.backend);
    free_cases(&list);
    qg_device_close(m.device);
    qg_gguf_close(model);
    return m.has_mismatch ? EXIT_MISMATCH : code;
}
