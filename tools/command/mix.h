/* Which type each tensor of a quantized model gets, as llama.cpp chooses. */
#ifndef TOOLS_MIX_H
#define TOOLS_MIX_H
#include "engine/metadata.h"

typedef struct mix {
    const qg_gguf *model;
    qg_type type;
    bool is_medium;     /* Q4_K_M, which gives some tensors more bits */
    uint32_t file_type; /* for general.file_type */
} mix;

/* False if no mix has the name. */
bool find_mix(const char *name, mix *m);

/* The tensor's own type if it stays as it is. */
qg_type mixed_type(const mix *m, const qg_gguf_tensor *tensor);

/* Whether Q4_K_M gives Q6_K to the layer's attn_v and ffn_down. */
bool layer_has_more_bits(size_t layer, size_t layers);

#endif
