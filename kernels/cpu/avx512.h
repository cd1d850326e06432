/* The vector layer for AVX-512 with VNNI. */
#include <immintrin.h>
#define LANES 16u
#define Q8_TOKENS 4u /* tokens whose sums stay in registers */
#define FLOAT_TOKENS 8u
#define VECTOR_OPERAND(value) "+v"(value)
#define real_min(a, b) ((real)_mm512_min_ps(a, b))
#define real_max(a, b) ((real)_mm512_max_ps(a, b))
#define capped_magnitude(x, top) ((real)_mm512_range_ps(x, top, 10))
#define larger(a, b) ((word)_mm512_max_epu32((__m512i)(a), (__m512i)(b)))
#define larger_halves(a, b) ((word)_mm512_max_epu16((__m512i)(a), (__m512i)(b)))
#define larger_integer(a, b) ((word)_mm512_max_epi32((__m512i)(a), (__m512i)(b)))
#define smaller(a, b) ((word)_mm512_min_epu32((__m512i)(a), (__m512i)(b)))
#define pick_less(a, b, if_less, otherwise)                                                        \
    ((word)_mm512_mask_mov_epi32((__m512i)(otherwise),                                             \
                                 _mm512_cmplt_epu32_mask((__m512i)(a), (__m512i)(b)),              \
                                 (__m512i)(if_less)))
#include "cpu/vector.h"

#define multiply_add(a, b, c) ((real)_mm512_fmadd_ps(a, b, c))
#define square_root(value) ((real)_mm512_sqrt_ps(value))

FN word load_halves(const void *source)
{
    return (word)_mm512_cvtepu16_epi32(_mm256_loadu_si256(source));
}

FN real load_f16(const void *source)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(source));
}

FN void store_halves(void *target, word value)
{
    _mm256_storeu_si256(target, _mm512_cvtepi32_epi16((__m512i)value));
}

FN void store_bytes(void *target, word value)
{
    _mm_storeu_si128(target, _mm512_cvtepi32_epi8((__m512i)value));
}

FN real half_value(word bits, uint index)
{
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)(bits >> (16 * index))));
}

#define shuffle_bytes(table, codes) ((word)_mm512_shuffle_epi8((__m512i)(table), (__m512i)(codes)))
#include "cpu/lookup.h"

#define LANE_NUMBERS ((word){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

#define nearest_integer(value) ((word)_mm512_cvtps_epi32(value))
#define at_least_bytes(bytes, least)                                                               \
    ((word)_mm512_max_epi8((__m512i)(bytes), _mm512_set1_epi8(least)))

/* Four vectors of signed lanes as one of bytes, in order. */
FN word saturated_bytes(const word values[4])
{
    __m512i dealt = _mm512_packs_epi16(_mm512_packs_epi32((__m512i)values[0], (__m512i)values[1]),
                                       _mm512_packs_epi32((__m512i)values[2], (__m512i)values[3]));
    return (word)_mm512_permutexvar_epi32((__m512i)(LANE_NUMBERS % 4 * 4 + LANE_NUMBERS / 4),
                                          dealt);
}

/* Every lane's low half, then every lane's high one. */
FN word sorted_halves(word pairs)
{
    word order = LANE_NUMBERS % 8 * 0x40004u + LANE_NUMBERS / 8 * 0x10001u + 0x20000u;
    return (word)_mm512_permutexvar_epi16((__m512i)order, (__m512i)pairs);
}

/* Lanes of a, then b, by index. */
FN word pick_lanes(word a, word b, word indices)
{
    return (word)_mm512_permutex2var_epi32((__m512i)a, (__m512i)indices, (__m512i)b);
}

FN void dot_step(dot_sum *sum, word quants, word codes, [[maybe_unused]] uint bits,
                 [[maybe_unused]] uint step, [[maybe_unused]] uint steps)
{
    /* As an intrinsic, GCC copies the accumulator in and out around each use. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum->total) : "v"(quants), "v"(codes));
}
