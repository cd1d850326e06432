/* Angles as fractions of a turn, in 32 bits. Whole turns fall off the top, so a far position loses
 * no accuracy, as it would in F32 radians. */
#include "math/bits.h"

/* A pair's turn for each position has 64 bits. */
FN word angle_at(word position, word high, word low)
{
    return position * high +
           truncated_integer(integer_value(position) * (integer_value(low >> 8u) / 16777216.0f));
}

/* Within 1e-7. Taylor series serve the eighth of a turn to either side of an axis. */
FN real sine(word angle)
{
    word quadrant = (angle + 0x20000000u) >> 30u;
    real x = integer_value(angle - (quadrant << 30u)) * 1.46291808e-9f;
    real square = x * x;
    real odd = multiply_add(square, splat_real(2.75573192e-6f), splat_real(-1.98412698e-4f));
    real even = multiply_add(square, splat_real(2.48015873e-5f), splat_real(-1.38888889e-3f));

    odd = multiply_add(odd, square, splat_real(8.33333333e-3f));
    odd = multiply_add(odd, square, splat_real(-1.66666667e-1f));
    even = multiply_add(even, square, splat_real(4.16666667e-2f));
    even = multiply_add(even, square, splat_real(-0.5f));
    word bits = pick_below(quadrant & 1u, 1u, as_word(multiply_add(odd * square, x, x)),
                           as_word(multiply_add(even, square, splat_real(1.0f))));
    return as_real(bits ^ (quadrant >> 1u << 31u));
}

FN real cosine(word angle)
{
    return sine(angle + 0x40000000u);
}
