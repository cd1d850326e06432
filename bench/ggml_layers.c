#include "ggml_layers.h"

#include <ggml-alloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "ggml_chain.h"

#define HEAD_SIZE 128
#define ADJACENT_PAIRS 0   /* ggml's mode */
#define MOST_LINKS 128u    /* so that submitting the chain counts for little */
#define CHAIN_TOKENS 4096u /* fewer links serve a large batch */
#define MOST_DIFFERENCE 1e-3

typedef enum layer_kind { NORM, GATE, ADD, ROPE, EMBED, DECODE, GREEDY } layer_kind;

typedef struct layer {
    const char *name;
    layer_kind kind;
    size_t cols;
    qg_type type; /* of the weights that it reads */
} layer;

enum { X, OTHER, IDS, BLOCKS, Y, OPERANDS };

/* A layer at one batch size. Token i has position i, and looks up row i. */
typedef struct cell {
    layer layer;
    size_t batch;
    size_t links;
    const void *host[OPERANDS];
    size_t bytes[OPERANDS];

    replay ours;
    qg_view views[OPERANDS];
    device_matrix weights;
    qg_rotation *rotation;

    peer_graph peer;
} cell;

static qg_status enqueue(const cell *c)
{
    const qg_view *v = c->views;
    qg_queue *queue = c->ours.queue;
    size_t cols = c->layer.cols;

    switch (c->layer.kind) {
    case NORM:
        return qg_norm(queue, &(qg_norm_params){v[X], v[Y], c->batch, cols, .gain = v[OTHER]});
    case GATE:
    case ADD:
        return qg_elementwise(queue,
                              &(qg_elementwise_params){c->layer.kind == ADD ? QG_ADD : QG_ACTIVATE,
                                                       .x = v[X], v[OTHER], v[Y], c->batch, cols});
    case ROPE:
        return qg_rope(queue, &(qg_rope_params){c->rotation, v[Y], .batch = c->batch,
                                                cols / HEAD_SIZE, .head_size = HEAD_SIZE, v[IDS]});
    case EMBED:
        return qg_embed(queue, &(qg_embed_params){c->weights.weights, v[IDS], v[Y], c->batch});
    case DECODE:
        return qg_convert(
            queue, &(qg_convert_params){.x = v[BLOCKS], .y = v[Y], .rows = c->batch, .cols = cols});
    default:
        return qg_sample(queue, &(qg_sample_params){v[X], {v[Y].buffer, QG_I32}, c->batch, cols});
    }
}

static struct ggml_tensor *add_link(const cell *c, struct ggml_tensor *const in[Y])
{
    struct ggml_context *context = c->peer.context;

    switch (c->layer.kind) {
    case NORM:
        return ggml_mul(context, ggml_rms_norm(context, in[X], 1e-6f), in[OTHER]);
    case GATE:
        return ggml_swiglu_split(context, in[X], in[OTHER]);
    case ADD:
        return ggml_add(context, in[X], in[OTHER]);
    case ROPE:
        return ggml_rope(context, in[X], in[IDS], HEAD_SIZE, ADJACENT_PAIRS);
    case EMBED:
    case DECODE:
        return ggml_get_rows(context, in[BLOCKS], in[IDS]);
    default:
        return ggml_argmax(context, in[X]);
    }
}

/* False if the backend lacks the operation. */
static bool build_peer(cell *c)
{
    int64_t cols = (int64_t)c->layer.cols;
    int64_t batch = (int64_t)c->batch;
    struct ggml_context *context = c->peer.context = peer_new_context();
    struct ggml_tensor *in[Y] = {
        c->layer.kind == ROPE
            ? ggml_new_tensor_3d(context, GGML_TYPE_F32, HEAD_SIZE, cols / HEAD_SIZE, batch)
            : ggml_new_tensor_2d(context, GGML_TYPE_F32, cols, batch),
        ggml_new_tensor_2d(context, GGML_TYPE_F32, cols, c->layer.kind == NORM ? 1 : batch),
        ggml_new_tensor_1d(context, GGML_TYPE_I32, batch),
        ggml_new_tensor_2d(context, (enum ggml_type)c->layer.type, cols, batch)};

    int link_nodes = peer_start_chain(&c->peer, add_link(c, in));
    for (size_t link = 1; link < c->links; link++)
        ggml_build_forward_expand(c->peer.graph, add_link(c, in));
    peer_overlay_links(&c->peer, link_nodes);
    for (size_t i = 0; i < Y; i++)
        ggml_backend_tensor_set(in[i], c->host[i], 0, ggml_nbytes(in[i]));
    return ggml_backend_supports_op(c->peer.backend, c->peer.y);
}

static qg_status place(cell *c, qg_device *device, const matrix *weights)
{
    for (size_t i = 0; i < OPERANDS; i++) {
        c->views[i].type = i == IDS ? QG_I32 : i == BLOCKS ? c->layer.type : QG_F32;
        TRY(qg_buffer_create(device, c->bytes[i], &c->views[i].buffer));
        TRY(qg_buffer_write(c->ours.queue, c->views[i].buffer, 0, c->host[i], c->bytes[i]));
    }
    TRY(matrix_upload(weights, device, &c->weights));
    return qg_rotation_create(device, &(qg_rotation_params){HEAD_SIZE}, &c->rotation);
}

static qg_status enqueue_chain(const cell *c)
{
    for (size_t link = 0; link < c->links; link++)
        TRY(enqueue(c));
    return QG_OK;
}

static qg_status run_calls(void *context)
{
    const cell *c = context;

    TRY(enqueue_chain(c));
    return qg_queue_finish(c->ours.queue);
}

/* Before any timing, since RoPE works in place. */
static qg_status compare_results(cell *c, bool *is_wrong)
{
    size_t bytes = ggml_nbytes(c->peer.y);
    void *ours = allocate(bytes, 1);
    qg_status status = enqueue(c);

    status = status ? status : qg_buffer_read(c->ours.queue, c->views[Y].buffer, 0, ours, bytes);
    status = status ? status : peer_run(&c->peer);
    *is_wrong = !(peer_difference(&c->peer, ours) < MOST_DIFFERENCE);
    free(ours);
    return status;
}

static qg_status time_cell(cell *c, bool *has_mismatch)
{
    contender contenders[] = {{run_replay, &c->ours}, {run_calls, c}, {peer_run, &c->peer}};
    bool has_peer = build_peer(c);
    bool is_wrong = false;
    double scale = 1e6 / (double)c->links;

    if (has_peer)
        TRY(compare_results(c, &is_wrong));
    TRY(qg_program_begin(c->ours.queue));
    TRY(enqueue_chain(c));
    TRY(qg_program_end(c->ours.queue, &c->ours.program));
    TRY(race(contenders, has_peer ? 3 : 2));
    printf(" %.1f, %.1f", scale * contenders[0].seconds, scale * contenders[1].seconds);
    if (has_peer)
        printf(" / %.1f", scale * contenders[2].seconds);
    printf("%s |", is_wrong ? " WRONG" : "");
    *has_mismatch |= is_wrong;
    return QG_OK;
}

static qg_status run_cell(cell c, qg_device *device, random_source *source, bool *has_mismatch)
{
    size_t count = c.batch * c.layer.cols;
    float *values = allocate(count + 1, sizeof *values);
    int32_t *ids = allocate(c.batch, sizeof *ids);
    matrix weights = matrix_random(c.layer.type, c.batch, c.layer.cols, (matrix_options){}, source);

    for (size_t i = 0; i <= count; i++)
        values[i] = (float)random_normal(source);
    for (size_t i = 0; i < c.batch; i++)
        ids[i] = (int32_t)i;
    for (size_t i = 0; i < OPERANDS; i++) {
        c.host[i] = i == IDS      ? (void *)ids
                    : i == BLOCKS ? weights.params.data
                                  : values + (i == OTHER);
        c.bytes[i] = i == IDS ? 4 * c.batch : i == BLOCKS ? weights.params.bytes : 4 * count;
    }
    c.links = MAX(MIN(CHAIN_TOKENS / c.batch, MOST_LINKS), 2);

    qg_status status = place(&c, device, &weights);
    status = status ? status : time_cell(&c, has_mismatch);
    peer_free(&c.peer);
    qg_program_free(c.ours.program);
    qg_rotation_free(c.rotation);
    matrix_unload(&c.weights);
    for (size_t i = 0; i < OPERANDS; i++)
        qg_buffer_free(c.views[i].buffer);
    matrix_free(&weights);
    free(ids);
    free(values);
    return status;
}

int compare_layers(const options *o, qg_device *device, ggml_backend_t backend)
{
    static const layer layers[] = {
        {"norm", NORM, 3072},
        {"SiLU times up", GATE, 9216},
        {"add", ADD, 3072},
        {"RoPE", ROPE, 4096},
        {"embed Q4_K", EMBED, 3072, QG_Q4_K},
        {"embed Q6_K", EMBED, 3072, QG_Q6_K},
        {"embed F16", EMBED, 3072, QG_F16},
        {"decode Q4_K", DECODE, 9216, QG_Q4_K},
        {"decode Q5_0", DECODE, 9216, QG_Q5_0},
        {"greedy sample", GREEDY, 151936},
    };
    random_source source = {o->seed};
    bool has_mismatch = false;

    printf("%s / ggml %s %s, microseconds in a program, as calls / ggml\n\n| Batch |",
           qg_device_describe(device)->description, peer_version(), ggml_backend_name(backend));
    for (size_t i = 0; i < o->batch_count; i++)
        printf(" %zu |", o->batches[i]);
    for (size_t i = 0; i <= o->batch_count; i++)
        printf(i ? "---|" : "\n|---|");
    for (const layer *l = layers; l < layers + COUNT(layers); l++) {
        printf("\n| %s, %zu |", l->name, l->cols);
        for (size_t i = 0; i < o->batch_count; i++) {
            cell c = {*l, o->batches[i], .ours.queue = qg_device_queue(device),
                      .peer.backend = backend};
            qg_status status = run_cell(c, device, &source, &has_mismatch);
            if (status != QG_OK)
                return complain_of(status);
        }
    }
    puts("");
    return has_mismatch ? EXIT_MISMATCH : 0;
}
