/* Trials of RMSNorm, the elementwise operations and the embedding lookup. */
#include "layers.h"

#include <math.h>
#include <stdlib.h>

#include "reference.h"

#define EPS 1e-5f

enum { X, OTHER, Y };

typedef struct layer_settings {
    size_t batch;
    size_t heads;
    size_t cols;
    qg_type type;
    bool has_other; /* the gain, or the second operand */
    bool in_place;
    bool ragged;
    qg_elementwise_kind kind;
    qg_activation activation;
    matrix_options options;
} layer_settings;

/* Returns where the right values go. */
static double *add_arrays(trial *t, size_t other_rows, random_source *source)
{
    const layer_settings *s = t->settings;
    size_t width = s->heads * s->cols;
    array *y = trial_add_array(t, X, s->type, s->batch, width, s->ragged);

    array_fill_normal(y, 0, 3, source);
    if (s->has_other)
        array_fill_normal(trial_add_array(t, OTHER, s->type, other_rows, s->cols, s->ragged), 1, 1,
                          source);
    if (!s->in_place)
        y = trial_add_array(t, Y, s->type, s->batch, width, s->ragged);
    array_expect_values(y, width, LAYER_BOUND, LAYER_BOUND);
    return y->expected[0].values;
}

static qg_status enqueue_norm(const trial *t, const placement *placed, qg_queue *queue)
{
    const layer_settings *s = t->settings;
    return qg_norm(queue,
                   &(qg_norm_params){placed->views[X], placed->views[s->in_place ? X : Y], s->batch,
                                     s->cols, s->heads, placed->views[OTHER], EPS});
}

static void make_norm(const void *settings, uint64_t seed, trial *t)
{
    const layer_settings *s = settings;

    *t = (trial){settings, enqueue_norm};
    double *right = add_arrays(t, 1, &(random_source){seed});
    for (size_t head = 0; head < s->batch * s->heads; head++, right += s->cols) {
        double squares = 0;
        for (size_t col = 0; col < s->cols; col++) {
            right[col] = array_get(&t->arrays[X], head / s->heads, head % s->heads * s->cols + col);
            squares += right[col] * right[col];
        }
        for (size_t col = 0; col < s->cols; col++)
            right[col] *= (s->has_other ? array_get(&t->arrays[OTHER], 0, col) : 1) /
                          sqrt(squares / (double)s->cols + EPS);
    }
}

static qg_status enqueue_elementwise(const trial *t, const placement *placed, qg_queue *queue)
{
    const layer_settings *s = t->settings;
    return qg_elementwise(queue, &(qg_elementwise_params){
                                     s->kind, s->activation, placed->views[X], placed->views[OTHER],
                                     placed->views[s->in_place ? X : Y], s->batch, s->cols});
}

static void make_elementwise(const void *settings, uint64_t seed, trial *t)
{
    const layer_settings *s = settings;

    *t = (trial){settings, enqueue_elementwise};
    double *right = add_arrays(t, s->batch, &(random_source){seed});
    for (size_t i = 0; i < s->batch * s->cols; i++) {
        double x = array_get(&t->arrays[X], i / s->cols, i % s->cols);
        double other = s->has_other ? array_get(&t->arrays[OTHER], i / s->cols, i % s->cols) : 1;
        right[i] =
            s->kind == QG_ADD
                ? x + other
                : (s->kind == QG_ACTIVATE ? reference_activation(s->activation, x) : x) * other;
    }
}

static qg_status enqueue_embedding(const trial *t, const placement *placed, qg_queue *queue)
{
    return qg_embed(queue, &(qg_embed_params){placed->matrices[0].weights, placed->views[X],
                                              placed->views[Y], t->arrays[X].cols});
}

static void make_embedding(const void *settings, uint64_t seed, trial *t)
{
    static const int32_t ids[] = {0, 76, 77, -1, 33, 33, 16, INT32_MAX, INT32_MIN};
    const layer_settings *s = settings;

    *t = (trial){settings,
                 enqueue_embedding,
                 {matrix_random(s->type, 77, s->cols, s->options, &(random_source){seed})},
                 1};
    array *x = trial_add_array(t, X, QG_I32, 1, COUNT(ids), true);
    array *y = trial_add_array(t, Y, QG_F32, COUNT(ids), s->cols, true);
    array_expect_values(y, s->cols, LAYER_BOUND, LAYER_BOUND);
    for (size_t i = 0; i < COUNT(ids); i++) {
        array_set(x, 0, i, ids[i]);
        if ((size_t)ids[i] < t->matrices[0].params.rows)
            reference_row(&t->matrices[0].params, (size_t)ids[i],
                          y->expected[0].values + i * s->cols);
    }
}

void add_embedding_case(case_list *list, const char *format, qg_type type, matrix_options options)
{
    layer_settings s = {.cols = DIVIDE_UP(300, qg_type_block(type)) * qg_type_block(type),
                        .type = type,
                        .options = options};
    add_case(list, format_text("embed/%s", format), format_text("embed"), make_embedding, &s,
             sizeof s);
}

void add_layer_cases(case_list *list)
{
    static const struct {
        const char *name;
        layer_settings settings;
    } norms[] =
        {
            {"tokens", {3, 1, 4096, QG_F32, .has_other = true}},
            {"heads", {5, 6, 128, QG_F16, .has_other = true, .in_place = true}},
            {"ragged", {2, 3, 77, QG_BF16, .ragged = true}},
            {"odd-heads", {2, 3, 130, QG_F32, .has_other = true}},
            {"wide", {2, 1, 9001, QG_F16, .has_other = true, .in_place = true}},
        },
      elementwise[] = {
          {"silu", {3, 1, 1001, QG_F32, .ragged = true}},
          {"gelu", {2, 1, 512, QG_F16, .in_place = true, .activation = QG_GELU_TANH}},
          {"quick-gelu", {2, 1, 300, QG_F32, .activation = QG_GELU_QUICK}},
          {"relu", {1, 1, 33, QG_BF16, .activation = QG_RELU}},
          {"gated", {4, 1, 770, QG_F16, .has_other = true, .in_place = true, .ragged = true}},
          {"product", {2, 1, 256, QG_F32, .has_other = true, .kind = QG_MULTIPLY}},
          {"sum", {3, 1, 259, QG_BF16, .has_other = true, .in_place = true, .kind = QG_ADD}},
      };

    for (size_t i = 0; i < COUNT(norms); i++)
        add_case(list, format_text("norm/%s", norms[i].name), format_text("norm"), make_norm,
                 &norms[i].settings, sizeof(layer_settings));
    for (size_t i = 0; i < COUNT(elementwise); i++)
        add_case(list, format_text("elementwise/%s", elementwise[i].name),
                 format_text("elementwise"), make_elementwise, &elementwise[i].settings,
                 sizeof(layer_settings));
}
