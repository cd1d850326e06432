#include "mix.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool find_mix(const char *name, mix *m)
{
    static const struct {
        const char *name;
        qg_type type;
        uint32_t file_type;
    } mixes[] = {{"q4_k_m", QG_Q4_K, 15}, {"q4_k", QG_Q4_K, 14}, {"q5_k", QG_Q5_K, 16},
                 {"q6_k", QG_Q6_K, 18},   {"q4_0", QG_Q4_0, 2},  {"q5_0", QG_Q5_0, 8},
                 {"q5_1", QG_Q5_1, 9},    {"q8_0", QG_Q8_0, 7},  {"mxfp4", QG_MXFP4, 38}};

    for (size_t i = 0; i < COUNT(mixes); i++) {
        if (strcasecmp(name, mixes[i].name) == 0) {
            *m = (mix){nullptr, mixes[i].type, i == 0, mixes[i].file_type};
            return true;
        }
    }
    return false;
}

/* Norms, routers, position tables and the small matrices of recurrent layers keep their type. */
static bool is_quantizable(const qg_gguf_tensor *tensor)
{
    static const char *const kept[] = {"_norm.",      "ffn_gate_inp", "position_embd",
                                       "token_types", "attn_rel_b",   "conv",
                                       "time_mix_",   "altup",        "laurel"};
    size_t length = strlen(tensor->name);

    for (size_t i = 0; i < COUNT(kept); i++) {
        if (strstr(tensor->name, kept[i]))
            return false;
    }
    return tensor->rows > 1 && tensor->dims[0] > 0 && length >= 6 &&
           strcmp(tensor->name + length - 6, "weight") == 0;
}

bool layer_has_more_bits(size_t layer, size_t layers)
{
    return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

static qg_type medium_type(const qg_gguf *model, const char *name)
{
    const char *block = strstr(name, "blk.");
    double layer_count = model_number(model, "block_count", 0);
    size_t layers = layer_count >= 1 && layer_count < 1e6 ? (size_t)layer_count : 0;
    size_t layer = block ? strtoul(block + 4, nullptr, 10) : 0;
    bool has_more_bits = layer_has_more_bits(layer, layers);
    bool is_falcon = has_text(model, "general.architecture", "falcon");
    bool has_eight_experts = model_number(model, "expert_count", 0) == 8;
    bool is_70b = layers == 80 && model_number(model, "attention.head_count_kv", 0) <
                                      model_number(model, "attention.head_count", 0);

    if (strcmp(name, qg_gguf_find_tensor(model, "output.weight") ? "output.weight"
                                                                 : "token_embd.weight") == 0)
        return is_falcon ? QG_Q8_0 : QG_Q6_K;
    if (has_eight_experts && (strstr(name, "attn_k.") || strstr(name, "attn_v.")))
        return QG_Q8_0;
    if (strstr(name, "attn_v."))
        return has_more_bits ? QG_Q6_K : is_70b ? QG_Q5_K : QG_Q4_K;
    if (strstr(name, "ffn_down") && has_more_bits)
        return is_falcon && layer >= layers / 16 ? QG_Q5_K : QG_Q6_K;
    return strstr(name, "attn_qkv.") || (has_eight_experts && strstr(name, "attn_output."))
               ? QG_Q5_K
               : QG_Q4_K;
}

qg_type mixed_type(const mix *m, const qg_gguf_tensor *tensor)
{
    if (!is_quantizable(tensor))
        return tensor->type;

    qg_type type = m->is_medium ? medium_type(m->model, tensor->name) : m->type;
    if (tensor->dims[0] % qg_type_block(type) == 0)
        return type;
    if (tensor->dims[0] % 32 != 0)
        return QG_F16;
    return type == QG_Q4_K ? QG_Q5_0 : type == QG_Q5_K ? QG_Q5_1 : QG_Q8_0;
}
