/* Every operation, on each CPU variant, with any parameters: an error or a clean run. */
#include "operands.h"

#define MOST_VARIANTS 8u

static size_t take_batch(source *s)
{
    return take_size(s, take_byte(s) < 224 ? 5 : 40, 1);
}

static size_t take_cols(source *s)
{
    static const size_t shapes[][2] = {{3, 256}, {3, 256}, {20, 32}, {250, 1}};
    const size_t *shape = shapes[take_byte(s) % COUNT(shapes)];

    return take_size(s, shape[0], shape[1]);
}

static qg_matmul_params take_input(source *s, size_t cols)
{
    qg_matmul_params p = {.batch = take_batch(s)};

    if (take_byte(s) % 8 == 7) {
        qg_type type = take_flag(s) ? QG_Q8_1 : QG_Q8_1_TAIL;
        p.x = take_rows(s, type, p.batch, qg_row_bytes(type, cols), 4);
    } else {
        p.x = take_floats(s, p.batch, cols);
    }
    p.gain = take_optional_floats(s, 1, cols);
    p.eps = take_float(s);
    p.precision = take_choice(s, 2);
    return p;
}

static qg_status try_matmul(source *s)
{
    size_t cols = take_cols(s);
    qg_matmul_params group[QG_MAX_GROUP + 1] = {take_input(s, cols)};
    size_t count = take_byte(s) < 192 ? 1 : take_byte(s) % (COUNT(group) + 1);

    for (qg_matmul_params *p = group; p < group + count; p++) {
        size_t rows = take_size(s, 70, 1);
        p->weights = take_weights(s, rows, cols);
        p->y = take_floats(s, group->batch, rows);
        p->bias = take_optional_floats(s, 1, rows);
        p->accumulate = take_flag(s);
    }
    return qg_matmul_group(s->queue, group, count);
}

static qg_status try_gated(source *s)
{
    size_t cols = take_cols(s);
    size_t rows = take_size(s, 70, 1);
    qg_matmul_params in = take_input(s, cols);
    qg_gated_params p = {
        .x = in.x, .batch = in.batch, .gain = in.gain, .eps = in.eps, .precision = in.precision};

    p.gate = take_weights(s, rows, cols);
    p.up = take_weights(s, rows, cols);
    p.y = take_floats(s, p.batch, rows);
    p.activation = take_choice(s, QG_RELU + 1);
    return qg_gated(s->queue, &p);
}

static qg_status try_embed(source *s)
{
    size_t cols = take_cols(s);
    size_t rows = take_size(s, 70, 1);
    qg_embed_params p = {take_weights(s, rows, cols)};

    p.batch = take_batch(s);
    p.ids = take_indices(s, p.batch, 1, rows);
    p.y = take_floats(s, p.batch, cols);
    return qg_embed(s->queue, &p);
}

static qg_status try_convert(source *s)
{
    qg_type type = take_stored_type(s);
    qg_convert_params p = {.rows = take_batch(s)};

    p.cols = take_cols(s);
    p.x = take_floats(s, p.rows, p.cols);
    if (type == QG_INT4) {
        p.y = take_rows(s, type, DIVIDE_UP(p.cols, 2), p.rows, 1);
        p.scales = take_rows(s, QG_F16, DIVIDE_UP(p.cols, 32), 2 * p.rows, 2);
    } else {
        p.y = take_rows(s, type, p.rows, qg_row_bytes(type, p.cols), (size_t)1 << take_byte(s) % 3);
    }
    if (take_flag(s))
        p = (qg_convert_params){p.y, p.x, p.rows, p.cols, p.scales};
    return qg_convert(s->queue, &p);
}

static qg_tensor take_float_tensor(source *s, uint32_t rank, const size_t *shape)
{
    qg_type type = take_float_type(s);
    return take_tensor(s, type, qg_row_bytes(type, 1), rank, shape);
}

static qg_status try_quantize(source *s)
{
    qg_quantize_params p = {.rank = take_size(s, take_flag(s) ? QG_MAX_RANK : 2, 1)};
    uint32_t rank = MIN(p.rank, QG_MAX_RANK);
    qg_scheme_layout layout;

    for (uint32_t axis = 0; axis < rank; axis++)
        p.shape[axis] = rank > 2       ? take_size(s, 18 / rank, 1)
                        : take_flag(s) ? take_size(s, 70, 1)
                                       : take_size(s, 5, 32);
    p.scheme = take_scheme(s, rank);
    if (!is_accepted(qg_scheme_query(&p.scheme, p.rank, p.shape, &layout)))
        return qg_quantize(s->queue, &p);
    p.values = take_float_tensor(s, rank, p.shape);
    p.codes = take_tensor(s, QG_F32, layout.unit_bytes, rank, layout.code_shape);
    p.scales =
        take_tensor(s, QG_F32, layout.scale_element_bytes, layout.scale_rank, layout.scale_shape);
    if (take_byte(s) % 4 == 3)
        p.given_scales = take_float_tensor(s, layout.scale_rank, layout.scale_shape);
    return take_flag(s) ? qg_dequantize(s->queue, &p) : qg_quantize(s->queue, &p);
}

static qg_status try_norm(source *s)
{
    qg_norm_params p = {.batch = take_batch(s)};

    p.cols = take_cols(s);
    p.heads = take_size(s, 4, 1) - 1;
    p.x = take_floats(s, p.batch, MAX(p.heads, 1) * p.cols);
    p.y = take_flag(s) ? p.x : take_floats(s, p.batch, MAX(p.heads, 1) * p.cols);
    p.gain = take_optional_floats(s, 1, p.cols);
    p.eps = take_float(s);
    return qg_norm(s->queue, &p);
}

static qg_status try_elementwise(source *s)
{
    qg_elementwise_params p = {take_choice(s, QG_ADD + 1)};

    p.activation = take_choice(s, QG_RELU + 1);
    p.batch = take_batch(s);
    p.cols = take_cols(s);
    p.x = take_floats(s, p.batch, p.cols);
    p.other = take_optional_floats(s, p.batch, p.cols);
    p.y = take_flag(s) ? p.x : take_floats(s, p.batch, p.cols);
    return qg_elementwise(s->queue, &p);
}

/* What RoPE and attention share: everything but y and the scale. */
static qg_attention_params take_places(source *s)
{
    qg_attention_params p = {.batch = take_batch(s)};

    p.kv_heads = take_size(s, 3, 1) - 1;
    p.heads = take_size(s, 9, MAX(p.kv_heads, 1));
    p.head_size = take_size(s, take_flag(s) ? 32 : 4, take_byte(s) < 224 ? 8 : 2);
    p.cache.sequences = take_size(s, 5, 1);
    p.cache.capacity = take_size(s, 40, take_flag(s) ? 17 : 1);

    size_t bytes = 2 * (p.kv_heads ? p.kv_heads : p.heads) * p.cache.capacity * p.head_size;
    p.cache.keys = take_rows(s, QG_F16, p.cache.sequences, bytes, 16);
    p.cache.values = take_rows(s, QG_F16, p.cache.sequences, bytes, 16);
    p.positions = take_indices(s, p.batch, 1, p.cache.capacity);
    if (take_flag(s))
        p.sequences = take_indices(s, p.batch, 1, p.cache.sequences);
    p.q = take_floats(s, p.batch, p.heads * p.head_size);
    return p;
}

static qg_status try_attention(source *s)
{
    qg_attention_params p = take_places(s);

    p.y = take_floats(s, p.batch, p.heads * p.head_size);
    p.scale = take_float(s);
    return qg_attention(s->queue, &p);
}

static qg_rotation *take_rotation(source *s)
{
    qg_rotation_params p = {take_size(s, 16, 2)};
    qg_rotation *rotation = nullptr;

    p.pairing = take_choice(s, 2);
    p.theta = take_float(s);
    p.stretch = take_choice(s, 2);
    p.growth = take_float(s);
    if (take_flag(s) && p.dims < MOST_OPERAND_BYTES)
        p.factors = take_memory(s, p.dims / 2 * sizeof(float));
    is_accepted(qg_rotation_create(s->device, &p, &rotation));
    return rotation;
}

static qg_status try_rope(source *s)
{
    qg_rotation *rotation = take_rotation(s);
    qg_attention_params at = take_places(s);
    size_t cols = (at.kv_heads ? at.kv_heads : at.heads) * at.head_size;
    qg_rope_params p = {rotation,     .batch = at.batch, at.heads,    at.kv_heads,
                        at.head_size, at.positions,      at.sequences};

    p.q = take_flag(s) ? at.q : p.q;
    p.cache = take_flag(s) ? at.cache : p.cache;
    p.k = take_optional_floats(s, p.batch, cols);
    p.v = take_optional_floats(s, p.batch, cols);
    qg_status status = qg_rope(s->queue, &p);
    qg_rotation_free(rotation);
    return status;
}

static qg_status try_sample(source *s)
{
    qg_sample_params p = {.batch = take_batch(s)};

    p.vocabulary = take_size(s, 250, take_flag(s) ? 37 : 1);
    p.logits = take_floats(s, p.batch, p.vocabulary);
    p.ids = take_indices(s, p.batch, 1, 0);
    p.temperature = take_float(s);
    p.top_k = take_size(s, 100, 1) - 1;
    p.top_p = take_float(s);
    p.seed = take_byte(s);
    if (take_flag(s))
        p.streams = take_indices(s, p.batch, 1, 100);
    if (take_flag(s))
        p.positions = take_indices(s, p.batch, 1, 100);
    if (take_flag(s)) {
        p.penalty = take_float(s);
        p.window = take_size(s, 20, 1);
        p.history = take_indices(s, p.batch, p.window, p.vocabulary);
    }
    p.advances = take_flag(s);
    return qg_sample(s->queue, &p);
}

static qg_status try_transfer(source *s)
{
    size_t bytes = take_size(s, 250, take_flag(s) ? 16 : 1);
    qg_view from = take_rows(s, QG_F32, 1, bytes, 16);
    qg_view to = take_rows(s, QG_F32, 1, bytes, 16);

    switch (take_byte(s) % 4) {
    case 0:
        return qg_scan(s->queue, from.buffer, from.offset, bytes);
    case 1:
        return qg_copy(s->queue, to, from, bytes);
    case 2:
        return qg_buffer_write(s->queue, to.buffer, to.offset, take_memory(s, bytes), bytes);
    default:
        return qg_buffer_read(s->queue, from.buffer, from.offset, take_memory(s, bytes), bytes);
    }
}

/* They stay open, since a queue's scratch area is slow to allocate under a sanitizer. */
static qg_device *take_device(source *s)
{
    static qg_device *devices[MOST_VARIANTS];
    static size_t count;

    if (count == 0) {
        qg_device *best = nullptr;
        REQUIRE(qg_device_open(&(qg_device_params){"cpu"}, &best) == QG_OK);
        for (const char *const *variant = qg_device_describe(best)->variants; *variant; variant++) {
            char *name = format_text("cpu/%s", *variant);
            REQUIRE(qg_device_open(&(qg_device_params){name, 1}, &devices[count++]) == QG_OK);
            free(name);
        }
        qg_device_close(best);
    }
    REQUIRE(count > 0);
    return devices[take_byte(s) % count];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static qg_status (*const operations[])(source *) = {
        try_matmul,      try_gated,     try_embed, try_convert, try_quantize, try_norm,
        try_elementwise, try_attention, try_rope,  try_sample,  try_transfer,
    };
    source s = {data, data + bytes};
    qg_status (*operation)(source *) = operations[take_byte(&s) % COUNT(operations)];

    s.device = take_device(&s);
    s.queue = qg_device_queue(s.device);
    is_accepted(operation(&s));
    free_operands(&s);
    return 0;
}
