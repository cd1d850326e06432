/* Attention. A GPU leaves parts of each token's result in the scratch area, and then joins them. */
#include <math.h>

#include "kv_cache.h"

#define UNIT_GROUPS 16u /* with fewer work-groups a unit, a token's parts go to separate ones */

typedef struct attention_call {
    qg_queue *queue;
    qg_places places;
    qg_region q;
    qg_region y;
    float scale;
} attention_call;

static uint32_t count_parts(const qg_places *p)
{
    return (uint32_t)QG_MIN(DIVIDE_UP(p->cache.capacity, PART_STEP), MOST_PARTS);
}

static uint64_t token_bytes(const qg_places *p)
{
    return p->heads * count_parts(p) * PART_RESULT_BYTES(p->head_size);
}

static qg_step start_step(const attention_call *call, const char *name, uint64_t first,
                          uint64_t tokens, uint64_t first_sequence)
{
    const qg_device *device = call->queue->object.device;
    qg_step step = qg_plain_step(device->variant, device->traits, name);

    qg_bind_tokens(&call->q, &call->y, first, tokens, &step.launch);
    qg_bind_places(&call->places, first, first_sequence, &step.launch);
    qg_mark_f32(device->traits, &step);
    step.launch.params[A_SCALE] = qg_float_bits(call->scale);
    step.launch.params[A_PARTS] = count_parts(&call->places);
    if (step.launch.threads)
        step.launch.slots[SLOT_STAGED] =
            (qg_binding){&call->queue->scratch, 0, tokens * token_bytes(&call->places)};
    return step;
}

/* Heads of one item read their keys once. No choice here reaches the bits. */
static void plan_items(const qg_traits *traits, const qg_places *p, qg_step *step)
{
    uint32_t shared_heads = (uint32_t)(p->heads / p->kv_heads);
    uint64_t caches = step->launch.params[P_TOKENS] * p->kv_heads;
    uint32_t threads = step->launch.threads;
    uint32_t room = 64;
    uint32_t heads = MOST_ITEM_HEADS;

    while (room < p->head_size)
        room *= 2;
    /* A GPU's short caches, and a CPU's few, would leave units idle. */
    while (
        heads > 1 &&
        (caches * DIVIDE_UP(shared_heads, heads) * (threads ? count_parts(p) : 1) < traits->units ||
         (threads && 4 * ATTENTION_SHARED_WORDS(threads, heads, room) > traits->shared_bytes)))
        heads /= 2;

    uint32_t splits = DIVIDE_UP(shared_heads, heads);
    if (!traits->emulated)
        heads = DIVIDE_UP(shared_heads, splits);
    uint64_t part_groups =
        threads ? QG_MIN(DIVIDE_UP((uint64_t)traits->units * UNIT_GROUPS, caches * splits),
                         count_parts(p))
                : 1;
    step->launch.params[A_ITEM_HEADS] = heads;
    step->launch.params[A_PART_GROUPS] = (uint32_t)part_groups;
    qg_spread_groups(caches * splits * part_groups, ATTENTION_SHARED_WORDS(threads, heads, room),
                     step);
    if (threads) {
        step->spec.constants[C_UNIT_GROUPS] = heads > 2 ? 3 : heads == 2 ? 4 : 5;
        step->spec.constants[C_TILES] = heads;
        step->spec.constants[C_TOKENS] = room / 8;
    }
}

static qg_status emit_tokens(const attention_call *call, uint64_t first, uint64_t tokens)
{
    const qg_places *p = &call->places;

    for (uint64_t sequence = 0; sequence < p->cache.sequences; sequence += p->bound_sequences) {
        qg_step step = start_step(call, "attend", first, tokens, sequence);
        plan_items(call->queue->object.device->traits, p, &step);
        QG_TRY(qg_emit(call->queue, &step));
    }
    qg_step step = start_step(call, "join_parts", first, tokens, 0);
    if (step.launch.threads == 0)
        return QG_OK;
    qg_spread_token_items(p->heads * p->head_size, &step);
    return qg_emit(call->queue, &step);
}

static qg_status attention(qg_queue *queue, const qg_attention_params *params, size_t size)
{
    qg_attention_params p;

    QG_REQUIRE(queue);
    QG_TRY(qg_take_params(&p, sizeof p, params, size));
    if (p.batch == 0)
        return QG_OK;
    const qg_device *device = queue->object.device;
    attention_call call = {
        queue, {p.batch, p.heads, p.kv_heads, p.head_size, p.cache}, .scale = p.scale};
    qg_places *at = &call.places;
    QG_TRY(qg_check_places(device, p.positions, p.sequences, true, at));
    if (p.heads == 0 || p.heads % at->kv_heads != 0)
        return QG_FAIL(QG_INVALID, "heads is %zu, and must be a multiple of kv_heads, %zu", p.heads,
                       at->kv_heads);
    QG_TRY(qg_take_positive("scale", (float)(1 / sqrt((double)p.head_size)), &call.scale));
    QG_TRY(
        qg_check_view(device, "q", p.q, p.batch, p.heads * p.head_size, QG_VIEW_FLOATS, &call.q));
    QG_TRY(
        qg_check_view(device, "y", p.y, p.batch, p.heads * p.head_size, QG_VIEW_FLOATS, &call.y));
    const qg_region *regions[] = {&call.y,     &call.q,        &at->keys,
                                  &at->values, &at->positions, &at->sequences};
    QG_TRY(qg_check_all_apart(regions, 1, QG_COUNT(regions)));

    uint64_t most = MOST_GROUPS / (p.heads * MOST_PARTS);
    if (device->backend != &qg_cpu_backend)
        most = QG_MIN(QG_SCRATCH_BYTES / token_bytes(at), most);
    if (most == 0)
        return QG_FAIL(QG_UNSUPPORTED, "%zu heads of %zu outgrow the queue's scratch area", p.heads,
                       p.head_size);
    most =
        qg_rows_in_reach(device->traits, &call.q, qg_rows_in_reach(device->traits, &call.y, most));
    for (uint64_t first = 0; first < p.batch; first += most)
        QG_TRY(emit_tokens(&call, first, QG_MIN(most, p.batch - first)));
    return QG_OK;
}

qg_status qg_attention_sized(qg_queue *queue, const qg_attention_params *params, size_t size)
{
    return qg_conclude(queue, "attention", attention(queue, params, size));
}
