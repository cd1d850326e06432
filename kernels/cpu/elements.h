/* Reading and writing the caller's F32, F16 and BF16 arrays a vector at a time. */
#ifndef QG_CPU_ELEMENTS_H
#define QG_CPU_ELEMENTS_H
#include "math/bits.h"

/* Up to a vector of bytes, followed by zeros. Nothing past `bytes` is read. */
FN word load_short(const char *source, size_t bytes)
{
    word value = {};
    if (bytes == 4) /* one scale, often enough to matter */
        memcpy(&value, source, 4);
    else
        memcpy(&value, source, bytes);
    return value;
}

FN real load_vector(const void *source, uint type)
{
    return type == ELEMENT_F32   ? as_real(load_word(source))
           : type == ELEMENT_F16 ? load_f16(source)
                                 : bfloat_value(load_halves(source), 0);
}

/* Elements `first` onwards of an array of `count`. Those past its end are 0. */
FN real load_elements(const char *array, uint type, uint first, uint count)
{
    word spare = {};
    const void *source = &spare;

    if (first + LANES <= count)
        source = array + (size_t)first * ELEMENT_BYTES(type);
    else if (first < count)
        spare = load_short(array + (size_t)first * ELEMENT_BYTES(type),
                           (size_t)(count - first) * ELEMENT_BYTES(type));
    return load_vector(source, type);
}

FN void store_elements(char *array, uint type, uint first, uint count, real values)
{
    word spare;
    char *at = array + (size_t)first * ELEMENT_BYTES(type);
    void *target = first + LANES <= count ? (void *)at : &spare;

    if (type == ELEMENT_F32)
        memcpy(target, &values, sizeof values);
    else
        store_halves(target, narrow(values, type));
    if (target == &spare)
        memcpy(at, &spare, (size_t)(count - first) * ELEMENT_BYTES(type));
}

/* The low 1, 2 or 4 bytes. */
FN void put_bytes(char *target, uint value, uint bytes)
{
    if (bytes == 4)
        memcpy(target, &value, 4);
    else if (bytes == 2)
        memcpy(target, &value, 2);
    else
        *target = (char)value;
}

FN uint get_bytes(const char *source, uint bytes)
{
    uint value = (uint8_t)*source;
    if (bytes == 4)
        memcpy(&value, source, 4);
    else if (bytes == 2)
        value |= (uint)(uint8_t)source[1] << 8;
    return value;
}

/* Lanes 0, 2, 4... (or 1, 3, 5...) of a, then of b. */
FN word alternate_lanes(word a, word b, uint odd)
{
    return pick_lanes(a, b, LANE_NUMBERS * 2 + odd);
}

FN void transpose(word square[LANES])
{
    UNROLL
    for (uint round = 1; round < LANES; round *= 2) {
        word dealt[LANES];
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            dealt[i] =
                alternate_lanes(square[2 * i % LANES], square[2 * i % LANES + 1], 2 * i / LANES);
        UNROLL
        for (uint i = 0; i < LANES; i++)
            square[i] = dealt[i];
    }
}

#endif
