/* The vector layer for AVX2 with FMA and F16C. */
#include <immintrin.h>
#define LANES 8u
#define Q8_TOKENS 4u       /* tokens whose sums stay in registers */
#define UNROLLED_TOKENS 1u /* see multiply_packed_q8() */
#define FLOAT_TOKENS 4u
#define VECTOR_OPERAND(value) "+v"(value)
#define real_min(a, b) ((real)_mm256_min_ps(a, b))
#define real_max(a, b) ((real)_mm256_max_ps(a, b))
#define larger(a, b) ((word)_mm256_max_epu32((__m256i)(a), (__m256i)(b)))
#define larger_halves(a, b) ((word)_mm256_max_epu16((__m256i)(a), (__m256i)(b)))
#define larger_integer(a, b) ((word)_mm256_max_epi32((__m256i)(a), (__m256i)(b)))
#define smaller(a, b) ((word)_mm256_min_epu32((__m256i)(a), (__m256i)(b)))
#include "cpu/vector.h"

#define multiply_add(a, b, c) ((real)_mm256_fmadd_ps(a, b, c))
#define square_root(value) ((real)_mm256_sqrt_ps(value))

FN word load_halves(const void *source)
{
    return (word)_mm256_cvtepu16_epi32(_mm_loadu_si128(source));
}

FN __m128i low_halves(word value)
{
    __m256i masked = (__m256i)(value & 0xFFFFu);
    return _mm_packus_epi32(_mm256_castsi256_si128(masked), _mm256_extracti128_si256(masked, 1));
}

FN real load_f16(const void *source)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(source));
}

FN void store_halves(void *target, word value)
{
    _mm_storeu_si128(target, low_halves(value));
}

FN void store_bytes(void *target, word value)
{
    __m128i halves = low_halves(value & 255u);
    _mm_storel_epi64(target, _mm_packus_epi16(halves, halves));
}

FN real half_value(word bits, uint index)
{
    return _mm256_cvtph_ps(low_halves(bits >> (16 * index)));
}

#define shuffle_bytes(table, codes) ((word)_mm256_shuffle_epi8((__m256i)(table), (__m256i)(codes)))
#include "cpu/lookup.h"

#define LANE_NUMBERS ((word){0, 1, 2, 3, 4, 5, 6, 7})

#define nearest_integer(value) ((word)_mm256_cvtps_epi32(value))
#define at_least_bytes(bytes, least)                                                               \
    ((word)_mm256_max_epi8((__m256i)(bytes), _mm256_set1_epi8(least)))

/* Four vectors of signed lanes as one of bytes, in order. */
FN word saturated_bytes(const word values[4])
{
    __m256i dealt = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)values[0], (__m256i)values[1]),
                                       _mm256_packs_epi32((__m256i)values[2], (__m256i)values[3]));
    return (word)_mm256_permutevar8x32_epi32(dealt,
                                             (__m256i)(LANE_NUMBERS % 2 * 4 + LANE_NUMBERS / 2));
}

/* Every lane's low half, then every lane's high one. */
FN word sorted_halves(word pairs)
{
    __m128i order = _mm_set_epi64x(0x0F0E0B0A07060302, 0x0D0C090805040100);
    return (word)_mm256_permute4x64_epi64(
        _mm256_shuffle_epi8((__m256i)pairs, _mm256_broadcastsi128_si256(order)), 0xD8);
}

/* Lanes of a, then b, by index. */
FN word pick_lanes(word a, word b, word indices)
{
#if __has_builtin(__builtin_shuffle) /* which finds cheaper instructions for constant indices */
    return __builtin_shuffle(a, b, indices);
#else
    return pick_less(indices, splat_word(LANES),
                     (word)_mm256_permutevar8x32_epi32((__m256i)a, (__m256i)indices),
                     (word)_mm256_permutevar8x32_epi32((__m256i)b, (__m256i)indices));
#endif
}

FN word widened(word pairs, short factor)
{
    return (word)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(factor));
}

/* 16 bits hold 8 steps of 4-bit quants, and half as many for each further bit. A step of 8-bit
 * quants would saturate, so those go a nibble at a time. */
FN void dot_step(dot_sum *sum, word quants, word codes, uint bits, uint step, uint steps)
{
    if (bits == 8) {
        word upper = (quants >> 4) & 0x0F0F0F0Fu;
        sum->total += widened((word)_mm256_maddubs_epi16((__m256i)upper, (__m256i)codes), 16);
        quants &= 0x0F0F0F0Fu;
        bits = 4;
    }
    uint run = 128u >> bits;
    __m256i pairs = _mm256_maddubs_epi16((__m256i)quants, (__m256i)codes);
    sum->pending = (word)(step % run == 0 ? pairs : _mm256_add_epi16((__m256i)sum->pending, pairs));
    __asm__("" : "+x"(sum->pending)); /* or GCC regroups the additions and spills every product */
    if ((step + 1) % run == 0 || step + 1 == steps)
        sum->total += widened(sum->pending, 1);
}
