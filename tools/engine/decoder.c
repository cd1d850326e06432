#include "decoder.h"

#include <stdlib.h>

qg_status open_decoder(const model *m, decoder_settings settings, decoder *d)
{
    const model_shape *s = &m->shape;
    size_t queries = s->heads * s->head_size;
    size_t keys = s->kv_heads * s->head_size;
    const struct {
        qg_view *view;
        qg_type type;
        size_t cols;
    } arrays[] = {
        {&d->ids, QG_I32, 1},
        {&d->positions, QG_I32, 1},
        {&d->sequences, QG_I32, 1},
        {&d->hidden, QG_F32, s->width},
        {&d->q, QG_F32, queries + 2 * keys},
        {&d->attended, QG_F32, queries},
        {&d->inner, QG_F32, s->inner},
    };

    *d = (decoder){m, settings, qg_device_queue(m->device), allocate(s->layers, sizeof *d->caches)};
    for (size_t i = 0; i < COUNT(arrays); i++) {
        arrays[i].view->type = arrays[i].type;
        TRY(qg_buffer_create(m->device, 4 * settings.most_tokens * arrays[i].cols,
                             &arrays[i].view->buffer));
    }
    d->q.stride = 4 * (queries + 2 * keys);
    d->k = d->v = d->q;
    d->k.offset = 4 * queries;
    d->v.offset = 4 * (queries + keys);
    for (size_t i = 0; i < s->layers; i++) {
        size_t bytes = 2 * settings.sequences * settings.capacity * keys;
        qg_buffer *buffer = nullptr;
        TRY(qg_buffer_create(m->device, 2 * bytes, &buffer));
        d->caches[i] = (qg_cache){
            {buffer, QG_F16}, {buffer, QG_F16, bytes}, settings.sequences, settings.capacity};
    }
    return qg_buffer_create(m->device, 4 * settings.most_logits * s->vocabulary, &d->logits.buffer);
}

void close_decoder(decoder *d)
{
    const qg_view views[] = {d->ids, d->positions, d->sequences, d->hidden,
                             d->q,   d->attended,  d->inner,     d->logits};

    for (size_t i = 0; i < COUNT(views); i++)
        qg_buffer_free(views[i].buffer);
    for (size_t i = 0; d->caches && i < d->model->shape.layers; i++)
        qg_buffer_free(d->caches[i].keys.buffer);
    free(d->caches);
}

qg_status write_batch(const decoder *d, const int32_t *ids, const int32_t *positions,
                      const int32_t *sequences, size_t count)
{
    TRY(qg_buffer_write(d->queue, d->ids.buffer, 0, ids, 4 * count));
    TRY(qg_buffer_write(d->queue, d->positions.buffer, 0, positions, 4 * count));
    return qg_buffer_write(d->queue, d->sequences.buffer, 0, sequences, 4 * count);
}

/* In place, if the model has such a gain. */
static qg_status norm_heads(const decoder *d, qg_view x, size_t heads, qg_view gain, size_t batch)
{
    const model_shape *s = &d->model->shape;

    if (!gain.buffer)
        return QG_OK;
    return qg_norm(d->queue, &(qg_norm_params){.x = x,
                                               .y = x,
                                               .batch = batch,
                                               .heads = heads,
                                               .cols = s->head_size,
                                               .gain = gain,
                                               .eps = s->eps});
}

static qg_status attend(const decoder *d, const layer *l, qg_cache cache, size_t batch)
{
    const model_shape *s = &d->model->shape;
    qg_precision precision = d->settings.precision;
    qg_matmul_params projections[COUNT(l->qkv)];
    qg_view y = d->q;

    for (size_t i = 0; i < l->qkv_count; i++) {
        projections[i] = (qg_matmul_params){.weights = l->qkv[i].weights,
                                            .bias = l->qkv[i].bias,
                                            .x = d->hidden,
                                            .y = y,
                                            .batch = batch,
                                            .gain = l->attention_gain,
                                            .eps = s->eps,
                                            .precision = precision};
        y.offset += 4 * qg_weights_describe(l->qkv[i].weights)->rows;
    }
    TRY(qg_matmul_group(d->queue, projections, l->qkv_count));
    TRY(norm_heads(d, d->q, s->heads, l->q_gain, batch));
    TRY(norm_heads(d, d->k, s->kv_heads, l->k_gain, batch));
    TRY(qg_rope(d->queue, &(qg_rope_params){.rotation = d->model->rotation,
                                            .q = d->q,
                                            .k = d->k,
                                            .v = d->v,
                                            .batch = batch,
                                            .heads = s->heads,
                                            .kv_heads = s->kv_heads,
                                            .head_size = s->head_size,
                                            .positions = d->positions,
                                            .sequences = d->sequences,
                                            .cache = cache}));
    TRY(qg_attention(d->queue, &(qg_attention_params){.q = d->q,
                                                      .y = d->attended,
                                                      .batch = batch,
                                                      .heads = s->heads,
                                                      .kv_heads = s->kv_heads,
                                                      .head_size = s->head_size,
                                                      .positions = d->positions,
                                                      .sequences = d->sequences,
                                                      .cache = cache}));
    return qg_matmul(d->queue, &(qg_matmul_params){.weights = l->out.weights,
                                                   .bias = l->out.bias,
                                                   .x = d->attended,
                                                   .y = d->hidden,
                                                   .accumulate = true,
                                                   .batch = batch,
                                                   .precision = precision});
}

static qg_status feed_forward(const decoder *d, const layer *l, size_t batch)
{
    qg_precision precision = d->settings.precision;

    TRY(qg_gated(d->queue, &(qg_gated_params){.gate = l->gate,
                                              .up = l->up,
                                              .x = d->hidden,
                                              .y = d->inner,
                                              .batch = batch,
                                              .gain = l->feed_gain,
                                              .eps = d->model->shape.eps,
                                              .precision = precision}));
    return qg_matmul(d->queue, &(qg_matmul_params){.weights = l->down,
                                                   .x = d->inner,
                                                   .y = d->hidden,
                                                   .accumulate = true,
                                                   .batch = batch,
                                                   .precision = precision});
}

qg_status run_layers(const decoder *d, size_t batch)
{
    const model *m = d->model;

    TRY(qg_embed(d->queue,
                 &(qg_embed_params){
                     .weights = m->embedding, .ids = d->ids, .y = d->hidden, .batch = batch}));
    for (size_t i = 0; i < m->shape.layers; i++) {
        TRY(attend(d, &m->layers[i], d->caches[i], batch));
        TRY(feed_forward(d, &m->layers[i], batch));
    }
    return QG_OK;
}

qg_status run_output(const decoder *d, size_t batch)
{
    const model *m = d->model;
    return qg_matmul(d->queue, &(qg_matmul_params){.weights = m->output,
                                                   .x = d->hidden,
                                                   .y = d->logits,
                                                   .batch = batch,
                                                   .gain = m->output_gain,
                                                   .eps = m->shape.eps,
                                                   .precision = d->settings.precision});
}

qg_status record_step(const decoder *d, qg_sample_params sampling, qg_program **program)
{
    sampling.logits = d->logits;
    sampling.ids = d->ids;
    sampling.positions = d->positions;
    sampling.batch = d->settings.sequences;
    sampling.vocabulary = d->model->shape.vocabulary;
    TRY(qg_program_begin(d->queue));
    run_layers(d, sampling.batch); /* a failure shows at the end */
    run_output(d, sampling.batch);
    qg_sample(d->queue, &sampling);
    return qg_program_end(d->queue, program);
}
