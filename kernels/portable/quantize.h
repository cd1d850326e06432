/* Kernel: the symmetric quantizer's codes. */
#include "portable/patch.h"

#define WORD_CODES (32u / BITS)
#define CODE_ROWS (HAS_MODE(MODE_ACROSS) ? PATCH_ROWS / UNIT_CODES : PATCH_ROWS)
#define ROW_WORDS (PATCH_VALUES / WORD_CODES / CODE_ROWS)

STRUCT(patch_scales)
{
    real scales[SCALE_ROOM];
    real inverses[SCALE_ROOM];
    bool are_tame;
};

FN patch_scales prepare_scales(context cx, place at, real given[SCALE_ROOM])
{
    patch_scales s;

    s.are_tame = has_fused_multiply_add(PARAM(Q_RUNS));
    UNROLL
    for (uint i = 0u; i < PATCH_SCALES; i++) {
        word bits = scale_bits(given[i], STORED_SCALE);
        if (HAS_MODE(MODE_ONE_PASS) && LEADS_TEAM)
            store_scale(cx, patch_scale_at(cx, at, i), bits);
        s.scales[i] = coding_scale(given[i], bits, STORED_SCALE);
        s.inverses[i] = STORED_SCALE == SCALE_UE8M0 ? as_real(0x7F000000u - as_word(s.scales[i]))
                                                    : exact_divide(1.0f, s.scales[i]);
        s.are_tame = s.are_tame && IS_QUICK_SCALE(as_word(s.scales[i]));
    }
    return s;
}

FN uint unit_at(context cx, place at, uint col, uint row)
{
    return HAS_MODE(MODE_ACROSS)
               ? BYTES_ALONG(Q_CODE_STRIDE, at.col + col, (at.row + row) / UNIT_CODES, at.plane)
               : BYTES_ALONG(Q_CODE_STRIDE, (at.col + col) / UNIT_CODES, at.row + row, at.plane);
}

/* Any patch, values and scales. It reads the values again, as a loop cannot index registers. */
FN void code_carefully(context cx, place at, patch_scales s)
{
    word unit = 0u;

    ROLLED
    for (uint turn = 0u; turn < PATCH_VALUES; turn++) {
        uint col = HAS_MODE(MODE_ACROSS) ? turn / PATCH_ROWS : turn % PATCH_COLS;
        uint row = HAS_MODE(MODE_ACROSS) ? turn % PATCH_ROWS : turn / PATCH_COLS;
        uint index = row * PATCH_COLS + col;
        uint slot = turn % UNIT_CODES;
        word scale = 0u; /* a choice would become an index, and send the array to memory */
        bool exists = at.col + col < PARAM(Q_SHAPE) && at.row + row < PARAM(Q_SHAPE + 1);
        UNROLL
        for (uint i = 0u; i < PATCH_SCALES; i++)
            scale |= as_word(s.scales[i]) & (0u - (1u << scale_of(cx, index) >> i & 1u));
        word code =
            any_value_code(load_value(cx, at, index), as_real(scale), VALUE) & ((1u << BITS) - 1u);
        unit = (slot == 0u ? 0u : unit) | code << (slot * BITS);
        bool ends_line = HAS_MODE(MODE_ACROSS) ? at.row + row + 1u == PARAM(Q_SHAPE + 1)
                                               : at.col + col + 1u == PARAM(Q_SHAPE);
        if (exists && (slot + 1u == UNIT_CODES || ends_line))
            STORE_BYTES(SLOT_CODES, unit_at(cx, at, col, row), unit, UNIT_BYTES);
    }
}

/* The patch's value whose code comes `position`th in its rows of units. */
FN uint value_in_order(context cx, uint position)
{
    uint unit = position / UNIT_CODES;
    return !HAS_MODE(MODE_ACROSS)
               ? position
               : (unit / PATCH_COLS * UNIT_CODES + position % UNIT_CODES) * PATCH_COLS +
                     unit % PATCH_COLS;
}

/* Codes enter at the top, which drops the stray bits above them. */
FN word append_codes(word earlier, word codes, uint bits)
{
    return earlier >> bits | codes << (32u - bits);
}

FN void code_quickly(context cx, place at, real values[PATCH_ROOM], patch_scales s)
{
    uint first = unit_at(cx, at, 0u, 0u);
    word words[PATCH_ROOM];

    UNROLL
    for (uint i = 0u; i < PATCH_VALUES; i++) {
        uint scale = scale_of(cx, i);
        EXACT real exact = values[i] * s.inverses[scale];
        values[i] = STORED_SCALE == SCALE_UE8M0
                        ? exact
                        : quick_quotient(values[i], s.scales[scale], s.inverses[scale]);
    }
    UNROLL
    for (uint i = 0u; i < PATCH_VALUES; i += 2u) {
        real low = values[value_in_order(cx, i)];
        real high = values[value_in_order(cx, i + 1u)];
        word earlier = i % WORD_CODES == 0u ? 0u : words[i / WORD_CODES];
        words[i / WORD_CODES] = append_codes(append_codes(earlier, value_code(low, VALUE), BITS),
                                             value_code(high, VALUE), BITS);
#ifdef HAS_FP8
        if (VALUE == VALUE_E4M3 || VALUE == VALUE_E5M2)
            words[i / WORD_CODES] =
                append_codes(earlier, fp8_pair(low, high, VALUE == VALUE_E4M3), 16u);
#endif
    }
    UNROLL
    for (uint i = 0u; i < PATCH_VALUES / WORD_CODES; i++) {
        uint target = first + i / ROW_WORDS * PARAM(Q_CODE_STRIDE + 1) + i % ROW_WORDS * 4u;
        if (ROW_WORDS < 4u)
            STORE32(SLOT_CODES, target, words[i]);
        else if (i % 4u == 0u)
            STORE128(SLOT_CODES, target,
                     make_quad(words[i], words[i + 1u], words[i + 2u], words[i + 3u]));
    }
}

FN void run(context cx)
{
    place at = find_place(cx, GROUP_ID);
    real values[PATCH_ROOM];
    real given[SCALE_ROOM];
    word sources[SCALE_ROOM];

    await_inputs();
    load_patch(cx, at, values);
    UNROLL
    for (uint i = 0u; i < PATCH_SCALES && !HAS_MODE(MODE_ONE_PASS); i++)
        sources[i] = load_source(cx, patch_scale_at(cx, at, i));
    UNROLL
    for (uint i = 0u; i < PATCH_SCALES && !HAS_MODE(MODE_ONE_PASS); i++)
        given[i] = source_scale(cx, sources[i]);
    bool are_tame = is_tame(cx, values);
    if (HAS_MODE(MODE_ONE_PASS)) {
        given[0] = computed_scale(
            team_largest(cx, at.exists ? find_largest(cx, values, are_tame, 0u) : 0u), VALUE);
        UNROLL
        for (uint i = 1u; i < PATCH_SCALES; i++)
            given[i] = computed_scale(find_largest(cx, values, are_tame, i), VALUE);
    }
    release_successor();
    if (!at.exists)
        return;
    patch_scales s = prepare_scales(cx, at, given);
    if (are_tame && s.are_tame && is_whole(cx, at, FLAG_CODES_ALIGNED))
        code_quickly(cx, at, values, s);
    else
        code_carefully(cx, at, s);
}
