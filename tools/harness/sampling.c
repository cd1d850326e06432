/* Trials of the sampler. An id is right if the float64 distribution keeps it, and its share of that
 * lies within the bound of the draw. Devices must choose the same. */
#include <math.h>
#include <stdlib.h>

#include "layers.h"
#include "reference.h"

#define DRAW_BOUND 1e-4
#define SEED 0x123456789ABCDEFu

enum { LOGITS, IDS, STREAMS, POSITIONS, HISTORY };

typedef struct sampling_settings {
    qg_sample_params params; /* without views */
    qg_type type;
    double step; /* logits are multiples of it, and so have ties */
} sampling_settings;

typedef struct candidate {
    size_t id;
    double value; /* a logit, and then a probability */
} candidate;

static qg_status enqueue(const trial *t, const placement *placed, qg_queue *queue)
{
    qg_sample_params params = ((const sampling_settings *)t->settings)->params;

    params.logits = placed->views[LOGITS];
    params.ids = placed->views[IDS];
    params.streams = placed->views[STREAMS];
    params.positions = placed->views[POSITIONS];
    params.history = placed->views[HISTORY];
    params.seed = SEED;
    return qg_sample(queue, &params);
}

/* As docs/numerics.md defines it. */
static double draw_for(uint32_t stream, uint32_t position)
{
    const uint32_t parts[] = {(uint32_t)SEED + 0x9E3779B9u, SEED >> 32, stream,
                              position * 0x9E3779B9u};
    uint32_t hash = 0;

    for (size_t i = 0; i < COUNT(parts); i++) {
        hash += parts[i];
        for (size_t round = 0; round < 2; round++)
            hash = (hash ^ hash >> (round ? 13 : 16)) * (round ? 0xC2B2AE35u : 0x85EBCA6Bu);
        hash ^= hash >> 16;
    }
    return ldexp(hash >> 8, -24);
}

static int compare_candidates(const void *first, const void *second)
{
    const candidate *a = first;
    const candidate *b = second;
    return a->value != b->value ? (a->value < b->value) - (a->value > b->value)
                                : (a->id > b->id) - (a->id < b->id);
}

/* Best first. */
static candidate *rank(const trial *t, size_t token)
{
    const qg_sample_params *p = t->settings;
    candidate *ranked = allocate(p->vocabulary, sizeof *ranked);

    for (size_t id = 0; id < p->vocabulary; id++)
        ranked[id] = (candidate){id, fmax(array_get(&t->arrays[LOGITS], token, id), -INFINITY)};
    for (size_t i = 0; i < p->window; i++) {
        size_t id = (size_t)(int64_t)array_get(&t->arrays[HISTORY], token, i);
        float logit = id < p->vocabulary ? (float)array_get(&t->arrays[LOGITS], token, id) : NAN;
        if (!isnan(logit))
            ranked[id].value = logit > 0 ? logit / p->penalty : logit * p->penalty;
    }
    qsort(ranked, p->vocabulary, sizeof *ranked, compare_candidates);
    return ranked;
}

/* Returns how many stay, and leaves their probabilities. */
static size_t filter(const qg_sample_params *p, candidate *ranked)
{
    size_t count = p->top_k ? MIN(p->top_k, p->vocabulary) : p->vocabulary;
    double largest = ranked[0].value;
    double total = 0;
    double kept = 0;
    size_t taken = 0;

    while (count < p->vocabulary && ranked[count].value == ranked[count - 1].value)
        count++;
    for (size_t i = 0; i < count; i++)
        total += ranked[i].value = exp((ranked[i].value - largest) / p->temperature);
    while (taken < count && kept < total * (p->top_p > 0 ? p->top_p : 1))
        kept += ranked[taken++].value;
    for (size_t i = 0; i < taken; i++)
        ranked[i].value /= kept;
    return taken;
}

static double miss_of(const trial *t, size_t token, size_t id)
{
    const qg_sample_params *p = t->settings;
    candidate *ranked = rank(t, token);
    double miss = id == ranked[0].id ? 0 : INFINITY;

    if (p->temperature > 0) {
        double draw = draw_for((uint32_t)array_get(&t->arrays[STREAMS], 0, token),
                               (uint32_t)array_get(&t->arrays[POSITIONS], 0, token));
        double own = 0;
        for (size_t i = filter(p, ranked); i-- > 0;) {
            draw -= ranked[i].id < id ? ranked[i].value : 0;
            own = ranked[i].id == id ? ranked[i].value : own;
        }
        miss = own > 0 ? fmax(fmax(-draw, draw - own), 0) : INFINITY;
    }
    free(ranked);
    return miss;
}

static verdict judge(const trial *t, const outcome *result)
{
    const array *ids = &t->arrays[IDS];
    verdict worst = {.bound = DRAW_BOUND, .array = IDS};

    for (size_t token = 0; token < ids->cols; token++) {
        double id = get_element(QG_I32, array_row(ids, result->arrays[IDS], 0), token);
        double miss = miss_of(t, token, (size_t)(int64_t)id);
        if (miss > worst.error)
            worst = (verdict){
                miss, DRAW_BOUND, miss > DRAW_BOUND ? "the id is not the one drawn" : nullptr,
                IDS,  0,          token,
                id,   NAN};
    }
    return worst;
}

/* Histories hold the best ids, some twice, and some that do not exist. */
static void add_history(trial *t, random_source *source)
{
    const qg_sample_params *p = t->settings;
    array *history = trial_add_array(t, HISTORY, QG_I32, p->batch, p->window, true);

    for (size_t token = 0; token < p->batch; token++) {
        candidate *ranked = rank(t, token);
        for (size_t i = 0; i < p->window; i++)
            array_set(history, token, i,
                      i == 1   ? -1
                      : i == 2 ? (double)p->vocabulary
                               : (double)ranked[random_bits(source) % p->window].id);
        free(ranked);
    }
}

static void make_sampling(const void *settings, uint64_t seed, trial *t)
{
    const sampling_settings *s = settings;
    const qg_sample_params *p = &s->params;
    random_source source = {seed};

    *t = (trial){settings, enqueue, .judge = judge};
    array *logits = trial_add_array(t, LOGITS, s->type, p->batch, p->vocabulary, true);
    trial_add_array(t, IDS, QG_I32, 1, p->batch, true)->is_opaque = true;
    trial_add_array(t, STREAMS, QG_I32, 1, p->batch, false);
    trial_add_array(t, POSITIONS, QG_I32, 1, p->batch, false);
    for (size_t token = 0; token < p->batch; token++) {
        array_set(&t->arrays[STREAMS], 0, token, (double)(token % 3));
        array_set(&t->arrays[POSITIONS], 0, token, (double)(random_bits(&source) % 4096));
        for (size_t id = 0; id < p->vocabulary; id++) {
            double logit = 3 * random_normal(&source) - 12.0 * (double)(token % 2);
            array_set(logits, token, id,
                      id % 97 == 5   ? -INFINITY
                      : id % 89 == 7 ? NAN
                      : s->step > 0  ? round(logit / s->step) * s->step
                                     : logit);
        }
    }
    if (p->window)
        add_history(t, &source);
}

void add_sampling_cases(case_list *list)
{
    static const struct {
        const char *name;
        sampling_settings settings;
    } cases[] = {
        {"greedy", {{.batch = 4, .vocabulary = 49153}}},
        {"greedy-ties", {{.batch = 8, .vocabulary = 3000}, QG_F16, 8}},
        {"greedy-penalty", {{.batch = 16, .vocabulary = 1000, .penalty = 1.3f, .window = 9}}},
        {"temperature", {{.batch = 6, .vocabulary = 32000, .temperature = 1.5f}}},
        {"top-k", {{.batch = 32, .vocabulary = 1500, .temperature = 4, .top_k = 5}, QG_BF16, 1}},
        /* A top_k under the number of sections skips some of them; a low temperature, most. */
        {"few-of-many",
         {{.batch = 12, .vocabulary = 9000, .temperature = 6, .top_k = 9}, QG_F16, 0.5}},
        {"few-and-cold", {{.batch = 12, .vocabulary = 9000, .temperature = 0.05f, .top_k = 16}}},
        {"top-p", {{.batch = 32, .vocabulary = 1500, .temperature = 3, .top_p = 0.1f}, QG_F32, 2}},
        {"everything",
         {{.batch = 12,
           .vocabulary = 5000,
           .temperature = 0.8f,
           .top_k = 40,
           .top_p = 0.9f,
           .penalty = 1.1f,
           .window = 64}}},
        {"one-id", {{.batch = 2, .vocabulary = 1, .temperature = 1, .top_k = 3, .top_p = 0.5f}}},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        add_case(list, format_text("sample/%s", cases[i].name), format_text("sample"),
                 make_sampling, &cases[i].settings, sizeof(sampling_settings));
}
