/* Kernel: the symmetric quantizer's codes. */
#include "portable/runs.h"

#define RUN_SCALES (HAS_MODE(MODE_SCALE_EACH) ? RUN_COLS : 1u)

STRUCT(run_scales)
{
    real scales[RUN_COLS];
    real inverses[RUN_COLS];
    bool is_quick;
};

FN run_scales prepare_scales(context cx, place at, uint row, word largest)
{
    uint type = STORED_SCALE;
    run_scales s;

    s.is_quick = has_fused_multiply_add(PARAM(Q_TEAM));
    UNROLL
    for (uint i = 0u; i < RUN_COLS; i++) {
        if (i >= RUN_SCALES) {
            s.scales[i] = s.scales[0];
            s.inverses[i] = s.inverses[0];
            continue;
        }
        uint scale_address = scale_at(cx, at.col + i, row, at.plane);
        real given = HAS_MODE(MODE_ONE_PASS) ? computed_scale(largest, VALUE)
                                             : source_scale(cx, scale_address);
        word bits = scale_bits(given, type);
        if (HAS_MODE(MODE_ONE_PASS) && at.exists && (THREAD_ID & (PARAM(Q_TEAM) - 1u)) == 0u)
            store_scale(cx, scale_address, bits);
        s.scales[i] = coding_scale(given, bits, type);
        s.inverses[i] = exact_divide(1.0f, s.scales[i]);
        s.is_quick = s.is_quick && IS_QUICK_SCALE(as_word(s.scales[i]));
    }
    return s;
}

/* Bits above each code may be set. */
FN void find_codes(context cx, real values[RUN_COLS], word largest, run_scales s,
                   OUT word codes[RUN_COLS])
{
    if (!s.is_quick || largest >= 0x3F800000u + 2u * QUICK_RANGE) {
        ROLLED /* the arrays turn past one copy of the long code, and so stay in registers */
        for (uint turn = 0u; turn < RUN_COLS; turn++) {
            word code = any_value_code(values[0], s.scales[0], VALUE);
            UNROLL
            for (uint i = 0u; i + 1u < RUN_COLS; i++) {
                values[i] = values[i + 1u];
                s.scales[i] = s.scales[i + 1u];
                codes[i] = codes[i + 1u];
            }
            codes[RUN_COLS - 1u] = code;
        }
        return;
    }
    UNROLL
    for (uint i = 0u; i < RUN_COLS; i += 2u) {
        real first = quick_quotient(values[i], s.scales[i], s.inverses[i]);
        real second = quick_quotient(values[i + 1u], s.scales[i + 1u], s.inverses[i + 1u]);
        codes[i] = value_code(first, VALUE);
        codes[i + 1u] = value_code(second, VALUE);
#ifdef HAS_FP8
        if (VALUE == VALUE_E4M3 || VALUE == VALUE_E5M2) {
            codes[i] = fp8_pair(first, second, VALUE == VALUE_E4M3);
            codes[i + 1u] = codes[i] >> 8u;
        }
#endif
    }
}

/* Packed along the run. Its tail is zeros, as x was. */
FN void store_along(context cx, place at, uint row, word codes[RUN_COLS])
{
    uint unit_bytes = UNIT_BYTES;
    uint first =
        BYTES_ALONG(Q_CODE_STRIDE, at.col / RUN_COLS * (unit_bytes == 4u ? BITS / 2u : 2u * BITS),
                    row, at.plane);
    word words[4];

    UNROLL
    for (uint i = 0u; i < 4u; i++) { /* byte k of word i holds 8 / BITS codes */
        words[i] = 0u;
        UNROLL
        for (uint part = 0u; part < 4u; part++) {
            uint index = (32u * i / BITS + part) % RUN_COLS;
            if (part < 8u / BITS && i < BITS / 2u)
                words[i] |= (low_bytes(codes[index], codes[index + 8u / BITS],
                                       codes[index + 16u / BITS], codes[index + 24u / BITS]) &
                             (((1u << BITS) - 1u) * 0x01010101u))
                            << (part * BITS);
        }
    }
    if (!has_flag(cx, FLAG_CODES_ALIGNED) || at.col + RUN_COLS > PARAM(Q_SHAPE)) {
        uint bits = min(RUN_COLS, PARAM(Q_SHAPE) - at.col) * BITS;
        ROLLED
        for (uint bit = 0u; bit < bits; bit += 8u * unit_bytes) {
            word unit = quad_word(make_quad(words[0], words[1], words[2], words[3]), bit / 32u);
            if (bits - bit / 32u * 32u < 32u) /* a negative scale gives the padding a sign */
                unit &= (1u << (bits % 32u)) - 1u;
            STORE_BYTES(SLOT_CODES, first + bit / 8u / unit_bytes * PARAM(Q_CODE_STRIDE),
                        unit >> (bit % 32u), unit_bytes);
        }
    } else if (BITS == 8u) {
        STORE128(SLOT_CODES, first, make_quad(words[0], words[1], words[2], words[3]));
    } else {
        STORE32(SLOT_CODES, first, words[0]);
        if (BITS == 4u)
            STORE32(SLOT_CODES, first + 4u, words[1]);
    }
}

/* A unit for each column of the run. */
FN void store_across(context cx, place at, uint unit_row, word units[RUN_COLS])
{
    uint first = BYTES_ALONG(Q_CODE_STRIDE, at.col, unit_row, at.plane);

    if (has_flag(cx, FLAG_CODES_ALIGNED) && at.col + RUN_COLS <= PARAM(Q_SHAPE)) {
        UNROLL
        for (uint i = 0u; i < RUN_COLS; i += 4u) {
            if (UNIT_BYTES == 4u)
                STORE128(SLOT_CODES, first + 4u * i,
                         make_quad(units[i], units[i + 1u], units[i + 2u], units[i + 3u]));
            else
                STORE32(SLOT_CODES, first + i,
                        low_bytes(units[i], units[i + 1u], units[i + 2u], units[i + 3u]));
        }
        return;
    }
    UNROLL
    for (uint i = 0u; i < RUN_COLS; i++) {
        if (at.col + i < PARAM(Q_SHAPE))
            STORE_BYTES(SLOT_CODES, first + i * PARAM(Q_CODE_STRIDE), units[i], UNIT_BYTES);
    }
}

FN void run(context cx)
{
    place at = find_place(cx, RUN_COLS);
    uint end = min(at.row + PARAM(Q_DEPTH), PARAM(Q_SHAPE + 1));
    real values[RUN_COLS];
    word units[RUN_COLS];

    await_inputs();
    load_run(cx, at.col, at.row, at.plane, values);
    word largest = run_largest(values);
    word shared_largest = 0u;
    if (HAS_MODE(MODE_ONE_PASS))
        shared_largest = team_largest(cx, finite_largest(values, largest), true);
    release_successor();

    run_scales s;
    uint block_end = at.row;
    ROLLED
    for (uint row = at.row; at.exists;) {
        word codes[RUN_COLS];
        UNROLL
        for (uint i = 0u; i < RUN_COLS; i++)
            codes[i] = 0u;
        if (row == block_end) {
            s = prepare_scales(cx, at, row, shared_largest);
            block_end = (BLOCK_ALONG(1, row) + 1u) * PARAM(Q_BLOCK + 1) - PARAM(Q_PHASE + 1);
        }
        find_codes(cx, values, largest, s, codes);
        if (HAS_MODE(MODE_ACROSS)) {
            uint slot = row & (UNIT_CODES - 1u);
            UNROLL
            for (uint i = 0u; i < RUN_COLS; i++)
                units[i] = (slot == 0u ? 0u : units[i]) |
                           ((codes[i] & ((1u << BITS) - 1u)) << (slot * BITS));
            if (slot + 1u == UNIT_CODES || row + 1u == end)
                store_across(cx, at, row / UNIT_CODES, units);
        } else {
            store_along(cx, at, row, codes);
        }
        if (++row == end || HAS_MODE(MODE_ONE_PASS))
            break;
        load_run(cx, at.col, row, at.plane, values);
        largest = run_largest(values);
    }
}
