/* The vector layer for AArch64's NEON with dot products. */
#include <arm_neon.h>
#define LANES 4u
#define Q8_TOKENS 4u /* tokens whose sums stay in registers */
#define FLOAT_TOKENS 8u
/* Not FMIN and FMAX, which treat NaN unlike the other layers. */
#define real_min(a, b) ((real)vbslq_f32(vcltq_f32(a, b), a, b))
#define real_max(a, b) ((real)vbslq_f32(vcgtq_f32(a, b), a, b))
#define larger(a, b) ((word)vmaxq_u32(a, b))
#define larger_halves(a, b) ((word)vmaxq_u16((uint16x8_t)(a), (uint16x8_t)(b)))
#define larger_integer(a, b) ((word)vmaxq_s32((int32x4_t)(a), (int32x4_t)(b)))
#define smaller(a, b) ((word)vminq_u32(a, b))
#include "cpu/vector.h"

#define multiply_add(a, b, c) ((real)vfmaq_f32(c, a, b))
#define square_root(value) ((real)vsqrtq_f32(value))

FN uint16x4_t four_halves(const void *source)
{
    uint16x4_t halves;
    memcpy(&halves, source, sizeof halves);
    return halves;
}

#define load_halves(source) ((word)vmovl_u16(four_halves(source)))
#define load_f16(source) ((real)vcvt_f32_f16((float16x4_t)four_halves(source)))

FN void store_halves(void *target, word value)
{
    uint16x4_t halves = vmovn_u32(value);
    memcpy(target, &halves, sizeof halves);
}

FN void store_bytes(void *target, word value)
{
    uint8x8_t bytes = vmovn_u16(vcombine_u16(vmovn_u32(value), vmovn_u32(value)));
    memcpy(target, &bytes, LANES);
}

FN real half_value(word bits, uint index)
{
    return vcvt_f32_f16((float16x4_t)vmovn_u32(bits >> (16 * index)));
}

#define shuffle_bytes(table, codes) ((word)vqtbl1q_u8((uint8x16_t)(table), (uint8x16_t)(codes)))
#include "cpu/lookup.h"

#define LANE_NUMBERS ((word){0, 1, 2, 3})

#define nearest_integer(value) ((word)vcvtnq_s32_f32(value))
#define at_least_bytes(bytes, least) ((word)vmaxq_s8((int8x16_t)(bytes), vdupq_n_s8(least)))

/* Four vectors of signed lanes as one of bytes, in order. */
FN word saturated_bytes(const word values[4])
{
    int16x8_t first = vqmovn_high_s32(vqmovn_s32((int32x4_t)values[0]), (int32x4_t)values[1]);
    int16x8_t second = vqmovn_high_s32(vqmovn_s32((int32x4_t)values[2]), (int32x4_t)values[3]);
    return (word)vqmovn_high_s16(vqmovn_s16(first), second);
}

/* Every lane's low half, then every lane's high one. */
FN word sorted_halves(word pairs)
{
    return (word)vcombine_u16(vmovn_u32(pairs), vshrn_n_u32(pairs, 16));
}

/* Lanes of a, then b, by index. */
FN word pick_lanes(word a, word b, word indices)
{
    return (word)vqtbl2q_u8((uint8x16x2_t){{(uint8x16_t)a, (uint8x16_t)b}},
                            (uint8x16_t)(indices * 0x04040404u + 0x03020100u));
}

#define signed_dot(total, a, b)                                                                    \
    ((word)vdotq_s32((int32x4_t)(total), (int8x16_t)(a), (int8x16_t)(b)))

/* SDOT reads a quant's top bit as -128, so that bit goes on its own. */
FN void dot_step(dot_sum *sum, word quants, word codes, uint bits, [[maybe_unused]] uint step,
                 [[maybe_unused]] uint steps)
{
    if (bits == 8) {
        sum->total -= signed_dot(splat_word(0), quants & 0x80808080u, codes);
        quants &= 0x7F7F7F7Fu;
    }
    sum->total = signed_dot(sum->total, quants, codes);
}
