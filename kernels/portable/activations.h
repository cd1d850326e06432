/* One thread's part of a sub-block of x: up to four lanes share it where they can shuffle. */
#include "math/q8.h"
#include "portable/usual.h"
#include "portable/elements.h"

#if !HAS_SHUFFLE
#define SUB_LANES 1u
#define lane_xor(value, mask) (value)
#elif !defined(SUB_LANES)
#define SUB_LANES 4u
#endif
#define PART_COLS (SUB_COLS / SUB_LANES)
#define PART_EIGHTS (PART_COLS / 8u)
#define PART_WORDS (PART_COLS / 4u)

FN word sub_largest(real values[PART_COLS])
{
    word largest = 0u;
    UNROLL
    for (uint i = 0u; i < PART_COLS; i++)
        largest = max(largest, magnitude_bits(values[i]));
    if (SUB_LANES > 1u) /* NVIDIA's Vulkan driver would not unroll a loop of shuffles */
        largest = max(largest, lane_xor(largest, 1u));
    if (SUB_LANES > 2u)
        largest = max(largest, lane_xor(largest, 2u));
    return largest;
}

FN real lane_sum(real part)
{
    EXACT real sum = part;
    if (SUB_LANES > 1u)
        sum += as_real(lane_xor(as_word(sum), 1u));
    if (SUB_LANES > 2u)
        sum += as_real(lane_xor(as_word(sum), 2u));
    return sum;
}

/* Adds the sums of each eight columns in pairs, in the same order for any SUB_LANES. */
FN real sub_sum(real eights[PART_EIGHTS])
{
    EXACT real sum = eights[0];
    if (PART_EIGHTS > 1u)
        sum += eights[1u % PART_EIGHTS];
    if (PART_EIGHTS > 2u)
        sum += eights[2u % PART_EIGHTS] + eights[3u % PART_EIGHTS];
    return lane_sum(sum);
}

FN real sub_code_sum(word codes[PART_WORDS])
{
    int sum = 0;
    UNROLL
    for (uint i = 0u; i < PART_WORDS; i++)
        sum = dot4(codes[i], 0x01010101u, sum);
    return lane_sum(to_real(sum));
}

FN void quantize_part(real values[PART_COLS], real inverse, OUT word codes[PART_WORDS])
{
    UNROLL
    for (uint i = 0u; i < PART_COLS; i += 4u)
        codes[i / 4u] =
            low_bytes(q8_code(values[i], inverse), q8_code(values[i + 1u], inverse),
                      q8_code(values[i + 2u], inverse), q8_code(values[i + 3u], inverse));
}

/* Columns past the row's end are 0. */
FN void gather_part(context cx, address row_at, uint first, OUT real x[PART_COLS],
                    OUT real gain[PART_COLS])
{
    UNROLL
    for (uint i = 0u; i < PART_COLS; i++) {
        uint col = has_flag(cx, FLAG_GATHER) ? LOAD32(SLOT_EXTRA, (first + i) * 4u) : first + i;
        x[i] = 0.0f;
        gain[i] = 0.0f;
        if (col < PARAM(P_COLS)) {
            x[i] = LOAD_ELEMENT(SLOT_X, row_at, col, PARAM(P_X_TYPE));
            if (PARAM(P_GAIN_TYPE) != ELEMENT_NONE)
                gain[i] = LOAD_ELEMENT(SLOT_GAIN, 0u, col, PARAM(P_GAIN_TYPE));
        }
    }
}

/* A part's x, then its gain, on their way from memory. */
#define PART_QUADS (2u * PART_WORDS)

FN bool is_whole_part(context cx, uint first)
{
    return USUAL != 0u || (has_flag(cx, FLAG_X_ALIGNED) && first + PART_COLS <= PARAM(P_COLS) &&
                           PARAM(P_X_TYPE) < ELEMENT_Q8_1);
}

FN void request_part(context cx, uint token, uint first, OUT quad loaded[PART_QUADS])
{
    uint x_bytes = ELEMENT_BYTES(PARAM(P_X_TYPE));
    uint gain_bytes = ELEMENT_BYTES(PARAM(P_GAIN_TYPE));

    if (!is_whole_part(cx, first))
        return;
    UNROLL
    for (uint i = 0u; i < PART_WORDS; i++) {
        if (i < PART_EIGHTS || x_bytes == 4u)
            loaded[i] =
                LOAD128(SLOT_X, to_address(token) * PARAM(P_X_STRIDE) + first * x_bytes + 16u * i);
        if (PARAM(P_GAIN_TYPE) != ELEMENT_NONE && (i < PART_EIGHTS || gain_bytes == 4u))
            loaded[PART_WORDS + i] = LOAD128(SLOT_GAIN, to_address(first * gain_bytes) + 16u * i);
    }
}

FN void unpack_part(quad loaded[PART_QUADS], uint at, uint type, OUT real values[PART_COLS])
{
    if (type == ELEMENT_F32) {
        UNROLL
        for (uint i = 0u; i < PART_COLS; i++)
            values[i] = as_real(quad_word(loaded[at + i / 4u], i % 4u));
    } else {
        UNROLL
        for (uint i = 0u; i < PART_COLS; i++)
            values[i] = widen(quad_word(loaded[at + i / 8u], i / 2u % 4u), i % 2u, type);
    }
}

/* Fills values with x * gain and, where there is a gain, returns the sub-block's sum of x squared.
 * Leaves the caller's own Q8_1 blocks to copy_part(). */
FN real take_part(context cx, uint token, uint first, quad loaded[PART_QUADS],
                  OUT real values[PART_COLS])
{
    bool has_gain = PARAM(P_GAIN_TYPE) != ELEMENT_NONE;
    real gain[PART_COLS];
    real squares[PART_EIGHTS];

    if (PARAM(P_X_TYPE) >= ELEMENT_Q8_1)
        return 0.0f;
    if (is_whole_part(cx, first)) {
        unpack_part(loaded, 0u, PARAM(P_X_TYPE), values);
        if (has_gain)
            unpack_part(loaded, PART_WORDS, PARAM(P_GAIN_TYPE), gain);
    } else {
        gather_part(cx, to_address(token) * PARAM(P_X_STRIDE), first, values, gain);
    }
    if (!has_gain)
        return 0.0f;
    UNROLL
    for (uint i = 0u; i < PART_COLS; i++) {
        EXACT real gained = values[i] * gain[i];
        squares[i / 8u] = multiply_add(values[i], values[i], i % 8u == 0u ? 0.0f : squares[i / 8u]);
        values[i] = gained;
    }
    return sub_sum(squares);
}
