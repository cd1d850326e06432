/* A model's shape, from its file's metadata. Anything that the engine would ignore is refused. */
#include <stdlib.h>
#include <string.h>

#include "metadata.h"
#include "model.h"

#define MOST_LAYERS 1024u

static bool is_known_tensor(const char *name, size_t layers)
{
    static const char *const outer[] = {"token_embd.weight", "output_norm.weight", "output.weight",
                                        "rope_freqs.weight", nullptr};
    static const char *const inner[] = {
        ".attn_norm.weight",   ".attn_q.weight",      ".attn_k.weight",      ".attn_v.weight",
        ".attn_output.weight", ".attn_q.bias",        ".attn_k.bias",        ".attn_v.bias",
        ".attn_output.bias",   ".attn_q_norm.weight", ".attn_k_norm.weight", ".ffn_norm.weight",
        ".ffn_gate.weight",    ".ffn_up.weight",      ".ffn_down.weight",    nullptr};
    const char *const *known = outer;
    char *role = (char *)name;

    if (strncmp(name, "blk.", 4) == 0 && strtoul(name + 4, &role, 10) < layers)
        known = inner;
    while (*known && strcmp(*known, role) != 0)
        known++;
    return *known != nullptr;
}

static char *read_counts(const qg_gguf *file, model_shape *s)
{
    double heads = model_number(file, "attention.head_count", 0);
    double head_size = model_number(file, "attention.key_length",
                                    model_number(file, "embedding_length", 0) / heads);
    const struct {
        const char *key;
        size_t *count;
        double otherwise;
        size_t most;
    } counts[] = {
        {"block_count", &s->layers, 0, MOST_LAYERS},
        {"embedding_length", &s->width, 0, QG_MAX_COLS},
        {"feed_forward_length", &s->inner, 0, QG_MAX_COLS},
        {"context_length", &s->context, 0, QG_MAX_CAPACITY},
        {"attention.head_count", &s->heads, 0, QG_MAX_HEADS},
        {"attention.head_count_kv", &s->kv_heads, heads, QG_MAX_HEADS},
        {"attention.key_length", &s->head_size, head_size, QG_MAX_HEAD_SIZE},
        {"rope.dimension_count", &s->rotation.dims, head_size, QG_MAX_HEAD_SIZE},
    };

    for (size_t i = 0; i < COUNT(counts); i++) {
        double count = model_number(file, counts[i].key, counts[i].otherwise);
        if (!(count >= 1 && count <= (double)counts[i].most))
            return format_text("its %s is %g, and must be from 1 to %zu", counts[i].key, count,
                               counts[i].most);
        *counts[i].count = (size_t)count;
    }
    return nullptr;
}

static char *read_rotation(const qg_gguf *file, const char *architecture,
                           qg_rotation_params *rotation)
{
    const qg_gguf_tensor *factors = qg_gguf_find_tensor(file, "rope_freqs.weight");
    char *key = format_text("%s.rope.scaling.type", architecture);
    char *scaling = file_text(file, key, "linear");
    char *problem = nullptr;

    rotation->pairing = strcmp(architecture, "llama") == 0 ? QG_PAIR_ADJACENT : QG_PAIR_HALVES;
    rotation->theta = model_number(file, "rope.freq_base", 0);
    rotation->factors = factors ? factors->data : nullptr;
    if (strcmp(scaling, "linear") == 0)
        rotation->growth =
            model_number(file, "rope.scaling.factor", model_number(file, "rope.scale_linear", 0));
    else if (strcmp(scaling, "none") != 0)
        problem = format_text("its RoPE scaling, '%s', is not supported", scaling);
    if (!problem && factors &&
        (factors->type != QG_F32 || factors->bytes != 2 * rotation->dims ||
         (uintptr_t)factors->data % sizeof(float) != 0))
        problem = format_text("its rope_freqs.weight is not %zu of F32", rotation->dims / 2);
    free(key);
    free(scaling);
    return problem;
}

char *read_model_shape(const qg_gguf *file, model_shape *shape)
{
    const qg_gguf_tensor *tensor = qg_gguf_find_tensor(file, "token_embd.weight");
    char *architecture = file_text(file, "general.architecture", "");
    char *problem = nullptr;

    *shape = (model_shape){.vocabulary = tensor ? tensor->rows : 0,
                           .eps = (float)model_number(file, "attention.layer_norm_rms_epsilon", 0)};
    if (strcmp(architecture, "llama") != 0 && strcmp(architecture, "qwen2") != 0 &&
        strcmp(architecture, "qwen3") != 0)
        problem =
            format_text("its architecture is '%s', and only llama, qwen2 and qwen3 are supported",
                        architecture);
    problem = problem ? problem : read_counts(file, shape);
    problem = problem ? problem : read_rotation(file, architecture, &shape->rotation);
    if (!problem && (shape->vocabulary == 0 || shape->vocabulary > QG_MAX_VOCABULARY))
        problem =
            format_text("its token_embd.weight must have from 1 to %zu rows", QG_MAX_VOCABULARY);
    for (size_t i = 0; !problem && (tensor = qg_gguf_tensor_at(file, i)); i++) {
        if (!is_known_tensor(tensor->name, shape->layers))
            problem = format_text("it has %s, which is no part of a dense model", tensor->name);
    }
    free(architecture);
    return problem;
}
