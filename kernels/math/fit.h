/* Searching for the scales under which a sub-block's rounding error is least. Devices must agree to
 * the bit, so there is no fused multiply-add here, and inputs are kept far from F32's limits. */
#include "math/symmetric.h"

#define FIT_STEPS 9u /* ranges tried, around the one that just covers the values */

/* NaN, and what no F16 scale could reach, become 0; infinity becomes large. */
FN real tamed(real x)
{
    word magnitude = magnitude_bits(x);
    word kept = smaller(magnitude, splat_word(0x4D000000u)) | (as_word(x) & 0x80000000u);
    return as_real(
        pick_below(magnitude - 0x30800000u, F32_INFINITY + 1u - 0x30800000u, kept, splat_word(0u)));
}

/* 0 where b is. */
FN real ratio(real a, real b)
{
    return as_real(
        pick_below(magnitude_bits(b), 0x0D800000u, splat_word(0u), as_word(exact_divide(a, b))));
}

FN real nearest(real value, float low, float high)
{
    EXACT real rounded =
        (real_min(real_max(value, splat_real(low)), splat_real(high)) + 12582912.0f) - 12582912.0f;
    return rounded;
}

FN word stored_half(real value)
{
    return scale_bits(value, SCALE_F16);
}

/* The first where its error, which is not negative, is less. */
FN real if_better(real error, real least, real candidate, real best)
{
    return as_real(pick_less(as_word(error), as_word(least), as_word(candidate), as_word(best)));
}

/* value = scale * quant + offset, for whole quants from low to high. */
STRUCT(grid)
{
    real scale;
    real offset;
    real error; /* squared */
};

FN grid make_grid(real scale, real offset)
{
    grid g;
    g.scale = scale;
    g.offset = offset;
    g.error = as_real(splat_word(0x7F7FFFFFu));
    return g;
}

FN grid better_grid(grid candidate, grid best)
{
    grid g = make_grid(if_better(candidate.error, best.error, candidate.scale, best.scale),
                       if_better(candidate.error, best.error, candidate.offset, best.offset));
    g.error = real_min(candidate.error, best.error);
    return g;
}

/* `count` values from `first` in an array of 32. */
STRUCT(problem)
{
    uint first;
    uint count;
    float low;
    float high;
};

#define FOR_EACH_VALUE(p)                                                                          \
    for (uint i = 0u; i < SUB_COLS; i++)                                                           \
        if (i - (p).first < (p).count)

FN real quant_of(real value, real offset, real inverse, problem p)
{
    EXACT real position = (value - offset) * inverse;
    return nearest(position, p.low, p.high);
}

FN grid measured(real values[SUB_COLS], problem p, real scale, real offset)
{
    real inverse = ratio(splat_real(1.0f), scale);
    EXACT real error = splat_real(0.0f);

    UNROLL
    FOR_EACH_VALUE(p)
    {
        EXACT real miss = quant_of(values[i], offset, inverse, p) * scale + offset - values[i];
        error += miss * miss;
    }
    grid g = make_grid(scale, offset);
    g.error = error;
    return g;
}

/* The least-squares grid for the quants that `start` gives. An offset may be bound to at most 0,
 * or to 0 itself. */
#define OFFSET_FREE 0u
#define OFFSET_NOT_POSITIVE 1u
#define OFFSET_NONE 2u

FN grid refitted(real values[SUB_COLS], problem p, grid start, uint offsets)
{
    real inverse = ratio(splat_real(1.0f), start.scale);
    EXACT real quants = splat_real(0.0f);
    EXACT real squares = splat_real(0.0f);
    EXACT real products = splat_real(0.0f);
    EXACT real sum = splat_real(0.0f);

    UNROLL
    FOR_EACH_VALUE(p)
    {
        real quant = quant_of(values[i], start.offset, inverse, p);
        quants += quant;
        squares += quant * quant;
        products += quant * values[i];
        sum += values[i];
    }
    EXACT real top = squares * sum - quants * products;
    EXACT real determinant = squares * to_real(p.count) - quants * quants;
    real offset = offsets == OFFSET_NONE ? splat_real(0.0f) : ratio(top, determinant);
    if (offsets != OFFSET_NONE) /* all quants alike leave the offset open */
        offset = as_real(
            pick_below(magnitude_bits(determinant), 1u, as_word(start.offset), as_word(offset)));
    if (offsets == OFFSET_NOT_POSITIVE)
        offset = real_min(offset, splat_real(0.0f));
    EXACT real rest = products - offset * quants;
    return make_grid(tamed(ratio(rest, squares)), tamed(offset));
}

/* `is_stored` rounds the grid to F16 before measuring it. Without an offset, the value of largest
 * magnitude goes to the longer, negative end. */
FN grid best_grid(real values[SUB_COLS], problem p, uint offsets, bool is_stored)
{
    real lowest = splat_real(offsets == OFFSET_FREE ? 3e38f : 0.0f);
    real highest = splat_real(offsets == OFFSET_NONE ? 0.0f : -3e38f);

    UNROLL
    FOR_EACH_VALUE(p)
    {
        lowest = real_min(lowest, values[i]);
        highest = real_max(highest, values[i]);
    }
    EXACT real span = highest - lowest;
    if (offsets == OFFSET_NONE)
        span = -as_real(pick_less(magnitude_bits(lowest), magnitude_bits(highest), as_word(highest),
                                  as_word(lowest)));

    grid best = make_grid(splat_real(0.0f), splat_real(0.0f));
    ROLLED
    for (uint step = 0u; step < FIT_STEPS; step++) {
        EXACT float stretch = (to_real(step) - 4.0f) * 0.25f;
        EXACT float quants = (offsets == OFFSET_NONE ? -p.low : p.high) + stretch;
        real scale = ratio(span, splat_real(quants));
        EXACT real offset =
            offsets == OFFSET_NONE ? splat_real(0.0f) : lowest + scale * (0.5f * stretch);
        grid g = refitted(values, p, make_grid(scale, offset), offsets);
        if (is_stored)
            g = make_grid(half_value(stored_half(g.scale), 0u),
                          half_value(stored_half(g.offset), 0u));
        best = better_grid(measured(values, p, g.scale, g.offset), best);
    }
    return best;
}
