/* Putting a model's tensors on a device. */
#include "model.h"

#include <stdlib.h>
#include <string.h>

#include "command/output.h"

/* After a failure, loading does nothing more. */
typedef struct loader {
    model *model;
    tensor_source *source;
    void *context;
    size_t layer; /* SIZE_MAX outside the layers */
    int code;
} loader;

enum need { REQUIRED, OPTIONAL };

static const qg_gguf_tensor *find(loader *l, const char *role, size_t rows, size_t cols,
                                  enum need need)
{
    char *name =
        l->layer == SIZE_MAX ? format_text("%s", role) : format_text("blk.%zu.%s", l->layer, role);
    const qg_gguf_tensor *tensor = l->code ? nullptr : l->source(l->context, name, rows, cols);

    if (!l->code && !tensor && need == REQUIRED)
        l->code = complain(EXIT_BAD_FILE, "the model has no %s", name);
    if (tensor && (tensor->rows != rows || tensor->dims[0] != cols))
        l->code = complain(EXIT_BAD_FILE, "%s is %zux%zu, and the metadata asks for %zux%zu", name,
                           tensor->rows, tensor->dims[0], rows, cols);
    else if (tensor && (!qg_type_is_weights(tensor->type) || !tensor->data || !tensor->bytes))
        l->code = complain(EXIT_BAD_FILE, "%s is of type %s, which is not supported", name,
                           qg_type_name(tensor->type));
    free(name);
    return l->code ? nullptr : tensor;
}

static qg_view upload_vector(loader *l, const qg_gguf_tensor *tensor)
{
    qg_view view = {.type = tensor ? tensor->type : QG_F32};

    if (tensor && !l->code)
        l->code = complain_of(qg_buffer_create(l->model->device, tensor->bytes, &view.buffer));
    if (tensor && !l->code)
        l->code = complain_of(qg_buffer_write(qg_device_queue(l->model->device), view.buffer, 0,
                                              tensor->data, tensor->bytes));
    return view;
}

static qg_weights *upload_matrix(loader *l, const qg_gguf_tensor *tensor)
{
    qg_weights *weights = nullptr;

    if (!tensor || l->code)
        return nullptr;
    l->model->step_bytes += tensor->bytes;
    l->code = complain_of(
        qg_weights_upload(l->model->device,
                          &(qg_weights_params){tensor->type, tensor->rows, tensor->dims[0],
                                               tensor->data, tensor->bytes},
                          &weights));
    return weights;
}

static qg_view load_vector(loader *l, const char *role, size_t count, enum need need)
{
    return upload_vector(l, find(l, role, 1, count, need));
}

static qg_weights *load_matrix(loader *l, const char *role, size_t rows, size_t cols,
                               enum need need)
{
    return upload_matrix(l, find(l, role, rows, cols, need));
}

/* The caller frees its data. */
static qg_gguf_tensor stack(const qg_gguf_tensor *const *parts, size_t count)
{
    qg_gguf_tensor whole = {.type = parts[0]->type, .dims = {parts[0]->dims[0]}};

    for (size_t i = 0; i < count; i++) {
        whole.rows += parts[i]->rows;
        whole.bytes += parts[i]->bytes;
    }
    char *end = allocate(whole.bytes, 1);
    whole.data = end;
    for (size_t i = 0; i < count; i++)
        end = mempcpy(end, parts[i]->data, parts[i]->bytes);
    return whole;
}

static bool are_alike(const qg_gguf_tensor *a, const qg_gguf_tensor *b)
{
    return a && b ? a->type == b->type : a == b;
}

/* One launch costs less than several. */
static void load_qkv(loader *l, const model_shape *s, layer *to)
{
    static const char *const roles[3][2] = {{"attn_q.weight", "attn_q.bias"},
                                            {"attn_k.weight", "attn_k.bias"},
                                            {"attn_v.weight", "attn_v.bias"}};
    const qg_gguf_tensor *matrices[3];
    const qg_gguf_tensor *biases[3];

    for (size_t i = 0; i < 3; i++) {
        size_t rows = (i == 0 ? s->heads : s->kv_heads) * s->head_size;
        matrices[i] = find(l, roles[i][0], rows, s->width, REQUIRED);
        biases[i] = find(l, roles[i][1], 1, rows, OPTIONAL);
    }
    for (size_t first = 0, end = 0; first < 3 && matrices[first] && !l->code; first = end) {
        while (end < 3 && are_alike(matrices[first], matrices[end]) &&
               are_alike(biases[first], biases[end]))
            end++;
        qg_gguf_tensor matrix = stack(matrices + first, end - first);
        qg_gguf_tensor bias =
            biases[first] ? stack(biases + first, end - first) : (qg_gguf_tensor){};
        to->qkv[to->qkv_count++] =
            (linear){upload_matrix(l, &matrix), upload_vector(l, bias.data ? &bias : nullptr)};
        free((void *)matrix.data);
        free((void *)bias.data);
    }
}

static void load_layer(loader *l, const model_shape *s, layer *to)
{
    size_t queries = s->heads * s->head_size;

    to->attention_gain = load_vector(l, "attn_norm.weight", s->width, REQUIRED);
    load_qkv(l, s, to);
    to->out.weights = load_matrix(l, "attn_output.weight", s->width, queries, REQUIRED);
    to->out.bias = load_vector(l, "attn_output.bias", s->width, OPTIONAL);
    to->q_gain = load_vector(l, "attn_q_norm.weight", s->head_size, OPTIONAL);
    to->k_gain =
        load_vector(l, "attn_k_norm.weight", s->head_size, to->q_gain.buffer ? REQUIRED : OPTIONAL);
    to->feed_gain = load_vector(l, "ffn_norm.weight", s->width, REQUIRED);
    to->gate = load_matrix(l, "ffn_gate.weight", s->inner, s->width, REQUIRED);
    to->up = load_matrix(l, "ffn_up.weight", s->inner, s->width, REQUIRED);
    to->down = load_matrix(l, "ffn_down.weight", s->width, s->inner, REQUIRED);
}

int load_model(qg_device *device, const model_shape *shape, tensor_source *source, void *context,
               model *m)
{
    loader l = {m, source, context, SIZE_MAX};

    *m = (model){*shape, device, .layers = allocate(shape->layers, sizeof *m->layers)};
    l.code = complain_of(qg_rotation_create(device, &shape->rotation, &m->rotation));
    m->embedding = load_matrix(&l, "token_embd.weight", shape->vocabulary, shape->width, REQUIRED);
    size_t embedding_bytes = m->step_bytes;
    m->output_gain = load_vector(&l, "output_norm.weight", shape->width, REQUIRED);
    m->output = load_matrix(&l, "output.weight", shape->vocabulary, shape->width, OPTIONAL);
    if (m->output)
        m->step_bytes -= embedding_bytes;
    else
        m->output = m->embedding;
    for (l.layer = 0; l.layer < shape->layers && !l.code; l.layer++) {
        show_progress(l.layer, shape->layers, "layers loaded");
        load_layer(&l, shape, &m->layers[l.layer]);
    }
    clear_progress();
    return l.code;
}

static const qg_gguf_tensor *find_in_file(void *file, const char *name,
                                          [[maybe_unused]] size_t rows,
                                          [[maybe_unused]] size_t cols)
{
    return qg_gguf_find_tensor(file, name);
}

int load_model_file(qg_device *device, const qg_gguf *file, model *m)
{
    model_shape shape;
    char *problem = read_model_shape(file, &shape);
    int code = problem ? complain(EXIT_BAD_FILE, "the model cannot be run: %s", problem)
                       : load_model(device, &shape, find_in_file, (void *)file, m);

    free(problem);
    return code;
}

void free_model(model *m)
{
    free(m->layers);
}
