/* RMSNorm's factor, the exponential and the activations. */
#ifndef QG_MATH_ACTIVATION_H
#define QG_MATH_ACTIVATION_H
#include "math/bits.h"

/* An overflowed sum would give 0, a finite wrong answer, so it gives NaN. */
FN real norm_factor(real squares, real cols, real eps)
{
    EXACT real factor = 1.0f / square_root(squares / cols + eps);
    return as_real(
        pick_below(magnitude_bits(squares), F32_INFINITY, as_word(factor), splat_word(F32_NAN)));
}

/* e^-magnitude, within 3e-7 of it while magnitude is small, and 0 beyond 87. */
FN real decay(real magnitude)
{
    EXACT real power = as_real(smaller(as_word(magnitude), splat_word(0x42B00000u))) * -1.44269504f;
    EXACT real shifted = power + 12582912.0f; /* leaves the nearest integer in the low bits */
    EXACT real fraction = power - (shifted - 12582912.0f);
    real series = splat_real(1.5403530e-4f); /* Taylor series of 2^fraction */
    series = multiply_add(series, fraction, splat_real(1.3333558e-3f));
    series = multiply_add(series, fraction, splat_real(9.6181291e-3f));
    series = multiply_add(series, fraction, splat_real(5.5504109e-2f));
    series = multiply_add(series, fraction, splat_real(2.4022651e-1f));
    series = multiply_add(series, fraction, splat_real(6.9314718e-1f));
    series = multiply_add(series, fraction, splat_real(1.0f));
    EXACT real result = series * as_real((as_word(shifted) + 127u) << 23u);
    return result;
}

#define LOWEST_SCORE as_real(splat_word(0xFF7FFFFFu))

#ifdef quick_exp2
#define quick_decay(magnitude) quick_exp2((magnitude) * -1.44269504f)
#else
#define quick_decay decay
#endif

/* A score that is not finite gives NaN, where decay() would hide it. */
FN real softmax_weight(real score, real largest)
{
    return as_real(pick_below(magnitude_bits(score), F32_INFINITY,
                              as_word(quick_decay(real_abs(largest - score))),
                              splat_word(F32_NAN)));
}

/* value * sigmoid(argument), in a form that cannot overflow. */
FN real times_sigmoid(real value, real argument)
{
    real small = decay(as_real(magnitude_bits(argument)));
    word top = pick_below(as_word(argument), 0x80000000u, splat_word(0x3F800000u), as_word(small));
    EXACT real result = value * quick_divide(as_real(top), 1.0f + small);
    return result;
}

/* Free of branches, so that several values can be in flight. */
FN real activate(real value, uint activation)
{
    float linear = activation == ACTIVATION_SILU         ? 1.0f
                   : activation == ACTIVATION_GELU_QUICK ? 1.702f
                                                         : 1.59576912f;
    /* (1 + tanh z) / 2 = sigmoid(2z) */
    EXACT real cubic =
        activation == ACTIVATION_GELU_TANH ? 0.0713548163f * (value * value) : splat_real(0.0f);
    EXACT real argument = value * (linear + cubic);
    /* NaN and an overflow to -infinity stay visible. */
    word rectified =
        pick_below(as_word(value) - 0x80000000u, F32_INFINITY, splat_word(0u), as_word(value));
    real smooth_value = times_sigmoid(value, argument);
    return activation == ACTIVATION_RELU ? as_real(rectified) : smooth_value;
}

/* An elementwise operation. `other` counts only if `has_other`. */
FN real combine(real value, real other, uint activation, bool has_other, bool is_sum)
{
    EXACT real result = activation == ACTIVATION_NONE ? value : activate(value, activation);
    if (has_other)
        result = is_sum ? result + other : result * other;
    return result;
}

#endif
