#include "projection.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "reference.h"

#define EPS 1e-6f
#define SAME_CODES_BOUND 1e-5
#define QUANTIZATION_BOUND 1e-2
#define FLOAT_BOUND 5e-4
#define FEWEST_ROWS_TO_AVERAGE 32u

static size_t count_matrices(const projection_settings *s)
{
    return s->gated ? 2 : MAX(s->count, 1);
}

static bool is_q8(const projection_settings *s, const matrix *m)
{
    const qg_weights_params *p = &m->params;
    bool is_irregular =
        p->group_size < p->cols && (p->group_size % 32 != 0 || (p->g_idx && matrix_groups(m) > 1));

    return s->precision == QG_PRECISION_Q8 && !is_float_type(p->type) && !is_irregular &&
           p->scheme.value != QG_E4M3;
}

static double draw(fill kind, size_t token, size_t col, random_source *source)
{
    double value = random_normal(source);

    switch (kind) {
    case FILL_OUTLIERS:
        return random_bits(source) % 200 ? value : 1e4 * value;
    case FILL_POSITIVE:
        return fabs(value);
    case FILL_SATURATED:
        return token % 2 ? 1 : -1;
    case FILL_HUGE:
        return ldexp(value, 46);
    case FILL_TINY:
        if (col / 32 % 4 < 2)
            return col / 32 % 4 == 1 && col % 32 == 0 ? 1e-38 : 0;
        return ldexp(value, -90);
    default:
        return value;
    }
}

static void fill_x(array *x, fill kind, random_source *source)
{
    for (size_t token = 0; token < x->rows; token++) {
        uint8_t *row = array_row(x, x->data, token);
        float block[32];
        for (size_t col = 0; col < x->cols; col++) {
            block[col % 32] = (float)draw(kind, token, col, source);
            if (is_float_type(x->type)) {
                set_element(x->type, row, col, block[col % 32]);
            } else if (col % 32 == 31) {
                uint8_t *bytes = row + col / 32 * 36;
                reference_q8_1(block, x->type, bytes);
                memset(bytes + (x->type == QG_Q8_1 ? 2 : 34), 0xFF,
                       2); /* no kernel may read the sum */
                if (kind == FILL_SATURATED &&
                    token % 2 == 0) /* a code that only a caller can make */
                    memset(bytes + (x->type == QG_Q8_1 ? 4 : 0), 0x80, 32);
            }
        }
    }
}

/* Sets every quant of an integer format to its largest, and keeps the scales. */
static void saturate(matrix *m)
{
    static const struct {
        qg_type type;
        size_t first;
        size_t end;
    } quants[] = {{QG_Q4_K, 16, 144}, {QG_Q5_K, 16, 176}, {QG_Q6_K, 0, 192}, {QG_Q4_0, 2, 18},
                  {QG_Q5_0, 2, 22},   {QG_Q5_1, 4, 24},   {QG_Q8_0, 2, 34},  {QG_MXFP4, 1, 17}};
    qg_type type = m->params.type;
    int largest = type == QG_Q8_0 ? 0x7F : type == QG_MXFP4 ? 0x77 : 0xFF;

    for (size_t i = 0; i < COUNT(quants); i++) {
        for (size_t at = 0; quants[i].type == type && at < m->params.bytes;
             at += qg_row_bytes(type, qg_type_block(type)))
            memset((char *)m->params.data + at + quants[i].first, largest,
                   quants[i].end - quants[i].first);
    }
}

/* h for every token: exact, or as the q8 precision has it. */
static double *find_inputs(const trial *t, bool is_quantized)
{
    const array *x = &t->arrays[ARRAY_X];
    const array *gain = &t->arrays[ARRAY_GAIN];
    double *inputs = allocate(x->rows * x->cols, sizeof *inputs);
    float *rounded = allocate(x->cols, sizeof *rounded);

    for (size_t token = 0; token < x->rows; token++) {
        const uint8_t *row = array_row(x, x->data, token);
        double *h = inputs + token * x->cols;
        double squares = 0;
        if (!is_float_type(x->type)) {
            for (size_t col = 0; col < x->cols; col += 32)
                reference_q8_1_values(row + col / 32 * 36, x->type, h + col);
            continue;
        }
        for (size_t col = 0; col < x->cols; col++) {
            double value = get_element(x->type, row, col);
            squares += value * value;
            h[col] =
                value *
                (gain->data ? get_element(gain->type, array_row(gain, gain->data, 0), col) : 1);
            rounded[col] = (float)h[col];
        }
        if (is_quantized)
            reference_q8(rounded, x->cols, h);
        for (size_t col = 0; col < x->cols && gain->data; col++)
            h[col] /= sqrt(squares / (double)x->cols + EPS);
    }
    free(rounded);
    return inputs;
}

static double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;

#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* The floor is |h| |W| / sqrt(cols): the size of a typical result, should the true one cancel. */
static expectation multiply(const trial *t, const matrix *m, const array *y, bool is_quantized)
{
    size_t cols = m->params.cols;
    double *inputs = find_inputs(t, is_quantized);
    double squares = 0;
    expectation e = {allocate(y->rows * y->sample_count, sizeof(double)),
                     allocate(y->rows, sizeof(double))};

#pragma omp parallel reduction(+ : squares)
    {
        double *weights = allocate(cols, sizeof *weights);
#pragma omp for
        for (size_t i = 0; i < y->sample_count; i++) {
            reference_row(&m->params, y->samples[i], weights);
            squares += dot(weights, weights, cols);
            for (size_t token = 0; token < y->rows; token++)
                e.values[token * y->sample_count + i] = dot(weights, inputs + token * cols, cols);
        }
        free(weights);
    }
    for (size_t token = 0; token < y->rows; token++)
        e.floors[token] =
            sqrt(dot(inputs + token * cols, inputs + token * cols, cols) * squares / (double)cols);
    free(inputs);
    return e;
}

static void replace(expectation *e, expectation by)
{
    free(e->values);
    free(e->floors);
    *e = by;
}

static expectation expect_output(const trial *t, size_t index, bool may_quantize, double bound)
{
    const projection_settings *s = t->settings;
    const array *y = &t->arrays[ARRAY_Y + index];
    const array *bias = &t->arrays[ARRAY_BIAS + index];
    expectation e =
        multiply(t, &t->matrices[index], y, may_quantize && is_q8(s, &t->matrices[index]));
    expectation up = {};

    if (s->gated)
        up = multiply(t, &t->matrices[1], y, may_quantize && is_q8(s, &t->matrices[1]));
    for (size_t token = 0; token < y->rows; token++) {
        for (size_t i = 0, at = token * y->sample_count; i < y->sample_count; i++, at++) {
            if (bias->data)
                e.values[at] +=
                    get_element(bias->type, array_row(bias, bias->data, 0), y->samples[i]);
            if (s->gated)
                e.values[at] = reference_activation(s->activation, e.values[at]) * up.values[at];
            if (s->accumulate)
                e.values[at] += get_element(y->type, array_row(y, y->data, token), y->samples[i]);
        }
        if (s->gated) /* an activation keeps half of its input or more, on average */
            e.floors[token] *= 0.5 * up.floors[token] / sqrt((double)y->sample_count);
    }
    replace(&up, (expectation){});
    e.bound = bound;
    return e;
}

void expect_projection(trial *t)
{
    const projection_settings *s = t->settings;
    double factor = s->gated ? 2 : 1;

    for (size_t i = 0; i < (s->gated ? 1 : t->matrix_count); i++) {
        array *y = &t->arrays[ARRAY_Y + i];
        bool all_q8 = is_q8(s, &t->matrices[i]) && (!s->gated || is_q8(s, &t->matrices[1]));
        double bound = factor * (all_q8 ? SAME_CODES_BOUND : FLOAT_BOUND);
        if (!y->samples)
            array_expect_values(y, s->most_samples ? s->most_samples : SIZE_MAX, bound,
                                all_q8 ? 2 * SAME_CODES_BOUND : 2 * bound);
        replace(&y->expected[0], expect_output(t, i, true, bound));
        if (all_q8 && s->fill == FILL_NORMAL && y->sample_count >= FEWEST_ROWS_TO_AVERAGE)
            replace(&y->expected[1], expect_output(t, i, false, factor * QUANTIZATION_BOUND));
    }
}

void projection_entries(const trial *t, const placement *placed, qg_matmul_params *entries)
{
    const projection_settings *s = t->settings;

    for (size_t i = 0; i < t->matrix_count; i++) {
        entries[i] = (qg_matmul_params){
            .weights = placed->matrices[i].weights,
            .x = placed->views[ARRAY_X],
            .y = placed->views[ARRAY_Y + i],
            .batch = s->batch,
            .gain = placed->views[ARRAY_GAIN],
            .precision = s->precision,
            .bias = placed->views[ARRAY_BIAS + i],
            .accumulate = s->accumulate,
        };
    }
}

qg_gated_params projection_gated(const trial *t, const placement *placed)
{
    const projection_settings *s = t->settings;

    return (qg_gated_params){
        .gate = placed->matrices[0].weights,
        .up = placed->matrices[1].weights,
        .x = placed->views[ARRAY_X],
        .y = placed->views[ARRAY_Y],
        .batch = s->batch,
        .gain = placed->views[ARRAY_GAIN],
        .precision = s->precision,
        .activation = s->activation,
    };
}

static qg_status enqueue(const trial *t, const placement *placed, qg_queue *queue)
{
    qg_matmul_params entries[TRIAL_MATRICES];

    if (((const projection_settings *)t->settings)->gated) {
        qg_gated_params params = projection_gated(t, placed);
        return qg_gated(queue, &params);
    }
    projection_entries(t, placed, entries);
    return qg_matmul_group(queue, entries, t->matrix_count);
}

void make_projection(const void *settings, uint64_t seed, trial *t)
{
    const projection_settings *s = settings;
    random_source source = {seed};

    *t = (trial){s, enqueue, .matrix_count = count_matrices(s)};
    for (size_t i = 0; i < t->matrix_count; i++) {
        size_t rows = s->gated ? s->rows : DIVIDE_UP(s->rows, i + 1);
        t->matrices[i] = s->tensors[i]
                             ? matrix_from_tensor(s->tensors[i])
                             : matrix_random(s->types[i], rows, s->cols, s->options, &source);
        rows = t->matrices[i].params.rows;
        if (s->fill == FILL_SATURATED)
            saturate(&t->matrices[i]);
        if (s->bias)
            array_fill_normal(trial_add_array(t, ARRAY_BIAS + i, s->gain_type, 1, rows, s->ragged),
                              0, 0.5, &source);
        if (i == 0 || !s->gated)
            trial_add_array(t, ARRAY_Y + i, s->y_type, s->batch, rows, s->ragged);
        if (s->accumulate)
            array_fill_normal(&t->arrays[ARRAY_Y + i], 0, 0.5, &source);
    }
    if (s->norm) {
        array *gain = trial_add_array(t, ARRAY_GAIN, s->gain ? s->gain->type : s->gain_type, 1,
                                      s->cols, s->ragged);
        array_fill_normal(gain, 1, 0.2, &source);
        if (s->gain)
            memcpy(array_row(gain, gain->data, 0), s->gain->data, gain->row_bytes);
    }
    fill_x(trial_add_array(t, ARRAY_X, s->x_type, s->batch, s->cols, s->ragged), s->fill, &source);
    expect_projection(t);
}

char *describe_projection(const projection_settings *s)
{
    const char *operation = s->gated ? "gate/up" : s->count > 1 ? "group" : "matmul";
    bool is_mixed = count_matrices(s) > 1 && s->types[0] != s->types[1];
    bool is_unquantized = s->precision == QG_PRECISION_FLOAT && !is_float_type(s->types[0]);

    return format_text("%s%s %s%s", s->norm ? "norm + " : "", operation,
                       is_mixed ? "mixed" : qg_type_name(s->types[0]),
                       is_unquantized ? " float" : "");
}
