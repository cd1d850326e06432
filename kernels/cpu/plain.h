/* The vector layer for any CPU: C with the compiler's generic vectors and no intrinsics. */
#define LANES 4u
#define Q8_TOKENS 2u /* tokens whose sums stay in registers */
#define FLOAT_TOKENS 4u
#include "cpu/vector.h"
#include "prelude/half.h"

/* This layer is for correctness, and unrolling it would double the library. */
#undef UNROLL
#define UNROLL

typedef uint16_t unsigned_pairs __attribute__((vector_size(4 * LANES)));
typedef int16_t signed_pairs __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));

#define HAS_NO_FMA
#define multiply_add(a, b, c) ((a) * (b) + (c)) /* a fused one would be a library call */

FN real square_root(real value)
{
    for (uint i = 0; i < LANES; i++)
        value[i] = sqrtf(value[i]);
    return value;
}

FN word load_halves(const void *source)
{
    halves value;
    memcpy(&value, source, sizeof value);
    return __builtin_convertvector(value, word);
}

#define load_f16(source) half_value(load_halves(source), 0)

FN void store_halves(void *target, word value)
{
    halves narrowed = __builtin_convertvector(value, halves);
    memcpy(target, &narrowed, sizeof narrowed);
}

FN void store_bytes(void *target, word value)
{
    for (uint i = 0; i < LANES; i++)
        ((uint8_t *)target)[i] = (uint8_t)value[i];
}

#define LANE_NUMBERS ((word){0, 1, 2, 3})

/* Every lane's low half, then every lane's high one. */
FN word sorted_halves(word pairs)
{
    return (word)__builtin_shufflevector((unsigned_pairs)pairs, (unsigned_pairs)pairs, 0, 2, 4, 6,
                                         1, 3, 5, 7);
}

/* Lanes of a, then b, by index. */
FN word pick_lanes(word a, word b, word indices)
{
    word picked = {};
    UNROLL
    for (uint i = 0; i < LANES; i++)
        picked[i] = indices[i] < LANES ? a[indices[i] % LANES] : b[indices[i] % LANES];
    return picked;
}

FN word add_pair(signed_pairs products)
{
    return (word)((integer)((word)products << 16) >> 16) + (word)((integer)products >> 16);
}

/* A product of a quant and a code always fits 16 bits, and below 8-bit quants so do two. */
FN void dot_step(dot_sum *sum, word quants, word codes, uint bits, [[maybe_unused]] uint step,
                 [[maybe_unused]] uint steps)
{
    signed_pairs even = (signed_pairs)((unsigned_pairs)quants & 255) *
                        ((signed_pairs)((unsigned_pairs)codes << 8) >> 8);
    signed_pairs odd = (signed_pairs)((unsigned_pairs)quants >> 8) * ((signed_pairs)codes >> 8);
    sum->total += bits == 8 ? add_pair(even) + add_pair(odd) : add_pair(even + odd);
}
