/* Angles as fractions of a turn, in 32 bits. Whole turns fall off the top, so a far position loses
 * no accuracy, as it would in F32 radians. */

/* A pair's turn for each position has 64 bits. */
FN word angle_at(word position, word high, word low)
{
    return position * high +
           to_word(to_int(to_real(to_int(position)) * (to_real(low >> 8u) / 16777216.0f)));
}

/* Within 1e-7. Taylor series serve the eighth of a turn to either side of an axis. */
FN real sine(word angle)
{
    word quadrant = (angle + 0x20000000u) >> 30u;
    real x = to_real(to_int(angle - (quadrant << 30u))) * 1.46291808e-9f;
    real square = x * x;
    real odd = multiply_add(square, 2.75573192e-6f, -1.98412698e-4f);
    real even = multiply_add(square, 2.48015873e-5f, -1.38888889e-3f);

    odd = multiply_add(multiply_add(odd, square, 8.33333333e-3f), square, -1.66666667e-1f);
    even = multiply_add(multiply_add(even, square, 4.16666667e-2f), square, -0.5f);
    real value =
        quadrant % 2u == 0u ? multiply_add(odd * square, x, x) : multiply_add(even, square, 1.0f);
    return quadrant < 2u ? value : -value;
}

FN real cosine(word angle)
{
    return sine(angle + 0x40000000u);
}
