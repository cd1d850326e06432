#include "conversion.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "reference.h"

enum { SOURCE, TARGET, SCALES };

/* The relative error of ggml 0.21's encoders on Gaussian weights, which ours must not exceed. */
static const struct {
    qg_type type;
    double error;
} encoders[] = {{QG_Q4_K, 0.0714},  {QG_Q5_K, 0.0362}, {QG_Q6_K, 0.0178},
                {QG_Q4_0, 0.0860},  {QG_Q5_0, 0.0427}, {QG_Q5_1, 0.0378},
                {QG_Q8_0, 0.00536}, {QG_MXFP4, 0.115}, {QG_INT4, 0.0860}};

static double extreme(size_t block, size_t i, random_source *source)
{
    int exponent = (int)(block / 4 % 280) - 152;

    switch (block % 4) {
    case 0: /* with a scale of 2^exponent, every value is a tie */
        return ldexp(i == 0 ? 127 : (double)(random_bits(source) % 254) - 126.5,
                     MIN(exponent, 120));
    case 1:
        if (i != block / 4 % 32)
            return block / 4 % 2 ? 0 : random_normal(source);
        return (double[]){NAN, 1e-38, INFINITY, 0, -INFINITY, -1e-38, 1e30, -0.0}[block / 4 % 8];
    default:
        return ldexp(random_uniform(source, -1, 1), exponent);
    }
}

static qg_status enqueue(const trial *t, const placement *placed, qg_queue *queue)
{
    const conversion_settings *s = t->settings;
    qg_convert_params params = {placed->views[SOURCE], placed->views[TARGET], s->rows, s->cols,
                                placed->views[SCALES]};

    params.x.type = s->from; /* INT4's array is one of plain bytes */
    params.y.type = s->to;
    return qg_convert(queue, &params);
}

static array *add_blocks(trial *t, size_t index, qg_type type)
{
    const conversion_settings *s = t->settings;

    if (type != QG_INT4)
        return trial_add_array(t, index, type, s->rows, s->cols, s->ragged);
    trial_add_array(t, SCALES, QG_F16, DIVIDE_UP(s->cols, 32), s->rows, s->ragged);
    return trial_add_array(t, index, RAW_BYTES, DIVIDE_UP(s->cols, 2), s->rows, s->ragged);
}

/* Moves an array's rows to or from a copy without gaps. */
static void *move_rows(const array *a, uint8_t *bytes, const void *dense)
{
    uint8_t *copy = dense ? nullptr : allocate(a->rows, a->row_bytes);

    for (size_t row = 0; row < a->rows; row++) {
        if (dense)
            memcpy(array_row(a, bytes, row), (const char *)dense + row * a->row_bytes,
                   a->row_bytes);
        else
            memcpy(copy + row * a->row_bytes, array_row(a, bytes, row), a->row_bytes);
    }
    return copy;
}

/* What the blocks decode to is finite, and on Gaussian weights as near to them as ggml's are. */
static verdict judge_encoding(const trial *t, const outcome *result)
{
    const conversion_settings *s = t->settings;
    const array *x = &t->arrays[SOURCE];
    matrix m = {{s->to, s->rows, s->cols,
                 move_rows(&t->arrays[TARGET], result->arrays[TARGET], nullptr),
                 .scales = move_rows(&t->arrays[SCALES], result->arrays[SCALES], nullptr)},
                .owns_arrays = true};
    double *values = allocate(s->cols, sizeof *values);
    double sums[2] = {};
    verdict v = {.array = TARGET};

    for (size_t row = 0; row < s->rows; row++) {
        reference_row(&m.params, row, values);
        for (size_t col = 0; col < s->cols; col++) {
            double wanted =
                s->extremes ? values[col] : get_element(x->type, array_row(x, x->data, row), col);
            sums[0] += pow(values[col] - wanted, 2);
            sums[1] += pow(wanted, 2);
        }
    }
    for (size_t i = 0; i < COUNT(encoders); i++)
        v.bound = encoders[i].type == s->to ? encoders[i].error : v.bound;
    v.error = isfinite(sums[0]) ? sqrt(sums[0] / sums[1]) : INFINITY;
    v.problem = v.error <= v.bound ? nullptr : "the encoding's error is over the bound";
    free(values);
    matrix_free(&m);
    return v;
}

static void make_encoding(trial *t, random_source *source)
{
    const conversion_settings *s = t->settings;
    array *x = trial_add_array(t, SOURCE, s->from, s->rows, s->cols, s->ragged);
    array *y = add_blocks(t, TARGET, s->to);

    for (size_t i = 0; i < s->rows * s->cols; i++)
        set_element(x->type, array_row(x, x->data, i / s->cols), i % s->cols,
                    s->extremes ? extreme(i / 32, i % 32, source) : 0.02 * random_normal(source));
    if (s->to != QG_Q8_1 && s->to != QG_Q8_1_TAIL) {
        y->is_opaque = t->arrays[SCALES].is_opaque = true;
        t->judge = judge_encoding;
        return;
    }
    array_expect_bytes(y);
    for (size_t first = 0; first < s->rows * s->cols; first += 32) {
        float values[32];
        for (size_t i = 0; i < 32; i++)
            values[i] = (float)get_element(x->type, array_row(x, x->data, first / s->cols),
                                           first % s->cols + i);
        reference_q8_1(values, y->type,
                       (uint8_t *)array_row(y, y->exact, first / s->cols) +
                           first % s->cols / 32 * 36);
    }
}

static void make_decoding(trial *t, random_source *source)
{
    const conversion_settings *s = t->settings;
    matrix m = matrix_random(s->from, s->rows, s->cols, (matrix_options){}, source);
    array *x = add_blocks(t, SOURCE, s->from);
    array *y = trial_add_array(t, TARGET, s->to, s->rows, s->cols, s->ragged);
    double *values = allocate(s->cols, sizeof *values);

    move_rows(x, x->data, m.params.data);
    if (m.params.scales)
        move_rows(&t->arrays[SCALES], t->arrays[SCALES].data, m.params.scales);
    array_expect_bytes(y);
    for (size_t row = 0; row < s->rows; row++) {
        reference_row(&m.params, row, values);
        for (size_t col = 0; col < s->cols; col++) /* every zero is +0 */
            set_element(y->type, array_row(y, y->exact, row), col, (float)values[col] + 0.0);
    }
    free(values);
    matrix_free(&m);
}

void make_conversion(const void *settings, uint64_t seed, trial *t)
{
    *t = (trial){settings, enqueue};
    (is_float_type(((const conversion_settings *)settings)->from) ? make_encoding : make_decoding)(
        t, &(random_source){seed});
}

static void add_conversion(case_list *list, const char *detail, conversion_settings s)
{
    bool is_encoding = is_float_type(s.from);
    const char *name = qg_type_name(is_encoding ? s.to : s.from);

    add_case(list,
             format_text("%s-%s/%s%s", is_encoding ? "to" : "from", name,
                         qg_type_name(is_encoding ? s.from : s.to), detail),
             is_encoding ? format_text("encode %s", name) : format_text("decode"), make_conversion,
             &s, sizeof s);
}

void add_conversion_cases(case_list *list)
{
    add_conversion(list, "", (conversion_settings){QG_F32, QG_Q8_1, 7, 1056});
    add_conversion(list, "", (conversion_settings){QG_F16, QG_Q8_1_TAIL, 3, 96, .ragged = true});
    add_conversion(list, "", (conversion_settings){QG_BF16, QG_Q8_1, 1, 32});
    add_conversion(list, "-extremes",
                   (conversion_settings){QG_F32, QG_Q8_1, 70, 1024, .extremes = true});
    add_conversion(list, "-extremes",
                   (conversion_settings){QG_F16, QG_Q8_1_TAIL, 35, 1024, .extremes = true});
    add_conversion(
        list, "-extremes",
        (conversion_settings){QG_BF16, QG_Q8_1_TAIL, 35, 1024, .extremes = true, .ragged = true});
    for (size_t i = 0; i < COUNT(encoders); i++) {
        qg_type type = encoders[i].type;
        size_t cols = DIVIDE_UP(613, qg_type_block(type)) * qg_type_block(type);
        add_conversion(
            list, "",
            (conversion_settings){i % 2 ? QG_F16 : QG_BF16, type, 67, cols, .ragged = true});
        add_conversion(list, "-extremes",
                       (conversion_settings){QG_F32, type, 35, 1024, .extremes = true});
        add_conversion(list, "", (conversion_settings){type, QG_F32, 5, cols, .ragged = true});
        add_conversion(list, "", (conversion_settings){type, i % 2 ? QG_BF16 : QG_F16, 2, 256});
    }
}
