/* Kernel: codes and scales to values, four to a thread. x's strides are the output's. */
#include "portable/place.h"

FN real dequantized(word code, real scale, uint value)
{
    real plain = code_value(code, value);
    word magnitude = magnitude_bits(plain);
    word scale_magnitude = magnitude_bits(scale);
    word sign = (as_word(plain) ^ as_word(scale)) & 0x80000000u;

    if (max(magnitude, scale_magnitude) < F32_INFINITY)
        return magnitude == 0u ? as_real(sign) : exact_multiply(plain, scale);
    bool is_nan =
        max(magnitude, scale_magnitude) > F32_INFINITY || min(magnitude, scale_magnitude) == 0u;
    return as_real(is_nan ? F32_NAN : sign | F32_INFINITY);
}

FN void run(context cx)
{
    place at = find_place(cx, GROUP_ID);
    uint type = STORED_SCALE;
    real values[4];

    await_inputs();
    release_successor();
    if (!at.exists)
        return;
    UNROLL
    for (uint i = 0u; i < 4u; i++) {
        uint col = min(at.col + i, PARAM(Q_SHAPE) - 1u);
        uint bit = (HAS_MODE(MODE_ACROSS) ? at.row : col) * BITS;
        uint unit = UNIT_BYTES == 4u ? bit / 32u : bit / 8u;
        uint code_at = HAS_MODE(MODE_ACROSS) ? BYTES_ALONG(Q_CODE_STRIDE, col, unit, at.plane)
                                             : BYTES_ALONG(Q_CODE_STRIDE, unit, at.row, at.plane);
        word code = LOAD_BYTES(SLOT_CODES, code_at, UNIT_BYTES) >> (bit - 8u * unit * UNIT_BYTES);
        word stored =
            LOAD_BYTES(SLOT_SCALES, scale_at(cx, col, at.row, at.plane), SCALE_BYTES(type));
        values[i] = dequantized(code & ((1u << BITS) - 1u), scale_value(stored, type), VALUE);
    }
    if (has_flag(cx, FLAG_Y_ALIGNED)) {
        store_four(cx, BYTES_ALONG(Q_X_STRIDE, 0u, at.row, at.plane), at.col, PARAM(Q_SHAPE),
                   values);
        return;
    }
    UNROLL
    for (uint i = 0u; i < 4u; i++) {
        if (at.col + i < PARAM(Q_SHAPE))
            store_y(cx, BYTES_ALONG(Q_X_STRIDE, at.col + i, at.row, at.plane), 0u, values[i]);
    }
}
