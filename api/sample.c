/* Sampling: one launch ranks the logits, and a second chooses among them. */
#include <float.h>

#include "layer_launch.h"
#include "view.h"

#define MOST_THREADS 512u

typedef struct sample_call {
    qg_sample_params p;
    qg_region logits;
    qg_region ids;
    qg_region streams;
    qg_region positions;
    qg_region history;
} sample_call;

static qg_status check_settings(qg_sample_params *p)
{
    if (p->vocabulary == 0 || p->vocabulary > QG_MAX_VOCABULARY)
        return QG_FAIL(QG_INVALID, "vocabulary is %zu, and must be from 1 to %zu", p->vocabulary,
                       QG_MAX_VOCABULARY);
    if (!(p->temperature >= 0 && p->temperature <= FLT_MAX))
        return QG_FAIL(QG_INVALID, "temperature is %g, and must be finite and not negative",
                       p->temperature);
    if (!(p->top_p >= 0 && p->top_p <= 1))
        return QG_FAIL(QG_INVALID, "top_p is %g, and must be from 0 to 1", p->top_p);
    QG_TRY(qg_take_positive("penalty", 1, &p->penalty));
    if ((p->window != 0) != (p->history.buffer != nullptr) || p->window > QG_MAX_WINDOW)
        return QG_FAIL(QG_INVALID,
                       "window is %zu: history needs one from 1 to %zu, and only history does",
                       p->window, QG_MAX_WINDOW);
    if (p->penalty != 1 && !p->history.buffer)
        return QG_FAIL(QG_INVALID, "penalty needs history");
    return QG_OK;
}

static qg_status check_sample(const qg_device *device, sample_call *c)
{
    qg_sample_params *p = &c->p;

    QG_TRY(check_settings(p));
    QG_TRY(qg_check_view(device, "logits", p->logits, p->batch, p->vocabulary, QG_VIEW_FLOATS,
                         &c->logits));
    QG_TRY(qg_check_per_token(device, "ids", p->ids, p->batch, 0, &c->ids));
    QG_TRY(
        qg_check_per_token(device, "streams", p->streams, p->batch, QG_VIEW_OPTIONAL, &c->streams));
    QG_TRY(qg_check_per_token(device, "positions", p->positions, p->batch,
                              p->advances ? 0 : QG_VIEW_OPTIONAL, &c->positions));
    QG_TRY(qg_check_indices(device, "history", p->history, p->batch, p->window, QG_VIEW_OPTIONAL,
                            &c->history));
    const qg_region *regions[] = {&c->ids, &c->positions, &c->history, &c->logits, &c->streams};
    return qg_check_all_apart(regions, p->advances ? 3 : 1, QG_COUNT(regions));
}

static qg_step start_step(qg_queue *queue, const sample_call *c, const char *name, uint64_t first,
                          uint64_t tokens)
{
    const qg_device *device = queue->object.device;
    const qg_sample_params *p = &c->p;
    qg_step step = qg_plain_step(device->variant, device->traits, name);
    uint32_t *params = step.launch.params;

    qg_bind_tokens(&c->logits, &c->ids, first, tokens, &step.launch);
    params[P_COLS] = (uint32_t)p->vocabulary;
    params[P_BLOCKS] = DIVIDE_UP(params[P_COLS], SECTION_IDS);
    step.launch.slots[SLOT_STAGED] =
        (qg_binding){&queue->scratch, 0, tokens * SAMPLE_TOKEN_BYTES(params[P_BLOCKS])};
    step.launch.slots[SLOT_STREAMS] = qg_bind_rows(&c->streams, first, tokens);
    step.launch.slots[SLOT_POSITIONS] = qg_bind_rows(&c->positions, first, tokens);
    step.launch.slots[SLOT_HISTORY] = qg_bind_rows(&c->history, first, tokens);
    params[P_FLAGS] = (c->positions.memory ? FLAG_HAS_POSITIONS : 0) |
                      (c->streams.memory ? FLAG_HAS_STREAMS : 0) |
                      (p->advances ? FLAG_ADVANCES : 0);
    params[S_WINDOW] = (uint32_t)p->window;
    params[S_HISTORY_STRIDE] = (uint32_t)c->history.stride;
    params[S_PENALTY] = qg_float_bits(p->penalty);
    params[S_GAIN] =
        p->temperature == 0 ? 0 : qg_float_bits(QG_MIN(DISTANCE_UNIT / p->temperature, FLT_MAX));
    params[S_TOP_K] = p->top_k < p->vocabulary ? (uint32_t)p->top_k : 0;
    params[S_TOP_P] = p->top_p > 0 && p->top_p < 1 ? qg_float_bits(p->top_p) : 0;
    params[S_SEED] = (uint32_t)p->seed;
    params[S_SEED + 1] = (uint32_t)(p->seed >> 32);
    return step;
}

static qg_status sample(qg_queue *queue, const qg_sample_params *params, size_t size)
{
    sample_call c;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&c.p, sizeof c.p, params, size));
    if (c.p.batch == 0)
        return QG_OK;
    QG_TRY(check_sample(queue->object.device, &c));

    const qg_traits *traits = queue->object.device->traits;
    uint64_t sections = DIVIDE_UP(c.p.vocabulary, SECTION_IDS);
    uint64_t most = qg_rows_in_reach(
        traits, &c.logits,
        qg_rows_in_reach(traits, &c.history, QG_SCRATCH_BYTES / SAMPLE_TOKEN_BYTES(sections)));
    for (uint64_t first = 0; first < c.p.batch; first += most) {
        uint64_t tokens = QG_MIN(most, c.p.batch - first);
        qg_step step = start_step(queue, &c, "rank_logits", first, tokens);
        qg_spread_groups(tokens * sections, SECTION_IDS + 1, &step);
        QG_TRY(qg_emit(queue, &step));
        step = start_step(queue, &c, "sample", first, tokens);
        if (step.launch.threads && !traits->emulated && traits->max_threads >= 2 * MOST_THREADS)
            step.launch.threads = step.spec.constants[C_THREADS] = MOST_THREADS;
        qg_spread_groups(tokens, SAMPLE_SHARED_WORDS, &step);
        QG_TRY(qg_emit(queue, &step));
    }
    return QG_OK;
}

qg_status qg_sample_sized(qg_queue *queue, const qg_sample_params *params, size_t size)
{
    return qg_conclude(queue, "sample", sample(queue, params, size));
}
