#include "conversion.h"

#include <math.h>

#include "reference.h"

enum { SOURCE, TARGET };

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
    return qg_convert(queue, &(qg_convert_params){placed->views[SOURCE], placed->views[TARGET],
                                                  s->rows, s->cols});
}

void make_conversion(const void *settings, uint64_t seed, trial *t)
{
    const conversion_settings *s = settings;
    random_source source = {seed};

    *t = (trial){s, enqueue};
    array *x = trial_add_array(t, SOURCE, s->from, s->rows, s->cols, s->ragged);
    array *y = trial_add_array(t, TARGET, s->to, s->rows, s->cols, s->ragged);
    array_expect_bytes(y);
    for (size_t block = 0; block < s->rows * s->cols / 32; block++) {
        size_t row = block / (s->cols / 32);
        size_t first = block % (s->cols / 32) * 32;
        float values[32];
        for (size_t i = 0; i < 32; i++) {
            set_element(x->type, array_row(x, x->data, row), first + i,
                        s->extremes ? extreme(block, i, &source) : random_normal(&source));
            values[i] = (float)get_element(x->type, array_row(x, x->data, row), first + i);
        }
        reference_q8_1(values, y->type, (uint8_t *)array_row(y, y->exact, row) + first / 32 * 36);
    }
}
