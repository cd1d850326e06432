/* Encoders of 256 columns to each public block format. The including file supplies `block_source`
 * and `block_target` types, load_sub(), and put(), which takes a byte offset from the first block.
 */
#include "math/fit.h"

FN problem make_problem(uint first, uint count, float low, float high)
{
    problem p;
    p.first = first;
    p.count = count;
    p.low = low;
    p.high = high;
    return p;
}

FN word whole(real value)
{
    EXACT real shifted = value + 12582912.0f;
    return as_word(shifted) & 255u;
}

/* The problem's quants, each raised by `bias`, into their bytes of eight words. */
FN void pack_quants(real values[SUB_COLS], problem p, grid g, float bias, OUT word quants[8])
{
    real inverse = ratio(splat_real(1.0f), g.scale);

    UNROLL
    FOR_EACH_VALUE(p)
    {
        word quant = whole(quant_of(values[i], g.offset, inverse, p) + bias) << (8u * (i % 4u));
        quants[i / 4u] = i % 4u == 0u ? quant : quants[i / 4u] | quant;
    }
}

FN void load_tamed(block_source from, uint sub, OUT real values[SUB_COLS])
{
    load_sub(from, sub, values);
    UNROLL
    for (uint i = 0u; i < SUB_COLS; i++)
        values[i] = tamed(values[i]);
}

FN void put_split_nibbles(block_target to, uint sub, uint at, word quants[8])
{
    UNROLL
    for (uint i = 0u; i < 4u; i++)
        put(to, sub, at + 4u * i,
            (quants[i] & 0x0F0F0F0Fu) | ((quants[i + 4u] & 0x0F0F0F0Fu) << 4u), 4u);
}

/* Q4_0, Q5_0, Q5_1, Q8_0 and INT4, which is Q4_0 in another order. */
FN void encode_plain(block_source from, block_target to, uint format, uint sub)
{
    float half_range = format == ENCODE_Q8_0 ? 127.0f : format == ENCODE_Q5_0 ? 16.0f : 8.0f;
    problem p = format == ENCODE_Q5_1
                    ? make_problem(0u, SUB_COLS, 0.0f, 31.0f)
                    : make_problem(0u, SUB_COLS, -half_range,
                                   half_range - (format == ENCODE_Q8_0 ? 0.0f : 1.0f));
    real values[SUB_COLS];
    word quants[8];

    load_tamed(from, sub, values);
    grid g = best_grid(values, p, format == ENCODE_Q5_1 ? OFFSET_FREE : OFFSET_NONE, true);
    pack_quants(values, p, g, format == ENCODE_Q8_0 ? 0.0f : -p.low, quants);

    if (format == ENCODE_INT4) {
        put_int4(to, sub, stored_half(g.scale), quants);
        return;
    }
    uint at = sub * (format == ENCODE_Q8_0   ? 34u
                     : format == ENCODE_Q5_1 ? 24u
                     : format == ENCODE_Q5_0 ? 22u
                                             : 18u);
    uint header = format == ENCODE_Q5_1 ? 4u : 2u;
    put(to, sub, at, stored_half(g.scale) | (stored_half(g.offset) << 16u), header);
    at += header;
    if (format == ENCODE_Q8_0) {
        UNROLL
        for (uint i = 0u; i < 8u; i++)
            put(to, sub, at + 4u * i, quants[i], 4u);
        return;
    }
    if (format != ENCODE_Q4_0) {
        word fifths = splat_word(0u);
        UNROLL
        for (uint i = 0u; i < 8u; i++) /* the product gathers a bit of each byte at the top */
            fifths |= ((((quants[i] >> 4u) & 0x01010101u) * 0x10204080u) >> 28u) << (4u * i);
        put(to, sub, at, fifths, 4u);
        at += 4u;
    }
    put_split_nibbles(to, sub, at, quants);
}

/* x / 2^(exponent - 127), on the bits. What would be under 2^-20 is 0. */
FN real lowered(real x, word exponent)
{
    word magnitude = finite_magnitude(x);
    word field = magnitude >> 23u;
    word bits =
        pick_less(field + 20u, exponent, splat_word(0u), magnitude + ((127u - exponent) << 23u));
    return as_real(pick_below(field, 1u, splat_word(0u), bits) | (as_word(x) & 0x80000000u));
}

/* Tries the exponent that puts the largest value in [4, 8), and its two neighbours. */
FN void encode_mxfp4(block_source from, block_target to, uint sub)
{
    real values[SUB_COLS];
    word quants[8];
    word largest = splat_word(0u);

    load_sub(from, sub, values);
    UNROLL
    for (uint i = 0u; i < SUB_COLS; i++)
        largest = larger(largest, finite_magnitude(values[i]));
    word lowest = larger(largest >> 23u, splat_word(3u)) - 3u;
    word best = lowest;
    real least = splat_real(3e38f);
    ROLLED
    for (uint step = 0u; step < 3u; step++) {
        EXACT real error = splat_real(0.0f);
        UNROLL
        for (uint i = 0u; i < SUB_COLS; i++) {
            real position = lowered(values[i], lowest + step);
            EXACT real miss =
                code_value(value_code(position, VALUE_E2M1) & 15u, VALUE_E2M1) - position;
            error += miss * miss;
        }
        error *= to_real(1u << (2u * step));
        best = pick_less(as_word(error), as_word(least), lowest + step, best);
        least = real_min(error, least);
    }
    UNROLL
    for (uint i = 0u; i < SUB_COLS; i++) {
        word code = (value_code(lowered(values[i], best), VALUE_E2M1) & 15u) << (8u * (i % 4u));
        quants[i / 4u] = i % 4u == 0u ? code : quants[i / 4u] | code;
    }
    put(to, sub, 17u * sub, best, 1u);
    put_split_nibbles(to, sub, 17u * sub + 1u, quants);
}

/* A sub-block's grid in whole multiples of the block's: the best of the nine around its ideal. */
FN grid best_multiples(real values[SUB_COLS], problem p, grid ideal, grid unit, float low,
                       float high)
{
    real scale = ratio(ideal.scale, unit.scale);
    real offset = ratio(ideal.offset, unit.offset);
    grid best = make_grid(splat_real(0.0f), splat_real(0.0f));

    uint steps = low < 0.0f ? 3u : 9u; /* signed scales have no offset */
    ROLLED
    for (uint step = 0u; step < steps; step++) {
        grid multiples = make_grid(nearest(scale + (to_real(step % 3u) - 1.0f), low, high),
                                   nearest(offset + (to_real(step / 3u) - 1.0f), 0.0f, high));
        multiples.error =
            measured(values, p, multiples.scale * unit.scale, multiples.offset * unit.offset).error;
        best = better_grid(multiples, best);
    }
    return best;
}

FN grid times_unit(grid multiples, grid unit)
{
    EXACT real scale = multiples.scale * unit.scale;
    EXACT real offset = multiples.offset * unit.offset;
    return make_grid(scale, offset);
}

/* An F16 unit of which `count` reach `extreme`. Under F16's normal range it rounds away from zero,
 * since there the nearest could fall far short. */
FN word covering_unit(real extreme, float count)
{
    real unit = ratio(extreme, splat_real(count));
    word bits = stored_half(unit);
    word is_short = pick_less(magnitude_bits(half_value(bits, 0u)), magnitude_bits(unit),
                              splat_word(1u), splat_word(0u));
    return pick_below(bits & 0x7FFFu, 0x400u,
                      (bits + is_short) | pick_below(is_short, 1u, splat_word(0u),
                                                     (as_word(unit) >> 16u) & 0x8000u),
                      bits);
}

/* Q4_K and Q5_K. */
FN void encode_k(block_source from, block_target to, bool has_fifth)
{
    problem p = make_problem(0u, SUB_COLS, 0.0f, has_fifth ? 31.0f : 15.0f);
    real values[SUB_COLS];
    grid ideals[SUBS];
    grid extreme = make_grid(splat_real(0.0f), splat_real(0.0f));
    word header[3];
    word fifths[8];
    word pairs[8];

    ROLLED
    for (uint sub = 0u; sub < SUBS; sub++) {
        load_tamed(from, sub, values);
        ideals[sub] = best_grid(values, p, OFFSET_NOT_POSITIVE, false);
        extreme = make_grid(real_max(extreme.scale, ideals[sub].scale),
                            real_min(extreme.offset, ideals[sub].offset));
    }
    word units =
        covering_unit(extreme.scale, 63.0f) | (covering_unit(extreme.offset, -63.0f) << 16u);
    grid unit = make_grid(half_value(units, 0u), -half_value(units, 1u));
    header[0] = header[1] = header[2] = splat_word(0u);

    ROLLED
    for (uint sub = 0u; sub < SUBS; sub++) {
        word quants[8];
        load_tamed(from, sub, values);
        grid multiples = best_multiples(values, p, ideals[sub], unit, 0.0f, 63.0f);
        word scale = whole(multiples.scale);
        word minimum = whole(multiples.offset);
        uint shift = 8u * (sub % 4u);
        header[0] |= (sub < 4u ? scale : (scale >> 4u) << 6u) << shift;
        header[1] |= (sub < 4u ? minimum : (minimum >> 4u) << 6u) << shift;
        header[2] |= (sub < 4u ? splat_word(0u) : (scale & 15u) | ((minimum & 15u) << 4u)) << shift;
        pack_quants(values, p, times_unit(multiples, unit), 0.0f, quants);
        UNROLL
        for (uint i = 0u; i < 8u; i++) {
            fifths[i] = (sub == 0u ? splat_word(0u) : fifths[i]) |
                        (((quants[i] >> 4u) & 0x01010101u) << sub);
            if (sub % 2u == 0u)
                pairs[i] = quants[i] & 0x0F0F0F0Fu;
            else
                put(to, 0u, (has_fifth ? 48u : 16u) + 16u * (sub - 1u) + 4u * i,
                    pairs[i] | ((quants[i] & 0x0F0F0F0Fu) << 4u), 4u);
        }
    }
    put(to, 0u, 0u, units, 4u);
    UNROLL
    for (uint i = 0u; i < 8u; i++) {
        if (i < 3u)
            put(to, 0u, 4u + 4u * i, header[i % 3u], 4u);
        if (has_fifth)
            put(to, 0u, 16u + 4u * i, fifths[i], 4u);
    }
}

FN void encode_q6_k(block_source from, block_target to)
{
    real values[SUB_COLS];
    grid ideals[2u * SUBS];
    real extreme = splat_real(0.0f);
    word low[16];
    word high[8];

    ROLLED
    for (uint piece = 0u; piece < 2u * SUBS; piece++) {
        if (piece % 2u == 0u)
            load_tamed(from, piece / 2u, values);
        ideals[piece] = best_grid(values, make_problem(piece % 2u * 16u, 16u, -32.0f, 31.0f),
                                  OFFSET_NONE, false);
        extreme = as_real(pick_less(magnitude_bits(extreme), magnitude_bits(ideals[piece].scale),
                                    as_word(ideals[piece].scale), as_word(extreme)));
    }
    word factor = covering_unit(extreme, -128.0f);
    grid unit = make_grid(half_value(factor, 0u), splat_real(0.0f));
    put(to, 0u, 208u, factor, 2u);

    ROLLED
    for (uint sub = 0u; sub < SUBS; sub++) {
        word quants[8];
        load_tamed(from, sub, values);
        ROLLED
        for (uint piece = 2u * sub; piece < 2u * sub + 2u; piece++) {
            problem p = make_problem(piece % 2u * 16u, 16u, -32.0f, 31.0f);
            grid multiples = best_multiples(values, p, ideals[piece], unit, -128.0f, 127.0f);
            put(to, 0u, 192u + piece, whole(multiples.scale), 1u);
            pack_quants(values, p, times_unit(multiples, unit), 32.0f, quants);
        }
        UNROLL
        for (uint i = 0u; i < 8u; i++) {
            high[i] = (sub % 4u == 0u ? splat_word(0u) : high[i]) |
                      (((quants[i] >> 4u) & 0x03030303u) << (2u * (sub % 4u)));
            if (sub % 4u < 2u)
                low[sub % 2u * 8u + i] = quants[i] & 0x0F0F0F0Fu;
            else
                put(to, 0u, sub / 4u * 64u + sub % 2u * 32u + 4u * i,
                    low[sub % 2u * 8u + i] | ((quants[i] & 0x0F0F0F0Fu) << 4u), 4u);
            if (sub % 4u == 3u)
                put(to, 0u, 128u + sub / 4u * 32u + 4u * i, high[i], 4u);
        }
    }
}

FN void encode_block(block_source from, block_target to, uint format)
{
    if (format == ENCODE_Q4_K || format == ENCODE_Q5_K) {
        encode_k(from, to, format == ENCODE_Q5_K);
    } else if (format == ENCODE_Q6_K) {
        encode_q6_k(from, to);
    } else {
        ROLLED
        for (uint sub = 0u; sub < SUBS; sub++) {
            if (format == ENCODE_MXFP4)
                encode_mxfp4(from, to, sub);
            else
                encode_plain(from, to, format, sub);
        }
    }
}
