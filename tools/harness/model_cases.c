/* Cases from a GGUF file's own tensors, paired by llama.cpp's names. */
#include <stdlib.h>
#include <string.h>

#include "cases.h"

static const qg_gguf_tensor *find_sibling(const qg_gguf *model, const qg_gguf_tensor *tensor,
                                          const char *role, const char *other)
{
    const char *suffix = strstr(tensor->name, role);

    if (!suffix || strcmp(suffix + strlen(role), ".weight") != 0)
        return nullptr;
    char *name = format_text("%.*s%s.weight", (int)(suffix - tensor->name), tensor->name, other);
    const qg_gguf_tensor *sibling = qg_gguf_find_tensor(model, name);
    free(name);
    return sibling && sibling->dims[0] == tensor->dims[0] && qg_type_is_weights(sibling->type)
               ? sibling
               : nullptr;
}

static const qg_gguf_tensor *find_gain(const qg_gguf *model, const qg_gguf_tensor *tensor)
{
    static const char *const roles[][2] = {
        {"attn_q", "attn_norm"},   {"attn_k", "attn_norm"},       {"attn_v", "attn_norm"},
        {"attn_qkv", "attn_norm"}, {"ffn_gate", "ffn_norm"},      {"ffn_up", "ffn_norm"},
        {"output", "output_norm"}, {"token_embd", "output_norm"},
    };

    for (size_t i = 0; i < COUNT(roles); i++) {
        const qg_gguf_tensor *gain = find_sibling(model, tensor, roles[i][0], roles[i][1]);
        if (gain && gain->rows == 1 && is_float_type(gain->type))
            return gain;
    }
    return nullptr;
}

void add_model_cases(case_list *list, const qg_gguf *model, size_t batch,
                     void (*skip)(const qg_gguf_tensor *))
{
    const qg_gguf_tensor *tensor = nullptr;

    for (size_t i = 0; (tensor = qg_gguf_tensor_at(model, i)); i++) {
        if (tensor->rank < 2 || tensor->rows == 0 || tensor->dims[0] == 0)
            continue;
        if (!qg_type_is_weights(tensor->type) || tensor->dims[0] > QG_MAX_COLS) {
            skip(tensor);
            continue;
        }
        const qg_gguf_tensor *gate = find_sibling(model, tensor, "ffn_up", "ffn_gate");
        const qg_gguf_tensor *up = find_sibling(model, tensor, "ffn_gate", "ffn_up");
        if (gate && gate->rows == tensor->rows)
            continue;

        projection_settings s = {
            .types = {tensor->type},
            .rows = tensor->rows,
            .cols = tensor->dims[0],
            .batch = batch,
            .gated = up && up->rows == tensor->rows,
            .tensors = {tensor},
            .gain = find_gain(model, tensor),
        };
        s.norm = s.gain != nullptr;
        if (s.gated) {
            s.types[1] = up->type;
            s.tensors[1] = up;
        }
        add_projection_case(list, format_text("%s", tensor->name), &s);
    }
}
