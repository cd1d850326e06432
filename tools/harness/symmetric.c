#include "symmetric.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "reference.h"

static const char *const value_names[] = {"q8f", "q8s",  "q4f",  "q4s", "q2f",
                                          "q2s", "e4m3", "e5m2", "e2m1"};

/* Where a tensor's elements lie in its array. */
typedef struct placing {
    tensor_shape shape;
    size_t size;
    size_t strides[QG_MAX_RANK];
    size_t offset;
    size_t bytes;
} placing;

static placing place(const symmetric_settings *s, size_t index)
{
    qg_scheme_layout layout = reference_layout(&s->scheme, &s->shape);
    bool is_values = index == ARRAY_VALUES || index == ARRAY_RESTORED;
    random_source source = {s->seed + index};
    uint32_t order[QG_MAX_RANK] = {};
    placing p = {s->shape, index == ARRAY_CODES    ? layout.unit_bytes
                           : index == ARRAY_SCALES ? layout.scale_element_bytes
                                                   : qg_row_bytes(s->type, 1)};

    if (!is_values)
        memcpy(p.shape.lengths, index == ARRAY_CODES ? layout.code_shape : layout.scale_shape,
               sizeof p.shape.lengths);
    for (uint32_t i = 0; i < p.shape.rank; i++) {
        uint32_t other = s->scattered && random_bits(&source) % 2
                             ? (uint32_t)(random_bits(&source) % (i + 1))
                             : i;
        order[i] = order[other];
        order[other] = i;
    }
    p.bytes = p.size;
    for (uint32_t i = p.shape.rank; i-- > 0;) {
        p.strides[order[i]] =
            p.bytes + (s->scattered && random_bits(&source) % 3 == 0 ? p.size : 0);
        p.bytes = p.strides[order[i]] * MAX(p.shape.lengths[order[i]], 1);
    }
    p.offset = s->scattered ? random_bits(&source) % 2 * p.size : 0;
    return p;
}

static void *element_at(const placing *p, const array *a, uint8_t *bytes, size_t index)
{
    size_t at = p->offset;

    for (uint32_t axis = p->shape.rank; axis-- > 0; index /= p->shape.lengths[axis])
        at += index % p->shape.lengths[axis] * p->strides[axis];
    return (char *)array_row(a, bytes, 0) + at;
}

static qg_tensor tensor_of(const trial *t, const placement *placed, size_t index)
{
    const symmetric_settings *s = t->settings;
    placing p = place(s, index);
    qg_tensor tensor = {placed->views[index].buffer, s->type,
                        placed->views[index].offset + p.offset};

    if (s->scattered)
        memcpy(tensor.strides, p.strides, sizeof p.strides);
    return tensor;
}

static qg_status enqueue(const trial *t, const placement *placed, qg_queue *queue)
{
    const symmetric_settings *s = t->settings;
    qg_quantize_params params = {s->scheme,
                                 s->shape.rank,
                                 .values = tensor_of(t, placed, ARRAY_VALUES),
                                 .codes = tensor_of(t, placed, ARRAY_CODES),
                                 .scales = tensor_of(t, placed, ARRAY_SCALES),
                                 .given_scales = tensor_of(t, placed, ARRAY_GIVEN)};

    memcpy(params.shape, s->shape.lengths, sizeof params.shape);
    TRY(qg_quantize(queue, &params));
    params.values = tensor_of(t, placed, ARRAY_RESTORED);
    params.given_scales.buffer = nullptr;
    return qg_dequantize(queue, &params);
}

static double draw_wild(int exponent, random_source *source)
{
    static const double specials[] = {0, -0.0, NAN, INFINITY, -INFINITY, 1, -1, 0.25};
    uint64_t bits = random_bits(source);

    if (bits % 16 == 0)
        return specials[bits / 16 % COUNT(specials)];
    return ldexp(bits % 3 ? random_normal(source) : (double)(bits / 16 % 64) / 4 - 8, exponent);
}

/* Returns the elements, contiguous and widened. */
static float *add_input(trial *t, size_t index, random_source *source)
{
    const symmetric_settings *s = t->settings;
    placing p = place(s, index);
    array *a = trial_add_array(t, index, RAW_BYTES, 1, p.offset + p.bytes, false);
    float *values = allocate(count_elements(&p.shape), sizeof *values);
    int exponent = 0;

    for (size_t i = 0; i < count_elements(&p.shape); i++) {
        void *element = element_at(&p, a, a->data, i);
        if (i % 64 == 0 || index == ARRAY_GIVEN)
            exponent = random_bits(source) % 2 ? 0 : (int)(random_bits(source) % 280) - 152;
        if (index == ARRAY_GIVEN && s->given_scale != 0)
            set_element(s->type, element, 0, s->given_scale);
        else if (s->fill == VALUES_EVERY_BIT)
            memcpy(element, &i, 2);
        else if (s->fill == VALUES_WILD)
            set_element(s->type, element, 0, draw_wild(exponent, source));
        else
            set_element(s->type, element, 0,
                        index == ARRAY_GIVEN ? random_uniform(source, 0.01, 1)
                                             : random_normal(source));
        values[i] = (float)get_element(s->type, element, 0);
    }
    return values;
}

static void add_output(trial *t, size_t index, uint8_t *contiguous)
{
    placing p = place(t->settings, index);
    array *a = trial_add_array(t, index, RAW_BYTES, 1, p.offset + p.bytes, false);

    array_expect_bytes(a);
    for (size_t i = 0; i < count_elements(&p.shape); i++)
        memcpy(element_at(&p, a, a->exact, i), contiguous + i * p.size, p.size);
    free(contiguous);
}

void make_symmetric(const void *settings, uint64_t seed, trial *t)
{
    symmetric_settings *s = (symmetric_settings *)settings;
    qg_scheme_layout layout = reference_layout(&s->scheme, &s->shape);
    size_t count = count_elements(&s->shape);
    random_source source = {s->seed = seed};
    uint8_t *codes = allocate(layout.code_bytes, 1);
    uint8_t *scales = allocate(layout.scale_bytes, 1);
    uint8_t *restored = allocate(count, 4);

    *t = (trial){s, enqueue};
    float *values = add_input(t, ARRAY_VALUES, &source);
    float *given = s->has_given_scales ? add_input(t, ARRAY_GIVEN, &source) : nullptr;
    reference_quantize(&s->scheme, &s->shape, values, given, codes, scales);
#pragma omp parallel for
    for (size_t i = 0; i < count; i++) {
        float value = (float)reference_dequantize(&s->scheme, &s->shape, codes, scales, i);
        set_element(s->type, restored, i, isnan(value) ? NAN : value);
    }
    add_output(t, ARRAY_CODES, codes);
    add_output(t, ARRAY_SCALES, scales);
    add_output(t, ARRAY_RESTORED, restored);
    free(values);
    free(given);
}

#define PICK(source, ...)                                                                          \
    ((size_t[]){__VA_ARGS__}[random_bits(source) % COUNT(((size_t[]){__VA_ARGS__}))])

symmetric_settings random_symmetric(random_source *source)
{
    symmetric_settings s = {.shape.rank = (uint32_t)PICK(source, 1, 2, 2, 2, 3, 3, 4, 5, 6)};
    size_t room = 6000;

    s.scheme.value = (qg_value)(random_bits(source) % COUNT(value_names));
    s.scheme.scale_type = (qg_scale_type)(random_bits(source) % 5);
    if (random_bits(source) % 2 && (s.scheme.value <= QG_Q8S || s.scheme.value >= QG_E4M3))
        s.scheme.store = s.scheme.value == QG_E2M1 ? QG_PACKED_NATIVE : QG_NATIVE;
    s.scheme.packed_dim =
        random_bits(source) % 2 ? 0 : (uint32_t)(random_bits(source) % s.shape.rank);
    s.scheme.block_rank = (uint32_t)(random_bits(source) % (s.shape.rank + 1));
    for (uint32_t axis = s.shape.rank; axis-- > 0;) {
        size_t length = axis + 1 == s.shape.rank ? PICK(source, 1, 7, 16, 33, 64, 96, 128)
                                                 : PICK(source, 1, 2, 3, 4, 5, 8, 17, 32);
        s.shape.lengths[axis] = random_bits(source) % 60 ? MAX(MIN(length, room), 1) : 0;
        room /= MAX(s.shape.lengths[axis], 1);
        s.scheme.block[axis] = PICK(source, 1, 1, 2, 3, 16, 32, 32, 64, 255, QG_WHOLE_AXIS);
    }
    s.type = (qg_type)PICK(source, QG_F32, QG_F16, QG_BF16);
    s.fill = random_bits(source) % 2 ? VALUES_WILD : VALUES_NORMAL;
    s.has_given_scales = random_bits(source) % 2;
    s.scattered = random_bits(source) % 2;
    return s;
}

static void add_symmetric(case_list *list, const char *name, symmetric_settings s)
{
    const char *value = value_names[s.scheme.value];
    add_case(list, format_text("quantize-%s/%s", value, name), format_text("quantize %s", value),
             make_symmetric, &s, sizeof s);
}

void add_symmetric_cases(case_list *list)
{
    for (qg_value value = QG_Q8F; value <= QG_E2M1; value++) {
        qg_scale_type scale = (qg_scale_type)(value % 5);
        symmetric_settings every = {{value}, {1, {65536}}, QG_F16, VALUES_EVERY_BIT, true, 1};
        add_symmetric(list, "every-f16", every);
        every.given_scale = 0.3f;
        add_symmetric(list, "every-f16-scaled", every);
        every.type = QG_BF16;
        add_symmetric(list, "every-bf16-scaled", every);
        every.given_scale = 1;
        add_symmetric(list, "every-bf16", every);
        add_symmetric(
            list, "blocks",
            (symmetric_settings){{value, scale, .block_rank = 1, .block = {32 << value % 4}},
                                 {2, {33, 1024}},
                                 QG_F32,
                                 VALUES_WILD});
        add_symmetric(list, "given",
                      (symmetric_settings){{value, scale, .block_rank = 1, .block = {32}},
                                           {2, {33, 1024}},
                                           QG_F32,
                                           VALUES_WILD,
                                           true});
    }
    add_symmetric(list, "mx",
                  (symmetric_settings){
                      {QG_E2M1, QG_SCALE_UE8M0, QG_PACKED_NATIVE, .block_rank = 1, .block = {32}},
                      {2, {9, 8224}},
                      QG_BF16});
    add_symmetric(list, "rows",
                  (symmetric_settings){
                      {QG_Q8S, .store = QG_NATIVE, .block_rank = 1, .block = {QG_WHOLE_AXIS}},
                      {2, {9, 12288}},
                      QG_F16});
    add_symmetric(
        list, "tiles",
        (symmetric_settings){{QG_E4M3, .store = QG_NATIVE, .block_rank = 2, .block = {128, 128}},
                             {2, {200, 320}},
                             QG_F16});
    add_symmetric(list, "across",
                  (symmetric_settings){
                      {QG_Q4S, QG_SCALE_F16, .packed_dim = 1, .block_rank = 2, .block = {32, 1}},
                      {2, {77, 80}},
                      QG_F16,
                      VALUES_WILD});
    add_symmetric(list, "across-whole",
                  (symmetric_settings){
                      {QG_Q4F, QG_SCALE_F16, .packed_dim = 1, .block_rank = 2, .block = {32, 1}},
                      {2, {64, 2080}},
                      QG_F16});
    add_symmetric(list, "across-given",
                  (symmetric_settings){{QG_E2M1, QG_SCALE_F16, QG_PACKED_NATIVE, .packed_dim = 1,
                                        .block_rank = 1, .block = {128}},
                                       {2, {35, 384}},
                                       QG_BF16,
                                       .has_given_scales = true});
    add_symmetric(list, "columns",
                  (symmetric_settings){
                      {QG_Q8S, .store = QG_NATIVE, .block_rank = 2, .block = {QG_WHOLE_AXIS, 1}},
                      {2, {100, 160}},
                      QG_F32});
    add_symmetric(list, "odd-blocks",
                  (symmetric_settings){{QG_Q4S, QG_SCALE_BF16, .block_rank = 1, .block = {96}},
                                       {2, {7, 2880}},
                                       QG_F16});
    add_symmetric(
        list, "rank-6",
        (symmetric_settings){{QG_Q2F, .packed_dim = 3, .block_rank = 5, .block = {2, 3, 1, 2, 4}},
                             {6, {2, 3, 19, 2, 3, 7}},
                             .scattered = true});
    add_symmetric(list, "empty",
                  (symmetric_settings){{QG_Q8F}, {2, {3, 0}}, .has_given_scales = true});
}
