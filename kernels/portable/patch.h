/* The values that a thread of the symmetric quantizer holds, as [row][column]. */
#include "portable/place.h"

/* Mesa 22 breaks a loop of unknown length that reaches the end of its array, so each has room to
 * spare. */
#define PATCH_ROOM TOKENS
#define SCALE_ROOM (MOST_PATCH_SCALES + 1u)

#define PATCH_VALUES (PATCH_COLS * PATCH_ROWS)
#define SCALES_WIDE (HAS_MODE(MODE_SCALE_COLS) ? PATCH_COLS : 1u)
#define PATCH_SCALES (SCALES_WIDE * (HAS_MODE(MODE_SCALE_ROWS) ? PATCH_ROWS : 1u))
#define TEAM_LANES (HAS_SHUFFLE != 0 ? min(TEAM, 4u) : 1u)
#if !HAS_SHUFFLE
#define lane_xor(value, mask) (value)
#endif

FN uint scale_of(context cx, uint value_index)
{
    return (HAS_MODE(MODE_SCALE_ROWS) ? value_index / PATCH_COLS * SCALES_WIDE : 0u) +
           value_index % SCALES_WIDE;
}

FN uint patch_scale_at(context cx, place at, uint index)
{
    return scale_at(cx, at.col + index % SCALES_WIDE, at.row + index / SCALES_WIDE, at.plane);
}

FN bool is_whole(context cx, place at, uint aligned_flag)
{
    return HAS_MODE(MODE_WHOLE) ||
           (has_flag(cx, aligned_flag) && at.col + PATCH_COLS <= PARAM(Q_SHAPE) &&
            at.row + PATCH_ROWS <= PARAM(Q_SHAPE + 1));
}

/* An element past the end stands for the last. */
FN real load_value(context cx, place at, uint index)
{
    uint col = min(at.col + index % PATCH_COLS, PARAM(Q_SHAPE) - 1u);
    uint row = min(at.row + index / PATCH_COLS, PARAM(Q_SHAPE + 1) - 1u);
    return LOAD_ELEMENT(SLOT_X, BYTES_ALONG(Q_X_STRIDE, col, row, at.plane), 0u, X_TYPE);
}

FN void load_patch(context cx, place at, OUT real values[PATCH_ROOM])
{
    uint first = BYTES_ALONG(Q_X_STRIDE, at.col, at.row, at.plane);
    uint row_words = PATCH_COLS * ELEMENT_BYTES(X_TYPE) / 4u;
    word words[PATCH_ROOM];

    if (!is_whole(cx, at, FLAG_X_ALIGNED)) {
        UNROLL
        for (uint i = 0u; i < PATCH_VALUES; i++)
            values[i] = load_value(cx, at, i);
        return;
    }
    UNROLL
    for (uint i = 0u; i < PATCH_ROWS * row_words; i++) {
        uint source = first + i / row_words * PARAM(Q_X_STRIDE + 1) + i % row_words * 4u;
        if (row_words < 4u) {
            words[i] = LOAD32(SLOT_X, source);
        } else if (i % 4u == 0u) {
            quad loaded = LOAD128(SLOT_X, source);
            UNROLL
            for (uint k = 0u; k < 4u; k++)
                words[i + k] = quad_word(loaded, k);
        }
    }
    if (X_TYPE == ELEMENT_F16 &&
        half_weight(PARAM(Q_DEPTH), 0u) != 0.0f) { /* the device keeps subnormals */
        UNROLL
        for (uint i = 0u; i < PATCH_VALUES; i++)
            values[i] = half_weight(words[i / 2u], i % 2u);
    } else {
        UNROLL
        for (uint i = 0u; i < PATCH_VALUES; i++)
            values[i] =
                X_TYPE == ELEMENT_F32 ? as_real(words[i]) : widen(words[i / 2u], i % 2u, X_TYPE);
    }
}

/* Whether every value is finite, and small enough for quick_quotient(). */
FN bool is_tame(context cx, real values[PATCH_ROOM])
{
    EXACT real even = 0.0f;
    EXACT real odd = 0.0f;
    UNROLL
    for (uint i = 0u; i < PATCH_VALUES; i += 2u) {
        even += real_abs(values[i]);
        odd += real_abs(values[min(i + 1u, PATCH_VALUES - 1u)]);
    }
    return magnitude_bits(even + odd) < 0x3F800000u + 2u * QUICK_RANGE;
}

/* The index of one of the values under a scale. */
FN uint value_under(context cx, uint scale, uint index)
{
    uint cols = PATCH_COLS / SCALES_WIDE;
    return (scale / SCALES_WIDE + index / cols) * PATCH_COLS + scale % SCALES_WIDE + index % cols;
}

/* The largest finite magnitude under a scale. A float maximum takes half the instructions, but
 * would keep an infinity and may flush a subnormal. */
FN word find_largest(context cx, real values[PATCH_ROOM], bool are_tame, uint scale)
{
    real quick = 0.0f;
    word careful = 0u;

    UNROLL
    for (uint i = 0u; i < PATCH_VALUES / PATCH_SCALES; i++)
        quick = real_max(quick, real_abs(values[value_under(cx, scale, i)]));
    if (are_tame && as_word(quick) >= 0x00800000u)
        return as_word(quick);
    UNROLL
    for (uint i = 0u; i < PATCH_VALUES / PATCH_SCALES; i++)
        careful = max(careful, finite_magnitude(values[value_under(cx, scale, i)]));
    return careful;
}

FN word lanes_largest(context cx, word own)
{
    word largest = own;
    UNROLL
    for (uint mask = 1u; mask < TEAM_LANES; mask *= 2u)
        largest = max(largest, lane_xor(largest, mask));
    return largest;
}

/* The whole work-group calls this. A team of several threads has one scale. */
FN word team_largest(context cx, word own)
{
    word largest = lanes_largest(cx, own);
    uint lane = THREAD_ID % TEAM_LANES;

    if (TEAM == TEAM_LANES)
        return largest;
    if (lane == 0u)
        SHARED32(THREAD_ID / TEAM_LANES) = largest;
    group_barrier();
    UNROLL
    for (uint i = 0u; i < TEAM / TEAM_LANES; i += TEAM_LANES)
        largest = max(largest, SHARED32((THREAD_ID & (0u - TEAM)) / TEAM_LANES + i +
                                        lane % (TEAM / TEAM_LANES)));
    return lanes_largest(cx, largest);
}

#define LEADS_TEAM ((THREAD_ID & (TEAM - 1u)) == 0u)
