/* Measuring an outcome against the reference, or against another device's. */
#include <math.h>
#include <string.h>

#include "reference.h"
#include "trial.h"

static double severity(const verdict *v)
{
    return v->problem && v->bound == 0 ? INFINITY : v->error / fmax(v->bound, 1e-300);
}

static void keep_worse(verdict *worst, verdict v)
{
    if (severity(&v) > severity(worst))
        *worst = v;
}

static verdict compare_bytes(const array *a, const uint8_t *got, const uint8_t *wanted,
                             size_t first, size_t end, const char *problem)
{
    if (memcmp(got + first, wanted + first, end - first) == 0)
        return (verdict){};
    while (got[first] == wanted[first])
        first++;
    size_t inside = first - MIN(first, a->offset);
    size_t stride = MAX(a->stride, 1);
    return (verdict){INFINITY,        0,          problem,      0, inside / stride,
                     inside % stride, got[first], wanted[first]};
}

static verdict check_guards(const array *a, const uint8_t *got)
{
    verdict worst = {};
    size_t first = 0;

    for (size_t row = 0; row <= a->rows; row++) {
        size_t end = row < a->rows ? a->offset + row * a->stride : a->bytes;
        keep_worse(&worst, compare_bytes(a, got, a->data, first, end, "a guard byte changed"));
        first = end + a->row_bytes;
    }
    return worst;
}

/* `other` is NULL, or another device's bytes to take for the right values, in every column. */
static verdict measure_row(const array *a, const expectation *e, size_t row, const uint8_t *bytes,
                           const uint8_t *other)
{
    verdict v = {.bound = other ? a->parity_bound : e->bound, .row = row};
    size_t count = other ? a->cols : a->sample_count;
    double floor =
        e->floors ? e->floors[row] * sqrt((double)count / (double)MAX(a->sample_count, 1)) : 0;
    double squares = 0;
    double error_squares = 0;
    double largest = -1;

    for (size_t i = 0; i < count; i++) {
        size_t col = other ? i : a->samples[i];
        double got = get_element(a->type, array_row(a, bytes, row), col);
        double wanted = other ? get_element(a->type, array_row(a, other, row), col)
                              : e->values[row * count + i];
        double allowance =
            rounding_allowance(a->type, got) + (other ? rounding_allowance(a->type, wanted) : 0);
        double difference =
            isfinite(got) && isfinite(wanted) ? fmax(fabs(got - wanted) - allowance, 0) : INFINITY;
        squares += wanted * wanted;
        error_squares += difference * difference;
        if (difference > largest) {
            largest = difference;
            v.col = col;
            v.got = got;
            v.wanted = wanted;
        }
    }
    v.error = error_squares == 0 || isinf(error_squares)
                  ? error_squares
                  : sqrt(error_squares) / fmax(sqrt(squares), floor);
    if (!(v.error <= v.bound))
        v.problem =
            other ? "the devices differ by more than the bound" : "the error is over the bound";
    return v;
}

static verdict check_written(const array *a, const uint8_t *bytes, size_t row)
{
    for (size_t col = 0; col < a->cols && a->sample_count < a->cols; col++) {
        double got = get_element(a->type, array_row(a, bytes, row), col);
        if (!isfinite(got))
            return (verdict){INFINITY, 0, "an element is not finite", 0, row, col, got, NAN};
    }
    return (verdict){};
}

static verdict judge_array(const array *a, const uint8_t *bytes)
{
    if (a->is_opaque)
        return check_guards(a, bytes);
    if (!a->samples)
        return compare_bytes(a, bytes, a->exact ? a->exact : a->data, 0, a->bytes,
                             a->exact ? "a byte is wrong" : "an input changed");

    verdict worst = check_guards(a, bytes);
    for (size_t row = 0; row < a->rows; row++) {
        keep_worse(&worst, measure_row(a, &a->expected[0], row, bytes, nullptr));
        keep_worse(&worst, check_written(a, bytes, row));
        if (a->expected[1].values) { /* it is looser, so it is reported only when it fails */
            verdict loose = measure_row(a, &a->expected[1], row, bytes, nullptr);
            keep_worse(&worst, loose.problem ? loose : (verdict){});
        }
    }
    return worst;
}

static verdict compare_array(const array *a, const uint8_t *bytes, const uint8_t *other)
{
    verdict worst = {};

    if (!a->samples)
        return compare_bytes(a, bytes, other, 0, a->bytes, "the devices differ in a byte");
    for (size_t row = 0; row < a->rows; row++)
        keep_worse(&worst, measure_row(a, &a->expected[0], row, bytes, other));
    return worst;
}

verdict trial_compare(const trial *t, const outcome *result, const outcome *other)
{
    verdict worst = {};

    for (size_t i = 0; i < TRIAL_ARRAYS; i++) {
        const array *a = &t->arrays[i];
        if (!a->data)
            continue;
        verdict v = other ? compare_array(a, result->arrays[i], other->arrays[i])
                          : judge_array(a, result->arrays[i]);
        v.array = i;
        keep_worse(&worst, v);
    }
    return worst;
}

verdict trial_judge(const trial *t, const outcome *result)
{
    verdict worst = trial_compare(t, result, nullptr);

    if (t->judge)
        keep_worse(&worst, t->judge(t, result));
    return worst;
}
