#include "ggml_chain.h"

#include <ggml-alloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness/reference.h"

#define NODES_IN_LINK 5u
#define GRAPH_NODES ((size_t)2 * MOST_COPIES * NODES_IN_LINK)

struct ggml_context *peer_new_context(void)
{
    size_t bytes =
        GRAPH_NODES * ggml_tensor_overhead() + ggml_graph_overhead_custom(GRAPH_NODES, false);
    return ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
}

/* ggml has no transposed weights, so those are turned on the host. */
static void set_weights(struct ggml_tensor *tensor, const qg_weights_params *p, char **turned)
{
    size_t size = qg_row_bytes(p->type, 1);

    if (p->transposed && !*turned) {
        *turned = allocate(p->bytes, 1);
        for (size_t i = 0; i < p->rows * p->cols; i++)
            memcpy(*turned + (i % p->rows * p->cols + i / p->rows) * size,
                   (const char *)p->data + i * size, size);
    }
    ggml_backend_tensor_set(tensor, p->transposed ? *turned : p->data, 0, p->bytes);
}

bool peer_load(ggml_backend_t backend, bool is_repacked, const trial *t, size_t copies,
               peer_weights *w)
{
    ggml_backend_buffer_type_t kind =
        is_repacked ? peer_repacking(backend) : ggml_backend_get_default_buffer_type(backend);

    *w = (peer_weights){.context = peer_new_context(), .copies = copies};
    if (!kind)
        return false;
    for (size_t i = 0; i < copies * t->matrix_count; i++) {
        const qg_weights_params *p = &t->matrices[i % t->matrix_count].params;
        if ((int)p->type >= GGML_TYPE_COUNT)
            return false;
        w->tensors[i / t->matrix_count][i % t->matrix_count] = ggml_new_tensor_2d(
            w->context, (enum ggml_type)p->type, (int64_t)p->cols, (int64_t)p->rows);
    }
    w->buffer = ggml_backend_alloc_ctx_tensors_from_buft(w->context, kind);
    if (!w->buffer)
        return false;
    ggml_backend_buffer_set_usage(w->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);

    for (size_t i = 0; i < t->matrix_count; i++) {
        struct ggml_tensor *x =
            ggml_new_tensor_1d(w->context, GGML_TYPE_F32, w->tensors[0][i]->ne[0]);
        char *turned = nullptr;
        if (!ggml_backend_supports_op(backend, ggml_mul_mat(w->context, w->tensors[0][i], x)))
            return false;
        for (size_t copy = 0; copy < copies; copy++) {
            set_weights(w->tensors[copy][i], &t->matrices[i].params, &turned);
            if (is_repacked)
                peer_repack(w->tensors[copy][i]);
        }
        free(turned);
    }
    return true;
}

void peer_unload(peer_weights *w)
{
    ggml_backend_buffer_free(w->buffer);
    ggml_free(w->context);
    *w = (peer_weights){};
}

static struct ggml_tensor *new_input(struct ggml_context *context, const array *a)
{
    return a->data ? ggml_new_tensor_2d(context, GGML_TYPE_F32, (int64_t)a->cols, (int64_t)a->rows)
                   : nullptr;
}

static struct ggml_tensor *add_link(struct ggml_context *context,
                                    struct ggml_tensor *const weights[2], struct ggml_tensor *x,
                                    struct ggml_tensor *gain)
{
    struct ggml_tensor *h = gain ? ggml_mul(context, ggml_rms_norm(context, x, 1e-6f), gain) : x;
    struct ggml_tensor *y = ggml_mul_mat(context, weights[0], h);

    return weights[1] ? ggml_swiglu_split(context, y, ggml_mul_mat(context, weights[1], h)) : y;
}

int peer_start_chain(peer_graph *g, struct ggml_tensor *y)
{
    g->graph = ggml_new_graph_custom(g->context, GRAPH_NODES, false);
    g->y = y;
    ggml_build_forward_expand(g->graph, y);
    g->buffer = ggml_backend_alloc_ctx_tensors(g->context, g->backend);
    return peer_node_count(g->graph);
}

void peer_overlay_links(const peer_graph *g, int link_nodes)
{
    for (int i = link_nodes; i < peer_node_count(g->graph); i++)
        ggml_backend_tensor_alloc(g->buffer, peer_node(g->graph, i),
                                  peer_node(g->graph, i % link_nodes)->data);
}

/* Each link has its own tensor over x, or ggml would quantize that once for all and merge their
 * launches. A node that is marked as an output cannot be fused away. */
void peer_build(ggml_backend_t backend, const peer_weights *w, const trial *t, bool may_fuse,
                peer_graph *g)
{
    *g = (peer_graph){.backend = backend, .context = peer_new_context()};
    struct ggml_tensor *inputs[] = {new_input(g->context, &t->arrays[ARRAY_X]),
                                    new_input(g->context, &t->arrays[ARRAY_GAIN])};

    int link_nodes = peer_start_chain(g, add_link(g->context, w->tensors[0], inputs[0], inputs[1]));
    for (size_t copy = 1; copy < w->copies; copy++) {
        struct ggml_tensor *x = ggml_dup_tensor(g->context, inputs[0]);
        ggml_backend_tensor_alloc(g->buffer, x, inputs[0]->data);
        ggml_build_forward_expand(g->graph, add_link(g->context, w->tensors[copy], x, inputs[1]));
    }
    peer_overlay_links(g, link_nodes);
    for (int i = 0; i < peer_node_count(g->graph) && !may_fuse; i++)
        ggml_set_output(peer_node(g->graph, i));
    for (size_t i = 0; i < COUNT(inputs) && inputs[i]; i++) {
        const array *a = &t->arrays[ARRAY_X + i];
        ggml_backend_tensor_set(inputs[i], array_row(a, a->data, 0), 0, ggml_nbytes(inputs[i]));
    }
}

qg_status peer_run(void *graph)
{
    peer_graph *g = graph;
    return ggml_backend_graph_compute(g->backend, g->graph) == GGML_STATUS_SUCCESS
               ? QG_OK
               : QG_DEVICE_ERROR;
}

void peer_free(peer_graph *g)
{
    ggml_backend_buffer_free(g->buffer);
    ggml_free(g->context);
}

double peer_difference(const peer_graph *g, const void *ours)
{
    qg_type type = g->y->type == GGML_TYPE_I32 ? QG_I32 : QG_F32;
    void *theirs = allocate(ggml_nbytes(g->y), 1);
    double squares = 0;
    double differences = 0;

    ggml_backend_tensor_get(g->y, theirs, 0, ggml_nbytes(g->y));
    for (size_t i = 0; i < (size_t)ggml_nelements(g->y); i++) {
        squares += pow(get_element(type, ours, i), 2);
        differences += pow(get_element(type, ours, i) - get_element(type, theirs, i), 2);
    }
    free(theirs);
    return sqrt(differences / squares);
}
