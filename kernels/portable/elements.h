/* Reading and writing the caller's F32, F16 and BF16 arrays. A slot must be a constant in GLSL,
 * so these are macros. */
#ifndef QG_PORTABLE_ELEMENTS_H
#define QG_PORTABLE_ELEMENTS_H
#include "math/bits.h"

#define LOAD_ELEMENT(slot, row_at, index, type)                                                    \
    ((type) == ELEMENT_F32 ? as_real(LOAD32(slot, (row_at) + to_address(index) * 4u))              \
                           : widen(LOAD16(slot, (row_at) + to_address(index) * 2u), 0u, type))

/* Four elements from `first` in a row of `count`, whose last repeats past its end. One test of the
 * type leaves all four loads in flight at once. */
#define LOAD_FOUR(slot, row_at, first, count, type, values)                                        \
    do {                                                                                           \
        if ((type) == ELEMENT_F32) {                                                               \
            UNROLL                                                                                 \
            for (uint at = 0u; at < 4u; at++)                                                      \
                (values)[at] =                                                                     \
                    LOAD_ELEMENT(slot, row_at, min((first) + at, (count) - 1u), ELEMENT_F32);      \
        } else {                                                                                   \
            UNROLL                                                                                 \
            for (uint at = 0u; at < 4u; at++)                                                      \
                (values)[at] = LOAD_ELEMENT(slot, row_at, min((first) + at, (count) - 1u), type);  \
        }                                                                                          \
    } while (false)

#define STORE_ELEMENT(slot, row_at, index, type, value)                                            \
    do {                                                                                           \
        if ((type) == ELEMENT_F32)                                                                 \
            STORE32(slot, (row_at) + to_address(index) * 4u, as_word(value));                      \
        else                                                                                       \
            STORE16(slot, (row_at) + to_address(index) * 2u, narrow(value, type));                 \
    } while (false)

/* 1, 2 or 4 bytes, aligned to as many. */
#define LOAD_BYTES(slot, at, bytes)                                                                \
    ((bytes) == 4u ? LOAD32(slot, at) : (bytes) == 2u ? LOAD16(slot, at) : LOAD8(slot, at))
#define STORE_BYTES(slot, at, value, bytes)                                                        \
    do {                                                                                           \
        if ((bytes) == 4u)                                                                         \
            STORE32(slot, at, value);                                                              \
        else if ((bytes) == 2u)                                                                    \
            STORE16(slot, at, value);                                                              \
        else                                                                                       \
            STORE8(slot, at, value);                                                               \
    } while (false)

FN bool has_flag(context cx, uint flag)
{
    return (PARAM(P_FLAGS) & flag) != 0u;
}

FN real quad_sum(quad values)
{
    EXACT real sum =
        (as_real(values.x) + as_real(values.y)) + (as_real(values.z) + as_real(values.w));
    return sum;
}

FN quad add_quads(quad a, quad b)
{
    word sums[4];
    UNROLL
    for (uint i = 0u; i < 4u; i++) {
        EXACT real sum = as_real(quad_word(a, i)) + as_real(quad_word(b, i));
        sums[i] = as_word(sum);
    }
    return make_quad(sums[0], sums[1], sums[2], sums[3]);
}

FN void store_y(context cx, address row_at, uint index, real value)
{
    STORE_ELEMENT(SLOT_Y, row_at, index, PARAM(P_Y_TYPE), value);
}

/* Four elements from `first`, a multiple of 4, in a row of `count`. */
FN void store_four(context cx, address row_at, uint first, uint count, real values[4])
{
    uint type = PARAM(P_Y_TYPE);

    if (USUAL == 0u && (!has_flag(cx, FLAG_Y_ALIGNED) || first + 4u > count)) {
        ROLLED
        for (uint i = 0u; i < 4u && first + i < count; i++)
            store_y(cx, row_at, first + i,
                    i < 2u ? (i == 0u ? values[0] : values[1]) : (i == 2u ? values[2] : values[3]));
    } else if (type == ELEMENT_F32) {
        STORE128(SLOT_Y, row_at + to_address(first) * 4u,
                 make_quad(as_word(values[0]), as_word(values[1]), as_word(values[2]),
                           as_word(values[3])));
    } else {
        UNROLL
        for (uint i = 0u; i < 4u; i += 2u)
            STORE32(SLOT_Y, row_at + to_address(first + i) * 2u,
                    narrow(values[i], type) | (narrow(values[i + 1u], type) << 16u));
    }
}

#endif
