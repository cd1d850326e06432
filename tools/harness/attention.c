/* Trials of RoPE and of attention. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "layers.h"
#include "reference.h"

#define POOL 4096u /* a cache draws its values from this many, which is quick */

static size_t count_tokens(const attention_settings *s)
{
    return s->prompt + s->decoded;
}

static qg_cache cache_of(const attention_settings *s, const placement *placed)
{
    return (qg_cache){placed->views[ARRAY_KEYS], placed->views[ARRAY_CACHED_VALUES], s->sequences,
                      s->capacity};
}

/* Without a prompt, sequences are left to their default. */
static void add_places(trial *t)
{
    const attention_settings *s = t->settings;
    array *positions = trial_add_array(t, ARRAY_POSITIONS, QG_I32, 1, count_tokens(s), s->ragged);
    array *sequences =
        s->prompt ? trial_add_array(t, ARRAY_SEQUENCES, QG_I32, 1, count_tokens(s), s->ragged)
                  : nullptr;

    for (size_t token = 0; token < count_tokens(s); token++) {
        array_set(positions, 0, token,
                  token < s->prompt ? (double)token : s->ends[token - s->prompt]);
        if (sequences)
            array_set(sequences, 0, token,
                      (double)(token < s->prompt ? s->sequences - 1 : token - s->prompt));
    }
    for (size_t i = ARRAY_KEYS; i <= ARRAY_CACHED_VALUES && s->capacity; i++)
        trial_add_array(t, i, QG_F16, s->sequences, s->kv_heads * s->capacity * s->head_size,
                        false);
}

static int64_t position_of(const trial *t, size_t token)
{
    return (int64_t)array_get(&t->arrays[ARRAY_POSITIONS], 0, token);
}

static size_t sequence_of(const trial *t, size_t token)
{
    return t->arrays[ARRAY_SEQUENCES].data
               ? (size_t)array_get(&t->arrays[ARRAY_SEQUENCES], 0, token)
               : token;
}

static qg_status enqueue_rope(const trial *t, const placement *placed, qg_queue *queue)
{
    const attention_settings *s = t->settings;
    const qg_view *views = placed->views;
    return qg_rope(queue, &(qg_rope_params){placed->rotation, views[ARRAY_Q], views[ARRAY_K],
                                            views[ARRAY_V], count_tokens(s), s->heads, s->kv_heads,
                                            s->head_size, views[ARRAY_POSITIONS],
                                            views[ARRAY_SEQUENCES], cache_of(s, placed)});
}

static void turn_head(const qg_rotation_params *r, double position, double *head)
{
    double growth = r->growth ? r->growth : 1;
    double theta = (r->theta ? r->theta : 10000) * (r->stretch == QG_STRETCH_NTK ? growth : 1);

    for (size_t i = 0; i < r->dims / 2; i++) {
        double *a = &head[r->pairing == QG_PAIR_HALVES ? i : 2 * i];
        double *b = a + (r->pairing == QG_PAIR_HALVES ? r->dims / 2 : 1);
        double angle = position / (r->stretch == QG_STRETCH_LINEAR ? growth : 1) *
                       pow(theta, -2.0 * (double)i / (double)r->dims) /
                       (r->factors ? r->factors[i] : 1);
        double turned = *a * cos(angle) - *b * sin(angle);
        *b = *a * sin(angle) + *b * cos(angle);
        *a = turned;
    }
}

/* `target` is the source itself, or a cache that starts as zeros. */
static void expect_moved(trial *t, size_t source, size_t target)
{
    const attention_settings *s = t->settings;
    const array *from = &t->arrays[source];
    array *to = &t->arrays[target];

    if (to != from)
        memset(array_row(to, to->data, 0), 0, to->rows * to->row_bytes);
    array_expect_values(to, to->cols, LAYER_BOUND, LAYER_BOUND);
    for (size_t token = 0; token < from->rows; token++) {
        size_t position = (size_t)position_of(t, token);
        for (size_t first = 0; first < from->cols && (to == from || position < s->capacity);
             first += s->head_size) {
            double *head = to->expected[0].values +
                           (to == from ? token * to->cols + first
                                       : sequence_of(t, token) * to->cols + first * s->capacity +
                                             position * s->head_size);
            for (size_t i = 0; i < s->head_size; i++)
                head[i] = array_get(from, token, first + i);
            if (source != ARRAY_V)
                turn_head(&t->rotation, (double)position_of(t, token), head);
        }
    }
}

void make_rope(const void *settings, uint64_t seed, trial *t)
{
    static const float factors[QG_MAX_HEAD_SIZE / 2] = {1, 1, 1.5f, 2.25f, 3.7f, 8, 8, 8};
    const attention_settings *s = settings;
    random_source source = {seed};

    *t = (trial){settings, enqueue_rope, .rotation = s->rotation};
    t->rotation.factors = s->has_factors ? factors : nullptr;
    add_places(t);
    for (size_t i = ARRAY_Q; i <= (s->capacity ? ARRAY_V : ARRAY_K); i++) {
        size_t heads = i == ARRAY_Q ? s->heads : s->kv_heads;
        array_fill_normal(
            trial_add_array(t, i, s->type, count_tokens(s), heads * s->head_size, s->ragged), 0, 1,
            &source);
        expect_moved(t, i,
                     i == ARRAY_Q || !s->capacity ? i
                     : i == ARRAY_K               ? ARRAY_KEYS
                                                  : ARRAY_CACHED_VALUES);
    }
}

qg_attention_params attention_call(const trial *t, const placement *placed)
{
    const attention_settings *s = t->settings;
    const qg_view *views = placed->views;
    return (qg_attention_params){
        views[ARRAY_Q],     views[ARRAY_ATTENDED], count_tokens(s),        s->heads,
        s->kv_heads,        s->head_size,          views[ARRAY_POSITIONS], views[ARRAY_SEQUENCES],
        cache_of(s, placed)};
}

static qg_status enqueue_attention(const trial *t, const placement *placed, qg_queue *queue)
{
    qg_attention_params params = attention_call(t, placed);
    return qg_attention(queue, &params);
}

/* Positions that no token attends to stay NaN. */
static void fill_cache(trial *t, array *cache, random_source *source)
{
    const attention_settings *s = t->settings;
    uint16_t pool[POOL];

    for (size_t i = 0; i < POOL; i++)
        set_element(QG_F16, pool, i, random_normal(source));
    for (size_t token = s->prompt ? s->prompt - 1 : 0; token < count_tokens(s); token++) {
        uint16_t *sequence = array_row(cache, cache->data, sequence_of(t, token));
        for (size_t head = 0; head < s->kv_heads; head++) {
            for (int64_t i = 0; i < (position_of(t, token) + 1) * (int64_t)s->head_size; i++)
                sequence[head * s->capacity * s->head_size + (size_t)i] =
                    pool[random_bits(source) % POOL];
        }
    }
}

static void attend(const trial *t, const double *halves, size_t token, size_t head, double *y)
{
    const attention_settings *s = t->settings;
    size_t size = s->head_size;
    size_t count = (size_t)MAX(position_of(t, token) + 1, 0);
    size_t first = head * s->kv_heads / s->heads * s->capacity * size;
    const uint16_t *keys =
        array_row(&t->arrays[ARRAY_KEYS], t->arrays[ARRAY_KEYS].data, sequence_of(t, token));
    const uint16_t *values = array_row(&t->arrays[ARRAY_CACHED_VALUES],
                                       t->arrays[ARRAY_CACHED_VALUES].data, sequence_of(t, token));
    double *scores = allocate(count, sizeof *scores);
    double query[QG_MAX_HEAD_SIZE] = {};
    double largest = -INFINITY;
    double total = 0;

    for (size_t i = 0; i < size; i++)
        query[i] = array_get(&t->arrays[ARRAY_Q], token, head * size + i) / sqrt((double)size);
    for (size_t key = 0; key < count; key++) {
        for (size_t i = 0; i < size; i++)
            scores[key] += query[i] * halves[keys[first + key * size + i]];
        largest = fmax(largest, scores[key]);
    }
    for (size_t key = 0; key < count; key++)
        total += scores[key] = exp(scores[key] - largest);
    for (size_t key = 0; key < count; key++) {
        for (size_t i = 0; i < size; i++)
            y[i] += scores[key] / total * halves[values[first + key * size + i]];
    }
    free(scores);
}

void make_attention(const void *settings, uint64_t seed, trial *t)
{
    const attention_settings *s = settings;
    size_t width = s->heads * s->head_size;
    double *halves = allocate(UINT16_MAX + 1, sizeof *halves);
    random_source source = {seed};

    *t = (trial){settings, enqueue_attention};
    add_places(t);
    array_fill_normal(trial_add_array(t, ARRAY_Q, s->type, count_tokens(s), width, s->ragged), 0,
                      s->sharpness ? s->sharpness : 1, &source);
    fill_cache(t, &t->arrays[ARRAY_KEYS], &source);
    fill_cache(t, &t->arrays[ARRAY_CACHED_VALUES], &source);
    array *y = trial_add_array(t, ARRAY_ATTENDED, s->type, count_tokens(s), width, s->ragged);
    array_expect_values(y, width, LAYER_BOUND, LAYER_BOUND);
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++)
        halves[bits] = get_element(QG_F16, &(uint16_t){(uint16_t)bits}, 0);
#pragma omp parallel for schedule(dynamic)
    for (size_t i = 0; i < count_tokens(s) * s->heads; i++)
        attend(t, halves, i / s->heads, i % s->heads, y->expected[0].values + i * s->head_size);
    free(halves);
}

void add_attention_cases(case_list *list)
{
    static const struct {
        const char *name;
        attention_settings settings;
    } ropes[] =
        {
            {"adjacent", {4, 2, 64, 3, 50, 40, 2, {49, 7}, .rotation = {64}}},
            {"halves",
             {3,
              1,
              128,
              4,
              9,
              0,
              4,
              {8, 0, -1, 9},
              QG_F16,
              true,
              .rotation = {128, QG_PAIR_HALVES, 1e6}}},
            {"far",
             {2, 2, 128, .decoded = 4, .ends = {131072, 131071, 1000003, -5},
              .rotation = {128, .theta = 5e5}}},
            {"linear",
             {2, 1, 80, .decoded = 2, .ends = {4099, 3}, QG_BF16, true,
              .rotation = {32, QG_PAIR_HALVES, .growth = 4}}},
            {"ntk",
             {1, 1, 6, .decoded = 2, .ends = {4099, 3},
              .rotation = {6, .stretch = QG_STRETCH_NTK, .growth = 2.5}}},
            {"factors", {2, 2, 16, .decoded = 2, .ends = {70000, 3}, .rotation = {16}, true}},
            {"copy", {1, 2, 8, 2, 3, 0, 2, {2, 1}}},
        },
      attentions[] = {
          {"decode", {8, 2, 128, 5, 700, 0, 5, {699, 0, 63, 64, -1}}},
          {"long", {4, 1, 64, 2, 5000, 0, 2, {4999, 2048}, .sharpness = 3}},
          {"prompt", {6, 2, 64, 3, 150, 131, 2, {149, 5}, QG_F16, true}},
          {"seven-to-one", {7, 1, 96, 2, 300, 0, 2, {299, 130}, QG_BF16, true}},
          {"wide", {2, 2, 256, 2, 200, 35, 1, {170}, .sharpness = 8}},
          {"narrow", {3, 3, 8, 1, 70, 70}},
      };

    for (size_t i = 0; i < COUNT(ropes); i++)
        add_case(list, format_text("rope/%s", ropes[i].name), format_text("rope"), make_rope,
                 &ropes[i].settings, sizeof(attention_settings));
    for (size_t i = 0; i < COUNT(attentions); i++)
        add_case(list, format_text("attention/%s", attentions[i].name), format_text("attention"),
                 make_attention, &attentions[i].settings, sizeof(attention_settings));
}
