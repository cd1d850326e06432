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

/* The same for `vectors` on end. Whole F32 ones, the usual case, take a single test. */
FN void load_run(const char *array, uint type, uint first, uint count, uint vectors, real *values)
{
    if (type == ELEMENT_F32 && first + vectors * LANES <= count) {
        for (size_t i = 0; i < vectors; i++)
            values[i] = as_real(load_word(array + 4 * (first + i * LANES)));
        return;
    }
    for (uint i = 0; i < vectors; i++)
        values[i] = load_elements(array, type, first + i * LANES, count);
}

FN void store_run(char *array, uint type, uint first, uint count, uint vectors, const real *values)
{
    if (type == ELEMENT_F32 && first + vectors * LANES <= count) {
        for (size_t i = 0; i < vectors; i++)
            memcpy(array + 4 * (first + i * LANES), &values[i], sizeof(real));
        return;
    }
    for (uint i = 0; i < vectors && first + i * LANES < count; i++)
        store_elements(array, type, first + i * LANES, count, values[i]);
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

typedef enum fold { FOLD_LARGEST, FOLD_LARGEST_HALVES, FOLD_INTEGER_SUM, FOLD_REAL_SUM } fold;

/* Reduces each vector to one value, and leaves those in the first `count` lanes of the array. */
FN void fold_lanes(word *vectors, uint count, fold how)
{
    UNROLL
    for (uint width = 1; width < LANES; width *= 2) {
        UNROLL
        for (size_t i = 0; i < DIVIDE_UP(count, 2 * width); i++) {
            word even = alternate_lanes(vectors[2 * i], vectors[2 * i + 1], 0);
            word odd = alternate_lanes(vectors[2 * i], vectors[2 * i + 1], 1);
            vectors[i] = how == FOLD_LARGEST          ? larger(even, odd)
                         : how == FOLD_LARGEST_HALVES ? larger_halves(even, odd)
                         : how == FOLD_INTEGER_SUM    ? even + odd
                                                      : as_word(as_real(even) + as_real(odd));
        }
    }
}

/* Each round trades one bit between the number of an element's row and that of its lane. */
FN void transpose(word square[LANES])
{
    UNROLL
    for (uint bit = 1; bit < LANES; bit *= 2) {
        word from_upper = (LANE_NUMBERS & ~bit) + (LANE_NUMBERS & bit) * (LANES / bit);
        UNROLL
        for (uint i = 0; i < LANES / 2; i++) {
            word *upper = &square[i + i / bit * bit];
            word both[2] = {upper[0], upper[bit]};
            upper[0] = pick_lanes(both[0], both[1], from_upper);
            upper[bit] = pick_lanes(both[0], both[1], from_upper + bit);
        }
    }
}

/* Decoding a format's sub-block, with a block to each lane, and decode.h, which does the rest. */
typedef void qg_sub_decoder(const word *words, uint scaling, uint sub, real values[SUB_COLS]);
void LAYER_NAME(decode_blocks)(const qg_cpu_args *args, uint first, uint end, size_t block_words,
                               qg_sub_decoder *decode);
void LAYER_NAME(decode_dense)(const qg_cpu_args *args, uint first, uint end, uint type);

#endif
