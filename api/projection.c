/* From projections to launches: tokens in chunks that fit the scratch area, rows in shards. */
#include "projection.h"

#include <string.h>

#define MOST_CHUNK_TOKENS 2048u
#define LEAST_PREFETCH_GROUPS 16u /* fewer would take longer to prefetch than to stage */

/* Some tokens on their way through the projections. */
typedef struct chunk {
    qg_queue *queue;
    const qg_projection_input *input;
    size_t first;
    uint32_t tokens;
    bool is_last;                 /* of the projections */
    bool follows_product;         /* of its own, whose output the next one does not read */
    const qg_weights *staged_for; /* whose activations the scratch area holds */
    qg_region gates;              /* in the scratch area, where gate and up are separate launches */
} chunk;

static bool is_q8(const qg_projection_input *input, const qg_weights *weights)
{
    return input->precision == QG_PRECISION_Q8 && weights->info.takes_q8;
}

static const qg_kernel_pair *kernels_of(const qg_projection_input *input, const qg_weights *weights)
{
    const qg_family *family = weights->variant->family;
    return is_q8(input, weights) ? &family->q8 : &family->unquantized;
}

static uint64_t token_bytes(const qg_projection_input *input, const qg_weights *weights)
{
    return (uint64_t)weights->matrix.blocks * kernels_of(input, weights)->staged_bytes;
}

static bool same_columns(const qg_weights *a, const qg_weights *b)
{
    if (!a->matrix.columns || !b->matrix.columns)
        return a->matrix.columns == b->matrix.columns;
    return a->matrix.blocks == b->matrix.blocks &&
           memcmp(a->matrix.columns, b->matrix.columns,
                  a->matrix.blocks * BLOCK_COLS * sizeof(uint32_t)) == 0;
}

static bool share_staging(const qg_projection_input *input, const qg_weights *a,
                          const qg_weights *b)
{
    return strcmp(kernels_of(input, a)->stage, kernels_of(input, b)->stage) == 0 &&
           same_columns(a, b);
}

/* Whether one launch can read both matrices. */
static bool is_one_launch(const qg_projection *projection)
{
    const qg_weights *gate = projection->weights;
    const qg_weights *up = projection->up;

    return !up || (gate->matrix.format.decoder == up->matrix.format.decoder &&
                   gate->matrix.format.scaling == up->matrix.format.scaling &&
                   gate->variant == up->variant && gate->layout == up->layout &&
                   gate->in_place.stride == up->in_place.stride && same_columns(gate, up));
}

static void bind_input(const chunk *c, const qg_weights *weights, qg_launch *launch)
{
    const qg_projection_input *input = c->input;

    launch->slots[SLOT_X] = qg_bind_rows(&input->x, c->first, c->tokens);
    launch->slots[SLOT_GAIN] = qg_bind_rows(&input->gain, 0, 1);
    launch->slots[SLOT_STAGED] =
        (qg_binding){&c->queue->scratch, 0, c->tokens * token_bytes(input, weights)};
    launch->params[P_COLS] = (uint32_t)weights->info.cols;
    launch->params[P_BLOCKS] = (uint32_t)weights->matrix.blocks;
    launch->params[P_TOKENS] = c->tokens;
    launch->params[P_X_TYPE] = input->x.element;
    launch->params[P_X_STRIDE] = (uint32_t)input->x.stride;
    launch->params[P_GAIN_TYPE] = input->gain.element;
    launch->params[P_EPS] = qg_float_bits(input->eps);
    if (qg_is_quad_aligned(&input->x) && qg_is_quad_aligned(&input->gain) &&
        !weights->matrix.columns)
        launch->params[P_FLAGS] |= FLAG_X_ALIGNED;
}

/* See kernels/portable/usual.h. A stage has no output, and so nothing to be unusual about there. */
static void mark_usual(const chunk *c, bool has_output, qg_step *step)
{
    const uint32_t *params = step->launch.params;
    uint32_t flags = params[P_FLAGS];
    bool is_gated = flags & FLAG_GATED;

    if (c->queue->object.device->traits->emulated || step->spec.constants[C_THREADS] == 0 ||
        params[P_X_TYPE] != ELEMENT_F32 || params[P_GAIN_TYPE] > ELEMENT_F32 ||
        params[P_COLS] % BLOCK_COLS != 0 || !(flags & FLAG_X_ALIGNED))
        return;
    if (has_output &&
        (params[P_Y_TYPE] != ELEMENT_F32 || params[P_ROWS] % 4 != 0 || !(flags & FLAG_Y_ALIGNED) ||
         (flags & FLAG_TIMES_EXTRA) || params[P_BIAS_TYPE] != ELEMENT_NONE ||
         params[P_ACTIVATION] != (is_gated ? ACTIVATION_SILU : ACTIVATION_NONE) ||
         step->spec.constants[C_LAYOUT] != LAYOUT_PACKED))
        return;
    step->spec.constants[C_USUAL] = USUAL_SET | (params[P_GAIN_TYPE] ? USUAL_NORM : 0) |
                                    (is_gated ? USUAL_GATED : 0) |
                                    (flags & FLAG_ADD_Y ? USUAL_ADD_Y : 0);
}

static void add_prefetch(const qg_step *product, qg_launch *stage)
{
    uint32_t tile_rows = DIVIDE_UP(product->launch.params[P_ROWS], GPU_TILE_ROWS);

    stage->groups = QG_MAX(stage->groups, LEAST_PREFETCH_GROUPS);
    stage->slots[SLOT_WEIGHTS] = product->launch.slots[SLOT_WEIGHTS];
    stage->slots[SLOT_SECOND] = product->launch.slots[SLOT_SECOND];
    stage->params[P_ROWS] = tile_rows;
    stage->params[P_SLICES] = product->launch.params[P_FLAGS] & FLAG_GATED ? 2 : 1;
    stage->params[P_GROUP_TILES] = DIVIDE_UP(tile_rows, stage->groups);
    stage->params[P_WEIGHT_STRIDE] = (uint32_t)(stage->slots[SLOT_WEIGHTS].bytes / tile_rows);
    stage->params[P_PREFETCH_BYTES] = product->prefetch_bytes;
}

static qg_status emit_stage(chunk *c, const qg_weights *weights, const qg_step *product)
{
    if (c->staged_for && share_staging(c->input, c->staged_for, weights))
        return QG_OK;

    qg_step step = qg_plain_step(weights->variant, c->queue->object.device->traits,
                                 kernels_of(c->input, weights)->stage);
    bind_input(c, weights, &step.launch);
    qg_spread_over_x(weights->variant, c->tokens, (uint32_t)weights->matrix.blocks * BLOCK_COLS,
                     &step);
    if (weights->matrix.columns) {
        step.launch.params[P_FLAGS] |= FLAG_GATHER;
        step.launch.slots[SLOT_EXTRA] =
            (qg_binding){(qg_memory *)&weights->columns, 0, weights->columns.bytes};
    }
    mark_usual(c, false, &step);
    if (product->prefetch_bytes)
        add_prefetch(product, &step.launch);
    c->staged_for = weights;
    c->follows_product = false;
    return qg_emit(c->queue, &step);
}

/* Columns `first` onwards of some rows. */
static qg_binding bind_part(const qg_region *region, size_t first_row, size_t rows, size_t first,
                            size_t count)
{
    qg_region part = *region;

    part.offset += first * ELEMENT_BYTES(part.element);
    part.row_bytes = count * ELEMENT_BYTES(part.element);
    return qg_bind_rows(&part, first_row, rows);
}

static void bind_output(const chunk *c, const qg_projection *projection, size_t first_row,
                        size_t rows, qg_launch *launch)
{
    bool is_gates = projection->y.memory == &c->queue->scratch;

    launch->slots[SLOT_Y] =
        bind_part(&projection->y, is_gates ? 0 : c->first, c->tokens, first_row, rows);
    launch->slots[SLOT_BIAS] = bind_part(&projection->bias, 0, 1, first_row, rows);
    launch->params[P_ROWS] = (uint32_t)rows;
    launch->params[P_Y_TYPE] = projection->y.element;
    launch->params[P_Y_STRIDE] = (uint32_t)projection->y.stride;
    launch->params[P_BIAS_TYPE] = projection->bias.element;
    launch->params[P_ACTIVATION] = projection->activation;
    launch->params[P_FLAGS] |= projection->flags | (projection->up ? FLAG_GATED : 0);
    if (qg_is_quad_aligned(&projection->y) && first_row % 8 == 0)
        launch->params[P_FLAGS] |= FLAG_Y_ALIGNED;
    if (projection->flags & FLAG_TIMES_EXTRA) {
        launch->slots[SLOT_EXTRA] = bind_part(&c->gates, 0, c->tokens, first_row, rows);
        launch->params[P_EXTRA_STRIDE] = (uint32_t)c->gates.stride;
    }
}

static qg_status emit_shard(chunk *c, const qg_projection *projection, size_t first_row)
{
    const qg_weights *weights = projection->weights;
    const qg_weights *second = projection->up ? projection->up : weights;
    const qg_kernel_pair *kernels = kernels_of(c->input, weights);
    qg_product_shape shape = {
        .traits = c->queue->object.device->traits,
        .format = &weights->matrix.format,
        .tile_rows = weights->variant->tile_rows,
        .rows = (uint32_t)QG_MIN(weights->shard_rows, weights->info.rows - first_row),
        .blocks = (uint32_t)weights->matrix.blocks,
        .tokens = c->tokens,
        .layout = weights->layout,
        .staged_bytes = kernels->staged_bytes,
        .is_q8 = is_q8(c->input, weights),
        .is_gated = projection->up != nullptr,
        .has_norm = c->input->gain.memory != nullptr,
        .is_beside = c->follows_product,
        .has_neighbour = !c->is_last,
        .may_fuse = !c->staged_for && !weights->matrix.columns,
    };
    qg_step step = qg_plain_step(weights->variant, shape.traits, kernels->product);

    step.spec.decoder = shape.format->decoder;
    step.spec.features |= weights->variant->features;
    step.spec.constants[C_SCALING] = shape.format->scaling;
    step.spec.constants[C_LAYOUT] = weights->layout;
    bind_input(c, weights, &step.launch);
    bind_output(c, projection, first_row, shape.rows, &step.launch);
    step.launch.slots[SLOT_WEIGHTS] = qg_bind_weights(weights, first_row, shape.rows);
    step.launch.slots[SLOT_SECOND] = qg_bind_weights(second, first_row, shape.rows);
    step.launch.params[P_WEIGHT_STRIDE] = (uint32_t)weights->in_place.stride;
    if (qg_is_quad_aligned(&weights->in_place) && qg_is_quad_aligned(&second->in_place))
        step.launch.params[P_FLAGS] |= FLAG_WEIGHTS_ALIGNED;
    weights->variant->family->plan(&shape, &step);
    mark_usual(c, true, &step);
    step.streams_weights = weights->layout == LAYOUT_PACKED;

    if (!step.spec.constants[C_FUSED])
        QG_TRY(emit_stage(c, weights, &step));
    if (c->follows_product)
        step.launch.params[P_FLAGS] |= FLAG_BESIDE;
    c->follows_product = true;
    return qg_emit(c->queue, &step);
}

static qg_status emit_shards(chunk *c, const qg_projection *projection)
{
    for (size_t row = 0; row < projection->weights->info.rows;
         row += projection->weights->shard_rows)
        QG_TRY(emit_shard(c, projection, row));
    return QG_OK;
}

static qg_status emit_projection(chunk *c, const qg_projection *projection)
{
    if (is_one_launch(projection))
        return emit_shards(c, projection);
    QG_TRY(emit_shards(c, &(qg_projection){projection->weights, .y = c->gates,
                                           .activation = projection->activation}));
    c->follows_product = false;
    return emit_shards(
        c, &(qg_projection){projection->up, .y = projection->y, .flags = FLAG_TIMES_EXTRA});
}

qg_status qg_emit_projections(qg_queue *queue, const qg_projection_input *input,
                              const qg_projection *projections, size_t count)
{
    const qg_traits *traits = queue->object.device->traits;
    chunk c = {.queue = queue, .input = input};
    uint64_t tokens = qg_rows_in_reach(traits, &input->x, QG_MIN(input->batch, MOST_CHUNK_TOKENS));
    uint64_t staged_bytes = 1;
    uint64_t gate_bytes = 0;

    for (const qg_projection *p = projections; p < projections + count; p++) {
        if (p->weights->info.rows == 0)
            continue;
        tokens = qg_rows_in_reach(traits, &p->y, tokens);
        staged_bytes = QG_MAX(staged_bytes, token_bytes(input, p->weights));
        if (!is_one_launch(p)) {
            staged_bytes = QG_MAX(staged_bytes, token_bytes(input, p->up));
            gate_bytes = QG_ROUND_UP(4 * p->weights->info.rows, 16);
        }
    }
    uint64_t fitting = QG_SCRATCH_BYTES / (staged_bytes + gate_bytes);
    if (fitting == 0)
        return QG_FAIL(QG_UNSUPPORTED,
                       "gate and up differ in format, and have too many rows for that");
    tokens = QG_MIN(tokens, fitting > 64 ? fitting / 64 * 64 : fitting);
    c.gates = (qg_region){.memory = &queue->scratch,
                          .offset = QG_SCRATCH_BYTES - tokens * gate_bytes,
                          .stride = gate_bytes,
                          .element = ELEMENT_F32};

    for (c.first = 0; c.first < input->batch; c.first += tokens) {
        c.tokens = (uint32_t)QG_MIN(tokens, input->batch - c.first);
        c.staged_for = nullptr;
        c.follows_product = false;
        for (size_t i = 0; i < count; i++) {
            c.is_last = i + 1 == count;
            QG_TRY(emit_projection(&c, &projections[i]));
        }
    }
    return QG_OK;
}
