/* A thread's place in a tensor of the symmetric quantizer. */
#include "math/symmetric.h"
#include "portable/elements.h"
#include "symmetric_launch.h"

#define VALUE MODE_VALUE(MODE)
#define STORED_SCALE MODE_SCALE_TYPE(MODE)
#define BITS VALUE_BITS(VALUE)
#define UNIT_CODES (8u * UNIT_BYTES / BITS)
#define UNIT_BYTES (HAS_MODE(MODE_WORDS) ? 4u : 1u)
#define HAS_MODE(bit) ((MODE & (bit)) != 0u)

STRUCT(place)
{
    uint col;
    uint row;
    uint plane;
    bool exists;
};

/* A thread past the end takes the first place, so that it can keep up with its team. */
FN place find_place(context cx, uint run_cols)
{
    uint runs = DIVIDE_UP(PARAM(Q_SHAPE), run_cols);
    uint item = GROUP_ID * THREADS + THREAD_ID;
    place at;

    at.row = 0u;
    at.plane = 0u;
    at.exists = item < runs;
    if (PARAM(Q_SHAPE + 1) > 1u) {
        uint bands = DIVIDE_UP(PARAM(Q_SHAPE + 1), PARAM(Q_DEPTH));
        uint band = item / runs;
        item -= band * runs;
        at.exists = band < bands;
        if (PARAM(Q_SHAPE + 2) > 1u) {
            at.plane = band / bands;
            at.exists = at.plane < PARAM(Q_SHAPE + 2);
        }
        at.row = (band - at.plane * bands) * PARAM(Q_DEPTH);
    } else if (PARAM(Q_SHAPE + 2) > 1u) {
        at.plane = item / runs;
        item -= at.plane * runs;
        at.exists = at.plane < PARAM(Q_SHAPE + 2);
    }
    at.col = item * run_cols;
    if (!at.exists)
        at.col = at.row = at.plane = 0u;
    return at;
}

#define BYTES_ALONG(strides, col, row, plane)                                                      \
    ((col)*PARAM(strides) + (row)*PARAM((strides) + 1) + (plane)*PARAM((strides) + 2))

/* Division is dear, and most axes need none. */
FN uint block_index(uint index, uint phase, uint extent, uint block_extent)
{
    return extent + phase <= block_extent ? 0u
           : (block_extent & (block_extent - 1u)) == 0u
               ? (index + phase) >> ((as_word(to_real(block_extent)) >> 23u) - 127u)
               : (index + phase) / block_extent;
}

#define BLOCK_ALONG(axis, index)                                                                   \
    block_index(index, PARAM(Q_PHASE + (axis)), PARAM(Q_SHAPE + (axis)), PARAM(Q_BLOCK + (axis)))

FN uint scale_at(context cx, uint col, uint row, uint plane)
{
    return BYTES_ALONG(Q_SCALE_STRIDE, BLOCK_ALONG(0, min(col, PARAM(Q_SHAPE) - 1u)),
                       BLOCK_ALONG(1, row), BLOCK_ALONG(2, plane));
}

/* Elements past the end are 0. */
FN void load_run(context cx, uint col, uint row, uint plane, OUT real values[RUN_COLS])
{
    uint at = BYTES_ALONG(Q_X_STRIDE, col, row, plane);
    uint type = PARAM(P_X_TYPE);

    if (!has_flag(cx, FLAG_X_ALIGNED) || col + RUN_COLS > PARAM(Q_SHAPE)) {
        UNROLL
        for (uint i = 0u; i < RUN_COLS; i++)
            values[i] = col + i < PARAM(Q_SHAPE)
                            ? LOAD_ELEMENT(SLOT_X, at + i * PARAM(Q_X_STRIDE), 0u, type)
                            : 0.0f;
    } else if (type == ELEMENT_F32) {
        UNROLL
        for (uint i = 0u; i < RUN_COLS; i += 4u) {
            quad words = LOAD128(SLOT_X, at + 4u * i);
            UNROLL
            for (uint k = 0u; k < 4u; k++)
                values[i + k] = as_real(quad_word(words, k));
        }
    } else {
        quad first = LOAD128(SLOT_X, at);
        quad last = LOAD128(SLOT_X, at + 16u);
        if (type == ELEMENT_F16 &&
            half_weight(PARAM(Q_DEPTH), 0u) != 0.0f) { /* the device keeps subnormals */
            UNROLL
            for (uint i = 0u; i < RUN_COLS; i++)
                values[i] = half_weight(quad_word(i < 8u ? first : last, i / 2u % 4u), i % 2u);
        } else if (type == ELEMENT_F16) {
            UNROLL
            for (uint i = 0u; i < RUN_COLS; i++)
                values[i] = half_value(quad_word(i < 8u ? first : last, i / 2u % 4u), i % 2u);
        } else {
            UNROLL
            for (uint i = 0u; i < RUN_COLS; i++)
                values[i] = bfloat_value(quad_word(i < 8u ? first : last, i / 2u % 4u), i % 2u);
        }
    }
}

/* The largest magnitude_bits(), NaN and infinity included. */
FN word run_largest(real values[RUN_COLS])
{
    word largest = 0u;
    UNROLL
    for (uint i = 0u; i < RUN_COLS; i++)
        largest = max(largest, magnitude_bits(values[i]));
    return largest;
}

FN word finite_largest(real values[RUN_COLS], word largest)
{
    if (largest < F32_INFINITY)
        return largest;
    word finite = 0u;
    UNROLL
    for (uint i = 0u; i < RUN_COLS; i++)
        finite = max(finite, finite_magnitude(values[i]));
    return finite;
}

/* The whole work-group calls this. Every member gets the result if `for_all`, otherwise the first.
 */
FN word team_largest(context cx, word own, bool for_all)
{
    uint team = PARAM(Q_TEAM);
    uint step = 1u;
    word largest = own;

#if HAS_SHUFFLE
    step = 4u;
    if (team > 1u)
        largest = max(largest, lane_xor(largest, 1u));
    if (team > 2u)
        largest = max(largest, lane_xor(largest, 2u));
#endif
    if (team > step) {
        SHARED32(THREAD_ID) = largest;
        group_barrier();
        uint first = THREAD_ID & (0u - team);
        for (uint i = 0u; i < team && (for_all || first == THREAD_ID); i += step)
            largest = max(largest, SHARED32(first + i));
    }
    return largest;
}

FN real source_scale(context cx, uint at)
{
    if (PARAM(Q_SOURCE_TYPE) == ELEMENT_NONE)
        return computed_scale(LOAD32(SLOT_SOURCE, at), VALUE);
    return LOAD_ELEMENT(SLOT_SOURCE, at, 0u, PARAM(Q_SOURCE_TYPE));
}

FN void store_scale(context cx, uint at, word bits)
{
    STORE_BYTES(SLOT_SCALES, at, bits, SCALE_BYTES(STORED_SCALE));
}
