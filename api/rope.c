/* Rotations, and RoPE with its write into the cache. */
#include <math.h>
#include <stdlib.h>

#include "kv_cache.h"

#define DEFAULT_THETA 10000.0
#define LONG_BATCH 32u /* from here on, a GPU has threads enough to share a sine between heads */

struct qg_rotation {
    qg_object object;
    qg_memory turns;
    uint32_t pairs;
    qg_pairing pairing;
};

static void destroy_rotation(qg_object *object)
{
    qg_release(object->device, &((qg_rotation *)object)->turns, false);
}

/* Each pair's fraction of a turn for one position, as a high and a low word. */
static qg_status find_turns(qg_rotation_params p, uint32_t words[QG_MAX_HEAD_SIZE])
{
    p.theta = p.theta == 0 ? DEFAULT_THETA : p.theta;
    p.growth = p.growth == 0 ? 1 : p.growth;
    if (p.dims == 0 || p.dims % 2 != 0 || p.dims > QG_MAX_HEAD_SIZE)
        return QG_FAIL(QG_INVALID, "dims is %zu, and must be even and from 2 to %d", p.dims,
                       QG_MAX_HEAD_SIZE);
    if ((unsigned)p.pairing > QG_PAIR_HALVES || (unsigned)p.stretch > QG_STRETCH_NTK)
        return QG_FAIL(QG_INVALID, "pairing %d or stretch %d is unknown", p.pairing, p.stretch);
    for (size_t i = 0; i < p.dims; i += 2) {
        double factor = p.factors ? p.factors[i / 2] : 1;
        double radians = p.stretch == QG_STRETCH_NTK
                             ? pow(p.theta * p.growth, -(double)i / (double)p.dims)
                             : pow(p.theta, -(double)i / (double)p.dims) / p.growth;
        double turns = radians / factor / (2 * M_PI);
        if (!(p.theta > 0 && p.growth > 0 && factor > 0 &&
              isfinite(turns + p.theta + p.growth + factor)))
            return QG_FAIL(
                QG_INVALID,
                "theta (%g), growth (%g) and factors[%zu] (%g) must be positive and finite",
                p.theta, p.growth, i / 2, factor);
        uint64_t bits = (uint64_t)ldexp(turns - floor(turns), 64);
        words[i] = (uint32_t)(bits >> 32);
        words[i + 1] = (uint32_t)bits;
    }
    return QG_OK;
}

static qg_status create_rotation(qg_device *device, const qg_rotation_params *params, size_t size,
                                 qg_rotation **made)
{
    uint32_t words[QG_MAX_HEAD_SIZE];
    qg_rotation_params p;

    QG_TRY(qg_take_params(&p, sizeof p, params, size));
    QG_TRY(find_turns(p, words));
    qg_rotation *rotation = *made = calloc(1, sizeof *rotation);
    if (!rotation)
        return QG_OUT_OF_HOST_MEMORY();
    qg_adopt(device, &rotation->object, destroy_rotation);
    rotation->pairs = (uint32_t)p.dims / 2;
    rotation->pairing = p.pairing;
    QG_TRY(qg_allocate(device, 4 * p.dims, &rotation->turns));
    return device->backend->write(device->state, device->default_queue->stream,
                                  (qg_binding){&rotation->turns, 0, 4 * p.dims}, words);
}

qg_status qg_rotation_create_sized(qg_device *device, const qg_rotation_params *params, size_t size,
                                   qg_rotation **rotation)
{
    QG_REQUIRE(device);
    QG_REQUIRE(rotation);
    *rotation = nullptr;
    qg_status status = create_rotation(device, params, size, rotation);
    if (status == QG_OK)
        return QG_OK;
    qg_rotation_free(*rotation);
    *rotation = nullptr;
    return QG_FAIL(status, "rotation: %s", qg_error());
}

void qg_rotation_free(qg_rotation *rotation)
{
    qg_destroy((qg_object *)rotation);
}

typedef struct rope_call {
    const qg_rotation *rotation;
    qg_places places;
    qg_region q;
    qg_region k;
    qg_region v;
} rope_call;

static qg_status check_rope(const qg_device *device, const qg_rope_params *p, rope_call *call)
{
    bool has_cache = p->cache.keys.buffer || p->cache.values.buffer;
    qg_places *at = &call->places;

    *call = (rope_call){p->rotation, {p->batch, p->heads, p->kv_heads, p->head_size, p->cache}};
    QG_TRY(qg_check_places(device, p->positions, p->sequences, has_cache, at));
    if (p->rotation && p->rotation->object.device != device)
        return QG_FAIL(QG_INVALID, "rotation belongs to another device");
    if (p->rotation && 2 * (size_t)p->rotation->pairs > p->head_size)
        return QG_FAIL(QG_INVALID, "rotation turns %u elements, and head_size is %zu",
                       2 * p->rotation->pairs, p->head_size);
    if (p->q.buffer ? p->heads == 0 : !p->k.buffer)
        return QG_FAIL(QG_INVALID, "q with its heads, or k, is required");
    if (p->v.buffer && !has_cache)
        return QG_FAIL(QG_INVALID, "v is only copied, so it needs a cache");
    unsigned rules = has_cache ? QG_VIEW_FLOATS : QG_VIEW_OPTIONAL;
    QG_TRY(qg_check_view(device, "q", p->q, p->batch, p->heads * p->head_size, QG_VIEW_OPTIONAL,
                         &call->q));
    QG_TRY(
        qg_check_view(device, "k", p->k, p->batch, at->kv_heads * p->head_size, rules, &call->k));
    QG_TRY(
        qg_check_view(device, "v", p->v, p->batch, at->kv_heads * p->head_size, rules, &call->v));
    at->heads = call->q.memory ? at->heads : 0;
    at->kv_heads = call->k.memory ? at->kv_heads : 0;
    const qg_region *regions[] = {&at->keys, &at->values,    &call->q,      &call->k,
                                  &call->v,  &at->positions, &at->sequences};
    return qg_check_all_apart(regions, has_cache ? 3 : 4, QG_COUNT(regions));
}

static qg_status emit_rope(qg_queue *queue, const rope_call *call, uint64_t first, uint64_t tokens,
                           uint64_t first_sequence)
{
    const qg_device *device = queue->object.device;
    qg_step step = qg_plain_step(device->variant, device->traits, "rope");
    uint32_t *params = step.launch.params;

    qg_bind_tokens(&call->k, &call->q, first, tokens, &step.launch);
    qg_bind_places(&call->places, first, first_sequence, &step.launch);
    step.launch.slots[SLOT_V] = qg_bind_rows(&call->v, first, tokens);
    params[A_V_TYPE] = call->v.element;
    params[A_V_STRIDE] = (uint32_t)call->v.stride;
    if (first_sequence > 0) /* q has been turned */
        params[P_ROWS] = 0;
    if (call->rotation) {
        step.launch.slots[SLOT_TURNS] = (qg_binding){(qg_memory *)&call->rotation->turns, 0,
                                                     8 * (uint64_t)call->rotation->pairs};
        params[A_PAIRS] = call->rotation->pairs;
        params[P_FLAGS] |= call->rotation->pairing == QG_PAIR_HALVES ? FLAG_HALVES : 0;
    }
    uint32_t heads = params[P_ROWS] + params[A_KV_HEADS] * (call->v.memory ? 2 : 1);
    params[A_ITEM_HEADS] = tokens < LONG_BATCH ? 1 : 4;
    params[A_PREFETCH_ROOM] = qg_prefetch_room(device->traits);
    step.leaves_memory_idle = call->v.memory != nullptr;
    qg_mark_f32(device->traits, &step);
    uint32_t pair_items = DIVIDE_UP(heads, params[A_ITEM_HEADS]) * (params[P_COLS] / 2);
    qg_spread_token_items(step.launch.threads ? pair_items : 1, &step);
    return qg_emit(queue, &step);
}

static qg_status rope(qg_queue *queue, const qg_rope_params *params, size_t size)
{
    qg_rope_params p;
    rope_call call;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&p, sizeof p, params, size));
    if (p.batch == 0)
        return QG_OK;
    QG_TRY(check_rope(queue->object.device, &p, &call));

    const qg_traits *traits = queue->object.device->traits;
    /* A work-group has at least 32 threads, and the CPU takes every head at once. */
    uint64_t most =
        MOST_GROUPS / ((call.places.heads + 2 * call.places.kv_heads + 32) * p.head_size / 64 + 1);
    most = qg_rows_in_reach(
        traits, &call.q,
        qg_rows_in_reach(traits, &call.k, qg_rows_in_reach(traits, &call.v, most)));
    for (uint64_t first = 0; first < p.batch; first += most) {
        for (uint64_t sequence = 0; sequence < call.places.cache.sequences;
             sequence += call.places.bound_sequences)
            QG_TRY(emit_rope(queue, &call, first, QG_MIN(most, p.batch - first), sequence));
    }
    return QG_OK;
}

qg_status qg_rope_sized(qg_queue *queue, const qg_rope_params *params, size_t size)
{
    return qg_conclude(queue, "rope", rope(queue, params, size));
}
