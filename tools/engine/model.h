/* A dense Llama, Qwen2 or Qwen3 model on a device. Functions here return an exit code, and have
 * said why where that is not 0. */
#ifndef TOOLS_MODEL_H
#define TOOLS_MODEL_H

#include "harness/support.h"

typedef struct model_shape {
    size_t layers;
    size_t width;
    size_t inner; /* of the feed-forward part */
    size_t heads;
    size_t kv_heads;
    size_t head_size;
    size_t vocabulary;
    size_t context; /* that it was trained for */
    float eps;
    qg_rotation_params rotation;
} model_shape;

typedef struct linear {
    qg_weights *weights;
    qg_view bias; /* optional */
} linear;

typedef struct layer {
    qg_view attention_gain;
    linear qkv[3]; /* one after another, in as few matrices as their types allow */
    size_t qkv_count;
    linear out;
    qg_view q_gain, k_gain; /* Qwen3's */
    qg_view feed_gain;
    qg_weights *gate, *up, *down;
} layer;

typedef struct model {
    model_shape shape;
    qg_device *device;
    qg_rotation *rotation;
    qg_weights *embedding;
    layer *layers;
    qg_view output_gain;
    qg_weights *output;
    size_t step_bytes; /* of the matrices that every step reads */
} model;

/* Gives the tensor of a llama.cpp name, or NULL. */
typedef const qg_gguf_tensor *tensor_source(void *context, const char *name, size_t rows,
                                            size_t cols);

/* Why the file is no model that we run, which the caller frees; or NULL, with the shape filled in.
 */
char *read_model_shape(const qg_gguf *file, model_shape *shape);

/* What these put on the device stays until that is closed. */
int load_model(qg_device *device, const model_shape *shape, tensor_source *source, void *context,
               model *m);
int load_model_file(qg_device *device, const qg_gguf *file, model *m);
void free_model(model *m);

#endif
