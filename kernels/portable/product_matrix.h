/* Kernel: product_q8 on int8 matrices. Every float operation is the same and in the same order, so
 * the planner may choose either for any batch.
 *
 * A subgroup has a row to each lane, and passes their quants and factors through shared memory of
 * its own. */
#define HAS_OWN_SUMS
#define HELD_COPIES 12u /* of rounds.h */
#include "portable/held_blocks.h"

#define GROUPS (TOKENS / 8u)
#define MOST_GROUPS 4u
#define MOST_LANE_TOKENS (2u * MOST_GROUPS)
#define LANE_SUMS 8u /* for a group of tokens: four from each of two tiles */
#define MOST_SUMS (MOST_GROUPS * LANE_SUMS)
#define PIECE_FACTORS (HAS_OFFSET != 0 ? 2u : 1u) /* a scale, and an offset */
#define QUAD_PIECES (4u / PIECE_FACTORS)

/* A subgroup's shared memory is a row's quants for each lane, then a quad of factors for each. A
 * row has a quad of padding. Where a scale covers 16 columns, that is zeros and lies between the
 * halves, so that each half can be read as 32 columns. */
#define ROW_QUADS (MATRIX_LANE_QUADS - 1u)
#define ROW_AT(row)                                                                                \
    (PARAM(P_PARTIALS_AT) - (THREAD_ID / MATRIX_LANES + 1u) * MATRIX_LANES * MATRIX_LANE_QUADS +   \
     (row) * ROW_QUADS)
#define FACTORS_AT(row) (ROW_AT(MATRIX_LANES) + (row))
#define TOKEN_AT(token) (w.staged_at + (token) * STAGED_QUADS)

FN word row_factor(block b, uint index)
{
#if HAS_OFFSET
    if (index % 2u == 1u)
        return as_word(block_offset(b, index / 2u));
#endif
    return as_word(block_scale(b, index / PIECE_FACTORS));
}

FN void share_sub(context cx, uint sub)
{
    block b = held_block(cx, 0u);
    uint factor = sub * SUB_SCALES * PIECE_FACTORS;

    matrix_barrier();
    UNROLL
    for (uint i = 0u; i < 8u; i += 4u)
        SHARED128(ROW_AT(MATRIX_LANE) + i / 4u * SUB_SCALES) =
            make_quad(signed_quants(b, sub, i), signed_quants(b, sub, i + 1u),
                      signed_quants(b, sub, i + 2u), signed_quants(b, sub, i + 3u));
    if (factor % 4u == 0u)
        SHARED128(FACTORS_AT(MATRIX_LANE)) =
            make_quad(row_factor(b, factor), row_factor(b, factor + 1u), row_factor(b, factor + 2u),
                      row_factor(b, factor + 3u));
    matrix_barrier();
}

/* The factors of a lane's four rows, and the scales and sums of its two tokens in each group. */
FN void read_factors(context cx, work w, uint piece, OUT quad rows[4],
                     OUT quad tokens[MOST_LANE_TOKENS])
{
    uint sub = piece / SUB_SCALES;

    UNROLL
    for (uint i = 0u; i < 4u; i++) {
        if (piece % QUAD_PIECES == 0u)
            rows[i] = SHARED128(FACTORS_AT(TOTAL_ROW(2u * i)));
    }
    UNROLL
    for (uint i = 0u; i < 2u * GROUPS; i++) {
        uint at = TOKEN_AT(i / 2u * 8u + TOTAL_TOKEN(i)) + sub / 4u;
        quad scales = SHARED128(at + STAGED_SCALES / 4u);
        quad sums = SHARED128(at + STAGED_SUMS / 4u);
        if (piece % (2u * SUB_SCALES) == 0u)
            tokens[i] = make_quad(quad_word(scales, sub % 4u), quad_word(scales, sub % 4u + 1u),
                                  quad_word(sums, sub % 4u), quad_word(sums, sub % 4u + 1u));
    }
}

FN real add_total(word raised, uint piece, quad row, quad token, real sum)
{
    uint sub = piece / SUB_SCALES;
    real scale = as_real(quad_word(row, piece * PIECE_FACTORS % 4u));
#ifdef HAS_WIDE_SCALES
    EXACT real scaled = (as_real(raised) - as_real(FLOAT_ORIGIN)) * scale;
#else
    EXACT real scaled = multiply_add(as_real(raised), scale, scale * -as_real(FLOAT_ORIGIN));
#endif

    sum = multiply_add(scaled, as_real(quad_word(token, sub % 2u)), sum);
#if HAS_OFFSET
    sum = multiply_add(as_real(quad_word(row, 2u * piece % 4u + 1u)),
                       as_real(quad_word(token, 2u + sub % 2u)), sum);
#endif
    return sum;
}

FN void multiply_piece(context cx, work w, uint piece, OUT quad rows[4],
                       OUT quad tokens[MOST_LANE_TOKENS], OUT real sums[MOST_SUMS])
{
    uint sub = piece / SUB_SCALES;

    if (piece % SUB_SCALES == 0u)
        share_sub(cx, sub);
    weight_matrix upper = load_weight_matrix(cx, ROW_AT(0u) + piece % SUB_SCALES, ROW_QUADS);
    weight_matrix lower =
        load_weight_matrix(cx, ROW_AT(GPU_TILE_ROWS) + piece % SUB_SCALES, ROW_QUADS);
    read_factors(cx, w, piece, rows, tokens);
    UNROLL
    for (uint group = 0u; group < GROUPS; group++) {
        code_matrix codes = load_code_matrix(cx, TOKEN_AT(8u * group) + 2u * sub, STAGED_QUADS);
        quad upper_totals = multiply_matrices(upper, codes, FLOAT_ORIGIN);
        quad lower_totals = multiply_matrices(lower, codes, FLOAT_ORIGIN);
        UNROLL
        for (uint i = 0u; i < LANE_SUMS; i++)
            sums[group * LANE_SUMS + i] =
                add_total(quad_word(i < 4u ? upper_totals : lower_totals, i % 4u), piece,
                          rows[i / 2u], tokens[2u * group + i % 2u], sums[group * LANE_SUMS + i]);
    }
}

#define KEPT_SUM(token, row)                                                                       \
    as_word(sums[(token) / 2u * LANE_SUMS + 2u * (row) + (token) % 2u] * (1.0f / SIGNED_GAIN))

/* A block's sums lie as the lanes hold them: a quad is one token's four rows. */
FN void keep_sums(context cx, work w, real sums[MOST_SUMS])
{
    uint at = w.sums_at + SQUARES_QUADS + w.lane;
    quad totals[MOST_LANE_TOKENS];

    UNROLL
    for (uint i = 0u; i < 2u * GROUPS; i++)
        totals[i] = make_quad(KEPT_SUM(i, 0u), KEPT_SUM(i, 1u), KEPT_SUM(i, 2u), KEPT_SUM(i, 3u));
    if (w.adds_to_totals) {
        UNROLL
        for (uint i = 0u; i < 2u * GROUPS; i++)
            totals[i] = add_quads(SHARED128(at + i * LANES), totals[i]);
    }
    UNROLL
    for (uint i = 0u; i < 2u * GROUPS; i++)
        SHARED128(at + i * LANES) = totals[i];
}

FN quad four_totals(context cx, uint token, uint column)
{
    uint lane = column / MATRIX_LANES * MATRIX_LANES + column % 8u * 4u + token % 8u / 2u;
    uint at = PARAM(P_PARTIALS_AT) + SQUARES_QUADS + (token / 8u * 2u + token % 2u) * LANES + lane;
    uint part = column / 8u % 4u;

    return make_quad(SHARED_WORD(at, part), SHARED_WORD(at + 4u, part), SHARED_WORD(at + 8u, part),
                     SHARED_WORD(at + 12u, part));
}

/* NVIDIA's Vulkan driver unrolls no loop with a barrier in it. A test that always passes keeps it
 * from working on the whole block at once, where a second work-group needs registers. */
#define MULTIPLY_TWO(first)                                                                        \
    if ((first) == 0u || UNIT_GROUPS == 1u || PARAM(P_ROUND_BLOCKS) != ~(first)) {                 \
        multiply_piece(cx, w, first, rows, tokens, sums);                                          \
        multiply_piece(cx, w, (first) + 1u, rows, tokens, sums);                                   \
    }
#define MULTIPLY_EIGHT(first)                                                                      \
    MULTIPLY_TWO(first)                                                                            \
    MULTIPLY_TWO((first) + 2u) MULTIPLY_TWO((first) + 4u) MULTIPLY_TWO((first) + 6u)

FN void multiply_block(context cx, work w, uint block_index)
{
    real sums[MOST_SUMS];
    quad rows[4];
    quad tokens[MOST_LANE_TOKENS];

    if (SUB_SCALES == 2u)
        SHARED128(ROW_AT(MATRIX_LANE) + 1u) = make_quad(0u, 0u, 0u, 0u);
    UNROLL
    for (uint i = 0u; i < GROUPS * LANE_SUMS; i++)
        sums[i] = 0.0f;
    MULTIPLY_EIGHT(0u)
    if (SUB_SCALES == 2u) {
        MULTIPLY_EIGHT(8u)
    }
    keep_sums(cx, w, sums);
}

#include "portable/product.h"
