/* Reading and writing the caller's F32, F16 and BF16 arrays a vector at a time. */
#ifndef QG_CPU_ELEMENTS_H
#define QG_CPU_ELEMENTS_H
#include "math/bits.h"

/* Up to a vector of bytes, followed by zeros. Nothing past `bytes` is read. */
FN word load_short(const char *source, size_t bytes)
{
    word value = {0};
    memcpy(&value, source, bytes);
    return value;
}

/* Elements `first` onwards of an array of `count`. Those past its end are 0. */
FN real load_elements(const char *array, uint type, uint first, uint count)
{
    word spare = {0};
    const void *source = &spare;

    if (first + LANES <= count)
        source = array + (size_t)first * ELEMENT_BYTES(type);
    else if (first < count)
        spare = load_short(array + (size_t)first * ELEMENT_BYTES(type),
                           (size_t)(count - first) * ELEMENT_BYTES(type));
    return type == ELEMENT_F32 ? as_real(load_word(source)) : widen(load_halves(source), 0, type);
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

/* Lanes 0, 2, 4... (or 1, 3, 5...) of a, then of b. */
FN word alternate_lanes(word a, word b, uint odd)
{
    return pick_lanes(a, b, LANE_NUMBERS * 2 + odd);
}

#endif
