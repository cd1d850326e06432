/* Kernel: rows of x to the caller's Q8_1 blocks. */
#include "portable/activations.h"

/* value * 2^32, which is exact where a device would flush a subnormal value. */
FN real lifted(real value)
{
    word bits = magnitude_bits(value);
    real subnormal = to_real(bits) * as_real(0x05000000u); /* 2^-117 */
    word magnitude = bits < 0x00800000u ? as_word(subnormal) : bits + (32u << 23u);
    return as_real(magnitude | (as_word(value) & 0x80000000u));
}

FN void run(context cx)
{
    uint row_parts = PARAM(P_COLS) / PART_COLS;
    uint item = GROUP_ID * THREADS + THREAD_ID;
    uint token = min(item / row_parts, PARAM(P_TOKENS) - 1u); /* spare lanes still shuffle */
    uint first = item % row_parts * PART_COLS;
    quad loaded[PART_QUADS];
    real values[PART_COLS];
    word codes[PART_WORDS];

    await_inputs();
    release_successor();
    request_part(cx, token, first, loaded);
    take_part(cx, token, first, loaded, values);
    word largest = sub_largest(values);
    real scale = q8_scale(largest);
    real inverse = q8_inverse(scale);
    if (largest < Q8_SMALLEST_STAGED || largest >= F32_INFINITY) {
        inverse *= as_real(0x2F800000u); /* 2^-32 */
        UNROLL
        for (uint i = 0u; i < PART_COLS; i++)
            values[i] = largest < F32_INFINITY ? lifted(values[i]) : 0.0f;
    }
    quantize_part(values, inverse, codes);
    word header = q8_1_header(scale, sub_code_sum(codes));
    if (item / row_parts != token)
        return;

    address at = to_address(token) * PARAM(P_Y_STRIDE) + first / SUB_COLS * Q8_1_BYTES;
    UNROLL
    for (uint i = 0u; i < PART_WORDS; i++)
        STORE32(SLOT_Y, at + Q8_1_CODES_AT(PARAM(P_Y_TYPE)) + first % SUB_COLS + 4u * i, codes[i]);
    if (first % SUB_COLS == 0u)
        STORE32(SLOT_Y, at + Q8_1_SCALE_AT(PARAM(P_Y_TYPE)), header);
}
