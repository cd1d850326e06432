/* One thread's part of a sub-block of x: four lanes share it where they can shuffle. */
#include "math/q8.h"
#include "portable/elements.h"

#if HAS_SHUFFLE
#define SUB_LANES 4u
#else
#define SUB_LANES 1u
#define lane_xor(value, mask) (value)
#endif
#define PART_COLS (SUB_COLS / SUB_LANES)
#define PART_WORDS (PART_COLS / 4u)

FN word sub_largest(real values[PART_COLS])
{
    word largest = 0u;
    UNROLL
    for (uint i = 0u; i < PART_COLS; i++)
        largest = max(largest, magnitude_bits(values[i]));
    UNROLL
    for (uint mask = 1u; mask < SUB_LANES; mask *= 2u)
        largest = max(largest, lane_xor(largest, mask));
    return largest;
}

FN real sub_sum(real part)
{
    EXACT real sum = part;
    UNROLL
    for (uint mask = 1u; mask < SUB_LANES; mask *= 2u)
        sum += as_real(lane_xor(as_word(sum), mask));
    return sum;
}

FN real sub_code_sum(word codes[PART_WORDS])
{
    int sum = 0;
    UNROLL
    for (uint i = 0u; i < PART_WORDS; i++)
        sum = dot4(codes[i], 0x01010101u, sum);
    return sub_sum(to_real(sum));
}

FN void quantize_part(real values[PART_COLS], real inverse, OUT word codes[PART_WORDS])
{
    UNROLL
    for (uint i = 0u; i < PART_COLS; i++) {
        word code = (q8_code(values[i], inverse) & 255u) << (8u * (i % 4u));
        codes[i / 4u] = i % 4u == 0u ? code : codes[i / 4u] | code;
    }
}

/* Eight columns of x and of the gain, which is 1 if absent. Columns past the row's end are 0. */
FN void load_eight_inputs(context cx, uint token, uint first, OUT real x[8], OUT real gain[8])
{
    uint x_type = PARAM(P_X_TYPE);
    uint gain_type = PARAM(P_GAIN_TYPE);
    address row_at = to_address(token) * PARAM(P_X_STRIDE);

    UNROLL
    for (uint i = 0u; i < 8u; i++) {
        x[i] = 0.0f;
        gain[i] = 1.0f;
    }
    if (has_flag(cx, FLAG_X_ALIGNED) && first + 8u <= PARAM(P_COLS)) {
        if (gain_type != ELEMENT_NONE)
            LOAD_EIGHT(SLOT_GAIN, first * ELEMENT_BYTES(gain_type), gain_type, gain);
        LOAD_EIGHT(SLOT_X, row_at + first * ELEMENT_BYTES(x_type), x_type, x);
        return;
    }
    UNROLL
    for (uint i = 0u; i < 8u; i++) {
        uint col = has_flag(cx, FLAG_GATHER) ? LOAD32(SLOT_EXTRA, (first + i) * 4u) : first + i;
        if (col < PARAM(P_COLS)) {
            x[i] = LOAD_ELEMENT(SLOT_X, row_at, col, x_type);
            if (gain_type != ELEMENT_NONE)
                gain[i] = LOAD_ELEMENT(SLOT_GAIN, 0u, col, gain_type);
        }
    }
}

/* Fills values with x * gain and returns the part's sum of x squared. */
FN real load_part(context cx, uint token, uint first, OUT real values[PART_COLS])
{
    real squares = 0.0f;
    UNROLL
    for (uint at = 0u; at < PART_COLS; at += 8u) {
        real x[8];
        real gain[8];
        load_eight_inputs(cx, token, first + at, x, gain);
        UNROLL
        for (uint i = 0u; i < 8u; i++) {
            EXACT real gained = x[i] * gain[i]; /* even a gain of 1 may flush a subnormal */
            values[at + i] = PARAM(P_GAIN_TYPE) == ELEMENT_NONE ? x[i] : gained;
            squares = multiply_add(x[i], x[i], squares);
        }
    }
    return squares;
}
