/* RoPE, the KV cache and attention. Each token of a batch has a sequence and a position there, both
 * in device buffers, so one recorded program serves every step and a batch can mix prompts with
 * decoding. */
#ifndef QUADRIGA_ATTENTION_H
#define QUADRIGA_ATTENTION_H

#include "device.h"

#define QG_MAX_HEAD_SIZE 256
#define QG_MAX_HEADS 1024
#define QG_MAX_CAPACITY ((size_t)1 << 24)

typedef struct qg_rotation qg_rotation;

typedef enum qg_pairing {
    QG_PAIR_ADJACENT = 0, /* elements 2i and 2i + 1, as in Llama's GGUF files */
    QG_PAIR_HALVES        /* elements i and i + dims / 2, as in Qwen's */
} qg_pairing;

typedef enum qg_stretch {
    QG_STRETCH_LINEAR = 0, /* divides positions by the growth */
    QG_STRETCH_NTK         /* multiplies theta by it */
} qg_stretch;

/* Pair i turns by position * theta^(-2i / dims) / factors[i]. */
typedef struct qg_rotation_params {
    size_t dims; /* the leading elements of a head that turn; even */
    qg_pairing pairing;
    double theta; /* 10000 by default */
    qg_stretch stretch;
    double growth;        /* of the context; 1 by default */
    const float *factors; /* [dims / 2] on the host, optional */
} qg_rotation_params;

QG_API qg_status qg_rotation_create_sized(qg_device *device, const qg_rotation_params *params,
                                          size_t size, qg_rotation **rotation);
static inline qg_status qg_rotation_create(qg_device *device, const qg_rotation_params *params,
                                           qg_rotation **rotation)
{
    return qg_rotation_create_sized(device, params, sizeof *params, rotation);
}

QG_API void qg_rotation_free(qg_rotation *rotation);

/* Both views are F16 [sequences][kv_heads * capacity * head_size], on 16 bytes. Positions that no
 * token attends to may hold anything. */
typedef struct qg_cache {
    qg_view keys;
    qg_view values;
    size_t sequences;
    size_t capacity; /* positions in each sequence */
} qg_cache;

/* Turns q in place. Without a cache it turns k in place too; with one it writes the turned k, and
 * v, at each token's place there. A token whose place is outside the cache writes nothing to it. */
typedef struct qg_rope_params {
    const qg_rotation *rotation; /* optional: without it, nothing turns */
    qg_view q;                   /* [batch][heads * head_size], optional */
    qg_view k;                   /* [batch][kv_heads * head_size], optional without a cache */
    qg_view v;                   /* the same; only with a cache */
    size_t batch;
    size_t heads;
    size_t kv_heads;   /* by default, heads */
    size_t head_size;  /* even; with a cache, a multiple of 8 */
    qg_view positions; /* I32 [batch] */
    qg_view sequences; /* I32 [batch]; by default token i is in sequence i */
    qg_cache cache;    /* optional */
} qg_rope_params;

QG_API qg_status qg_rope_sized(qg_queue *queue, const qg_rope_params *params, size_t size);
static inline qg_status qg_rope(qg_queue *queue, const qg_rope_params *params)
{
    return qg_rope_sized(queue, params, sizeof *params);
}

/* y = softmax(scale * q K^T) V, over a token's sequence up to and including its position. A
 * negative position marks an idle token, which gives zeros; any other place outside the cache gives
 * NaN. */
typedef struct qg_attention_params {
    qg_view q; /* [batch][heads * head_size] */
    qg_view y; /* the same; it must overlap no input */
    size_t batch;
    size_t heads;
    size_t kv_heads;   /* a divisor of heads, and by default heads */
    size_t head_size;  /* a multiple of 8 */
    qg_view positions; /* as for qg_rope() */
    qg_view sequences;
    qg_cache cache;
    float scale; /* 1 / sqrt(head_size) by default */
} qg_attention_params;

QG_API qg_status qg_attention_sized(qg_queue *queue, const qg_attention_params *params,
                                    size_t size);
static inline qg_status qg_attention(qg_queue *queue, const qg_attention_params *params)
{
    return qg_attention_sized(queue, params, sizeof *params);
}

#endif
