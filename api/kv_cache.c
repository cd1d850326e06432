#include "kv_cache.h"

static qg_status check_half(const qg_device *device, const char *name, qg_view view,
                            const qg_places *p, qg_region *region)
{
    size_t sequence_bytes = 2 * p->kv_heads * p->cache.capacity * p->head_size;

    if (view.buffer && view.type != QG_F16)
        return QG_FAIL(QG_INVALID, "%s must be f16, not %s", name, qg_type_name(view.type));
    if (sequence_bytes > QG_MIN(device->traits->max_binding, UINT32_MAX))
        return QG_FAIL(QG_UNSUPPORTED,
                       "%s has %zu bytes for each sequence, and a kernel here can reach %zu", name,
                       sequence_bytes, (size_t)QG_MIN(device->traits->max_binding, UINT32_MAX));
    return qg_check_bytes(device, name, view, p->cache.sequences, sequence_bytes, 16, region);
}

static qg_status check_cache(const qg_device *device, qg_places *p)
{
    if (p->head_size % 8 != 0)
        return QG_FAIL(QG_INVALID, "head_size is %zu, and a cache needs a multiple of 8",
                       p->head_size);
    if (p->cache.capacity == 0 || p->cache.capacity > QG_MAX_CAPACITY || p->cache.sequences == 0 ||
        p->cache.sequences > INT32_MAX)
        return QG_FAIL(QG_INVALID,
                       "cache has %zu sequences of %zu positions; it needs one, and the limit is "
                       "%zu positions",
                       p->cache.sequences, p->cache.capacity, QG_MAX_CAPACITY);
    if (!p->sequences.memory && p->batch > p->cache.sequences)
        return QG_FAIL(
            QG_INVALID,
            "sequences is required: the batch has %zu tokens, and the cache %zu sequences",
            p->batch, p->cache.sequences);
    QG_TRY(check_half(device, "cache.keys", p->cache.keys, p, &p->keys));
    QG_TRY(check_half(device, "cache.values", p->cache.values, p, &p->values));
    p->bound_sequences = qg_rows_in_reach(
        device->traits, &p->keys, qg_rows_in_reach(device->traits, &p->values, p->cache.sequences));
    return QG_OK;
}

qg_status qg_check_places(const qg_device *device, qg_view positions, qg_view sequences,
                          bool has_cache, qg_places *p)
{
    if (p->kv_heads == 0)
        p->kv_heads = p->heads;
    if (p->kv_heads == 0 || p->kv_heads > QG_MAX_HEADS || p->heads > QG_MAX_HEADS)
        return QG_FAIL(QG_INVALID, "heads is %zu and kv_heads %zu, and they must be from 1 to %d",
                       p->heads, p->kv_heads, QG_MAX_HEADS);
    if (p->head_size == 0 || p->head_size % 2 != 0 || p->head_size > QG_MAX_HEAD_SIZE)
        return QG_FAIL(QG_INVALID, "head_size is %zu, and must be even and from 2 to %d",
                       p->head_size, QG_MAX_HEAD_SIZE);
    QG_TRY(qg_check_per_token(device, "positions", positions, p->batch, 0, &p->positions));
    QG_TRY(qg_check_per_token(device, "sequences", sequences, p->batch, QG_VIEW_OPTIONAL,
                              &p->sequences));
    if (has_cache)
        return check_cache(device, p);
    p->cache = (qg_cache){.sequences = 1};
    p->bound_sequences = 1;
    return QG_OK;
}

void qg_bind_places(const qg_places *p, uint64_t first, uint64_t first_sequence, qg_launch *launch)
{
    uint64_t sequences = QG_MIN(p->bound_sequences, p->cache.sequences - first_sequence);
    uint32_t *params = launch->params;

    launch->slots[SLOT_POSITIONS] = qg_bind_rows(&p->positions, first, params[P_TOKENS]);
    launch->slots[SLOT_SEQUENCES] = qg_bind_rows(&p->sequences, first, params[P_TOKENS]);
    launch->slots[SLOT_KEYS] = qg_bind_rows(&p->keys, first_sequence, sequences);
    launch->slots[SLOT_VALUES] = qg_bind_rows(&p->values, first_sequence, sequences);
    params[P_FLAGS] |= p->sequences.memory ? FLAG_HAS_SEQUENCES : 0;
    params[P_ROWS] = (uint32_t)p->heads;
    params[P_COLS] = (uint32_t)p->head_size;
    params[A_KV_HEADS] = (uint32_t)p->kv_heads;
    params[A_CAPACITY] = (uint32_t)p->cache.capacity;
    params[A_SEQUENCES] = (uint32_t)p->cache.sequences;
    params[A_FIRST_SEQUENCE] = (uint32_t)first_sequence;
    params[A_BOUND_SEQUENCES] = (uint32_t)sequences;
    params[A_KEY_STRIDE] = (uint32_t)p->keys.stride;
    params[A_VALUE_STRIDE] = (uint32_t)p->values.stride;
    params[A_FIRST_TOKEN] = (uint32_t)first;
}

void qg_spread_token_items(uint64_t items, qg_step *step)
{
    uint32_t threads = QG_MAX(step->spec.constants[C_THREADS], 1);

    step->launch.params[A_TOKEN_GROUPS] = (uint32_t)DIVIDE_UP(items, threads);
    qg_spread_items(step->launch.params[P_TOKENS] * QG_ROUND_UP(items, threads), step);
}

void qg_mark_f32(const qg_traits *traits, qg_step *step)
{
    const uint32_t *params = step->launch.params;
    step->spec.constants[C_USUAL] = !traits->emulated && (params[P_X_TYPE] | params[P_Y_TYPE] |
                                                          params[A_V_TYPE]) == ELEMENT_F32;
}
