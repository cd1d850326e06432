/* Kernel: product_q8 on int8 cooperative matrices. Every float operation is the same and in the
 * same order, so the planner may choose either for any batch.
 *
 * A subgroup has a row to each lane. A sub-block's quants reach the matrices through shared memory,
 * since setting a matrix's elements takes six instructions a word; its scales go by shuffle. */
#define SUMS_SWIZZLE 6u
#include "portable/held_blocks.h"
#include "vulkan/matrices.glsl"

#define GROUPS (TOKENS / 8u)
#define MOST_GROUPS 2u
#define LANE_SUMS 8u /* for a group of tokens: four from each of two tiles */
#define MOST_SUMS (MOST_GROUPS * LANE_SUMS)

/* Shared memory has no room for a round of 16 tokens, so then a subgroup holds its own. */
#define READS_SCRATCH (GROUPS > 1u)

/* A subgroup's shared memory. A row's quants have a quad of padding: where a scale covers 16
 * columns, that is zeros and lies between the halves, so that each half can be read as 32 columns.
 * Then come each token's codes for two sub-blocks, and padding, if READS_SCRATCH. */
#define OWN_QUADS                                                                                  \
    (MATRIX_LANES * MATRIX_ROW_QUADS + (READS_SCRATCH ? TOKENS * MATRIX_TOKEN_QUADS : 0u))
#define ROW_AT(row)                                                                                \
    (PARAM(P_PARTIALS_AT) - (gl_SubgroupID + 1u) * OWN_QUADS + (row)*MATRIX_ROW_QUADS)
#define TOKEN_AT(token) (ROW_AT(MATRIX_LANES) + (token)*MATRIX_TOKEN_QUADS)

/* For each group: a quad of codes from each pair of sub-blocks, and the scales and sums of two
 * tokens. */
quad fetched_codes[MOST_GROUPS][SUBS / 2u];
quad fetched_factors[MOST_GROUPS][2][4];
real fetched_squares;

quad token_quad(work w, uint block_index, uint token, uint index)
{
    uint present = w.first_token + min(token, w.tokens - 1u);
    return LOAD_PACKED(SLOT_STAGED,
                       ((block_index * PARAM(P_TOKENS) + present) * STAGED_QUADS + index) * 16u);
}

/* NVIDIA's driver would load a matrix from the scratch area a byte at a time. */
void fetch_activations(context cx, work w, uint block_index)
{
    if (!READS_SCRATCH)
        return;
    UNROLL
    for (uint i = 0u; i < 4u * GROUPS; i++)
        fetched_codes[i / 4u][i % 4u] =
            token_quad(w, block_index, i / 4u * 8u + OWN_LANE / 4u, i % 4u * 4u + OWN_LANE % 4u);
    UNROLL
    for (uint i = 0u; i < 8u * GROUPS; i++)
        fetched_factors[i / 8u][i / 4u % 2u][i % 4u] = token_quad(
            w, block_index, i / 8u * 8u + TOTAL_TOKEN(i / 4u), STAGED_SCALES / 4u + i % 4u);
    if (PARAM(P_GAIN_TYPE) != ELEMENT_NONE)
        fetched_squares =
            stored_squares(cx, block_index, w.first_token + min(w.lane, w.tokens - 1u));
}

/* A scale or a sum, for element `i` of a group's totals. */
real token_value(context cx, work w, uint group, uint i, uint index)
{
    if (READS_SCRATCH)
        return as_real(
            quad_word(fetched_factors[group][i % 2u][(index - STAGED_SCALES) / 4u], index % 4u));
    return staged_value(cx, w.staged_at + TOTAL_TOKEN(i) * STAGED_QUADS, index);
}

void subgroup_barrier()
{
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                   gl_SemanticsAcquireRelease);
}

void share_sub(block b, uint sub)
{
    subgroup_barrier();
    UNROLL
    for (uint i = 0u; i < 8u; i += 4u)
        SHARED128(ROW_AT(OWN_LANE) + i / 4u * SUB_SCALES) =
            make_quad(signed_quants(b, sub, i), signed_quants(b, sub, i + 1u),
                      signed_quants(b, sub, i + 2u), signed_quants(b, sub, i + 3u));
    UNROLL
    for (uint group = 0u; group < GROUPS; group++) {
        if (READS_SCRATCH && sub % 2u == 0u)
            SHARED128(TOKEN_AT(8u * group + OWN_LANE / 4u) + OWN_LANE % 4u) =
                fetched_codes[group][sub / 2u];
    }
    subgroup_barrier();
}

code_matrix load_codes(work w, uint group, uint sub)
{
    code_matrix codes;

    if (READS_SCRATCH)
        coopMatLoadNV(codes, shared_memory, TOKEN_AT(8u * group) + sub % 2u * 2u,
                      MATRIX_TOKEN_QUADS, true);
    else
        coopMatLoadNV(codes, shared_memory, w.staged_at + 2u * sub, STAGED_QUADS, true);
    return codes;
}

/* A factor of each row that this lane has sums of, from the lane that holds that row. */
vec4 row_factors(real own)
{
    return vec4(subgroupShuffle(own, TOTAL_ROW(0u)), subgroupShuffle(own, TOTAL_ROW(2u)),
                subgroupShuffle(own, TOTAL_ROW(4u)), subgroupShuffle(own, TOTAL_ROW(6u)));
}

real scaled_total(int raised, real scale)
{
#ifdef HAS_WIDE_SCALES
    EXACT real scaled = (as_real(to_word(raised)) - as_real(FLOAT_ORIGIN)) * scale;
#else
    EXACT real scaled =
        multiply_add(as_real(to_word(raised)), scale, scale * -as_real(FLOAT_ORIGIN));
#endif
    return scaled;
}

void multiply_piece(context cx, work w, uint piece, inout real sums[MOST_SUMS])
{
    block b = held_block(cx, 0u);
    uint sub = piece / SUB_SCALES;
    vec4 scales = row_factors(block_scale(b, piece));
#if HAS_OFFSET
    vec4 offsets = row_factors(block_offset(b, sub));
#endif
    code_matrix codes[GROUPS];

    if (piece % SUB_SCALES == 0u)
        share_sub(b, sub);
    UNROLL
    for (uint group = 0u; group < GROUPS; group++)
        codes[group] = load_codes(w, group, sub);
    UNROLL
    for (uint tile = 0u; tile < 2u; tile++) {
        weight_matrix weights;
        coopMatLoadNV(weights, shared_memory, ROW_AT(tile * GPU_TILE_ROWS) + piece % SUB_SCALES,
                      MATRIX_ROW_QUADS, false);
        UNROLL
        for (uint group = 0u; group < GROUPS; group++) {
            total_matrix totals =
                coopMatMulAddNV(weights, codes[group], total_matrix(to_int(FLOAT_ORIGIN)));
            UNROLL
            for (uint i = 0u; i < 4u; i++) {

                uint at = group * LANE_SUMS + 4u * tile + i;
                sums[at] =
                    multiply_add(scaled_total(totals[i], scales[2u * tile + i / 2u]),
                                 token_value(cx, w, group, i, STAGED_SCALES + sub), sums[at]);
#if HAS_OFFSET
                sums[at] = multiply_add(offsets[2u * tile + i / 2u],
                                        token_value(cx, w, group, i, STAGED_SUMS + sub), sums[at]);
#endif
            }
        }
    }
}

/* The driver unrolls no loop with a shuffle or a barrier in it. A test that always passes keeps it
 * from working on the whole block at once, where a second work-group needs registers. */
#define MULTIPLY_TWO(first)                                                                        \
    if ((first) == 0u || UNIT_GROUPS == 1u || PARAM(P_SLICES) != THREADS + (first)) {              \
        multiply_piece(cx, w, first, sums);                                                        \
        multiply_piece(cx, w, (first) + 1u, sums);                                                 \
    }
#define MULTIPLY_EIGHT(first)                                                                      \
    MULTIPLY_TWO(first)                                                                            \
    MULTIPLY_TWO((first) + 2u) MULTIPLY_TWO((first) + 4u) MULTIPLY_TWO((first) + 6u)

void multiply_block(context cx, work w, uint block_index)
{
    real sums[MOST_SUMS];

    if (SUB_SCALES == 2u)
        SHARED128(ROW_AT(OWN_LANE) + 1u) = make_quad(0u, 0u, 0u, 0u);
    UNROLL
    for (uint i = 0u; i < GROUPS * LANE_SUMS; i++)
        sums[i] = 0.0f;
    MULTIPLY_EIGHT(0u)
    if (SUB_SCALES == 2u) {
        MULTIPLY_EIGHT(8u)
    }
    UNROLL
    for (uint i = 0u; i < GROUPS * LANE_SUMS; i++) {
        uint token = i / LANE_SUMS * 8u + TOTAL_TOKEN(i);
        work holder = w;
        holder.lane += TOTAL_ROW(i % LANE_SUMS) - OWN_LANE;
        if (GROUPS > 1u || token < w.tokens)
            store_sum(cx, holder, token, 0u, sums[i] * (1.0f / SIGNED_GAIN));
    }
}

#include "portable/product.h"
