/* The kernel dialect on the CPU, where a word is a vector of LANES. The including layer sets LANES
 * and adds what needs its instruction set. */
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "cpu/kernel.h"

typedef uint32_t uint;
typedef uint32_t word __attribute__((vector_size(4 * LANES)));
typedef int32_t integer __attribute__((vector_size(4 * LANES)));
typedef float real __attribute__((vector_size(4 * LANES)));

#define FN static inline __attribute__((always_inline))
#define IN_REGISTER(constant) (constant)
#define OUT
#define EXACT
#define ROLLED _Pragma("GCC unroll 1")
#ifdef __SANITIZE_ADDRESS__ /* unrolled and instrumented, a format takes a minute to compile */
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#ifndef UNROLLED_TOKENS
#define UNROLLED_TOKENS Q8_TOKENS
#endif
#define PARAM(index) (args->params[index])

#define as_real(value) ((real)(value))
#define as_word(value) ((word)(value))
#define real_abs(value) as_real(as_word(value) & 0x7FFFFFFFu)
#define to_real(scalar) ((float)(scalar))
#define exact_divide(a, b) ((a) / (b))
#define quick_divide exact_divide
#define half_weight half_value
#define exact_multiply(a, b) ((a) * (b))

FN word splat_word(uint value)
{
    return (word){} + value;
}

FN real splat_real(float value)
{
    return value - (real){}; /* unlike adding zero, this changes no value and so costs nothing */
}

FN word blend(integer mask, word if_set, word otherwise)
{
    return (if_set & (word)mask) | (otherwise & ~(word)mask);
}

/* A layer may have single instructions for these. */
#ifndef pick_less
#define pick_less(a, b, if_less, otherwise) blend((a) < (b), if_less, otherwise)
#endif
#ifndef real_min
FN real real_min(real a, real b)
{
    return as_real(blend(a < b, as_word(a), as_word(b)));
}

FN real real_max(real a, real b)
{
    return as_real(blend(a > b, as_word(a), as_word(b)));
}

FN word larger(word a, word b)
{
    return pick_less(a, b, b, a);
}

FN word larger_halves(word a, word b)
{
    return larger(a & 0xFFFFu, b & 0xFFFFu) | (larger(a, b) & 0xFFFF0000u);
}

FN word larger_integer(word a, word b)
{
    return blend((integer)a > (integer)b, a, b);
}

FN word smaller(word a, word b)
{
    return pick_less(a, b, a, b);
}
#endif

FN real integer_value(word value)
{
    return __builtin_convertvector((integer)value, real);
}

#define truncated_integer(value) ((word) __builtin_convertvector(value, integer))
#define shift_signed(value, bits) ((word)((integer)(value) >> (bits)))
#include "prelude/bytes.h"

FN word load_word(const void *source)
{
    word value;
    memcpy(&value, source, sizeof value);
    return value;
}

/* Into the second-level cache, which keeps more requests in flight than the first. */
FN void prefetch(const void *line)
{
    __builtin_prefetch(line, 0, 2);
}

FN bool has_flag(const qg_cpu_args *args, uint flag)
{
    return (PARAM(P_FLAGS) & flag) != 0;
}

FN uint fewer(uint a, uint b)
{
    return a < b ? a : b;
}

/* Sums of products of unsigned quants and signed codes, four to a lane. Some instruction sets
 * gather them in 16 bits first. */
typedef struct dot_sum {
    word total;
    word pending;
} dot_sum;
