/* Correctly rounded division in three instructions, for operands far from F32's limits. */
#ifndef QG_MATH_QUOTIENT_H
#define QG_MATH_QUOTIENT_H

#define QUICK_RANGE (40u << 23u) /* scales within 2^40 of 1, and x below 2^80, cannot leave F32 */
#define IS_QUICK_SCALE(bits) ((bits) - (0x3F800000u - QUICK_RANGE) < 2u * QUICK_RANGE)

/* With a correctly rounded reciprocal and a fused multiply-add, one correction gives the correctly
 * rounded quotient. The remainder's sign is turned so that -0 stays -0. */
FN real quick_quotient(real x, real scale, real inverse)
{
    EXACT real guess = x * inverse;
    return multiply_add(-multiply_add(guess, scale, -x), inverse, guess);
}

#endif
