/* Kernel: product_q8 on int8 cooperative matrices. Every float operation is the same and in the
 * same order, so the planner may choose either for any batch.
 *
 * A subgroup has a row to each thread. A matrix's layout is the driver's secret, so each sub-block
 * passes through shared memory: the rows' quants, and four vectors of factors. */
#define NEVER_FUSED
#include "portable/held_blocks.h"

/* clang-format off */
#define weight_matrix icoopmatNV<8, gl_ScopeSubgroup, 16, 32>
#define code_matrix icoopmatNV<8, gl_ScopeSubgroup, 32, 8>
#define total_matrix icoopmatNV<32, gl_ScopeSubgroup, 16, 8>
#define real_matrix fcoopmatNV<32, gl_ScopeSubgroup, 16, 8>
/* clang-format on */

#define GROUPS (TOKENS / 8u)
#define TILE_COUNT (MATRIX_LANES / GPU_TILE_ROWS)
#define OWN_LANE gl_SubgroupInvocationID

/* A row's quants, with a quad of padding. Where a scale covers 16 columns, that quad is zeros and
 * lies between the halves, so that each half can be read as 32 columns. */
#define ROW_QUADS 3u
#define ROW_SCALES 96u
#define ROW_OFFSETS 104u
#define TOKEN_SCALES 112u
#define TOKEN_SUMS 116u

void subgroup_barrier()
{
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                   gl_SemanticsAcquireRelease);
}

void share_factor(uint at, uint lanes, real factor)
{
    SHARED32(4u * at + OWN_LANE % lanes) = as_word(factor);
}

/* A vector in every column, or in every row. */
real_matrix repeated(uint at, bool is_column)
{
    real_matrix factors;
    if (is_column)
        coopMatLoadNV(factors, shared_memory, at, 0u, true);
    else
        coopMatLoadNV(factors, shared_memory, at, 0u, false);
    return factors;
}

void share_sub(context cx, work w, uint area, uint sub)
{
    block b = held_block(cx, 0u);
    uint token_at = w.staged_at + min(OWN_LANE % TOKENS, w.tokens - 1u) * STAGED_QUADS;

    UNROLL
    for (uint i = 0u; i < 8u; i += 4u)
        SHARED128(area + OWN_LANE * ROW_QUADS + i / 4u * SUB_SCALES) =
            make_quad(signed_quants(b, sub, i), signed_quants(b, sub, i + 1u),
                      signed_quants(b, sub, i + 2u), signed_quants(b, sub, i + 3u));
    UNROLL
    for (uint part = 0u; part < SUB_SCALES; part++) /* such a format has no offsets */
        share_factor(area + ROW_SCALES + 8u * part, MATRIX_LANES,
                     block_scale(b, sub * SUB_SCALES + part));
    share_factor(area + TOKEN_SCALES, TOKENS, staged_value(cx, token_at, STAGED_SCALES + sub));
#if HAS_OFFSET
    share_factor(area + ROW_OFFSETS, MATRIX_LANES, block_offset(b, sub));
    share_factor(area + TOKEN_SUMS, TOKENS, staged_value(cx, token_at, STAGED_SUMS + sub));
#endif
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

void multiply_part(work w, uint area, uint sub, uint part, uint tile, uint group,
                   inout real_matrix sums)
{
    weight_matrix weights;
    code_matrix codes;
    coopMatLoadNV(weights, shared_memory, area + tile * GPU_TILE_ROWS * ROW_QUADS + part, ROW_QUADS,
                  false);
    coopMatLoadNV(codes, shared_memory, w.staged_at + 8u * group * STAGED_QUADS + 2u * sub,
                  STAGED_QUADS, true);
    total_matrix totals = coopMatMulAddNV(weights, codes, total_matrix(to_int(FLOAT_ORIGIN)));
    real_matrix row_scales = repeated(area + ROW_SCALES + 8u * part + 4u * tile, true);
    real_matrix token_scales = repeated(area + TOKEN_SCALES + 2u * group, false);
#if HAS_OFFSET
    real_matrix offsets = repeated(area + ROW_OFFSETS + 4u * tile, true);
    real_matrix token_sums = repeated(area + TOKEN_SUMS + 2u * group, false);
#endif

    UNROLL
    for (int i = 0; i < sums.length(); i++) {
        sums[i] = multiply_add(scaled_total(totals[i], row_scales[i]), token_scales[i], sums[i]);
#if HAS_OFFSET
        sums[i] = multiply_add(offsets[i], token_sums[i], sums[i]);
#endif
    }
}

/* The driver unrolls no loop with a barrier in it. A test that always passes keeps it from working
 * on every sub-block at once, which would take all the registers. */
#define MULTIPLY_SUB(sub)                                                                          \
    if ((sub) == 0u || PARAM(P_SLICES) != THREADS + (sub)) {                                       \
        share_sub(cx, w, area, sub);                                                               \
        subgroup_barrier();                                                                        \
        UNROLL                                                                                     \
        for (uint i = 0u; i < SUB_SCALES * GROUPS * TILE_COUNT; i++)                               \
            multiply_part(w, area, sub, i / TILE_COUNT / GROUPS, i % TILE_COUNT,                   \
                          i / TILE_COUNT % GROUPS, sums[i % (GROUPS * TILE_COUNT)]);               \
        subgroup_barrier();                                                                        \
    }

void multiply_block(context cx, work w, uint block_index)
{
    uint area = PARAM(P_PARTIALS_AT) - (gl_SubgroupID + 1u) * MATRIX_QUADS;
    real_matrix sums[GROUPS * TILE_COUNT];

    if (SUB_SCALES == 2u)
        SHARED128(area + OWN_LANE * ROW_QUADS + 1u) = make_quad(0u, 0u, 0u, 0u);
    UNROLL
    for (uint i = 0u; i < GROUPS * TILE_COUNT; i++)
        sums[i] = real_matrix(0.0f);
    MULTIPLY_SUB(0u)
    MULTIPLY_SUB(1u)
    MULTIPLY_SUB(2u)
    MULTIPLY_SUB(3u)
    MULTIPLY_SUB(4u)
    MULTIPLY_SUB(5u)
    MULTIPLY_SUB(6u)
    MULTIPLY_SUB(7u)
    UNROLL
    for (uint i = 0u; i < GROUPS * TILE_COUNT; i++) {
        uint at = w.sums_at + i / TILE_COUNT * 8u * w.lanes + w.lane - OWN_LANE +
                  i % TILE_COUNT * GPU_TILE_ROWS;
        coopMatStoreNV(sums[i] * (1.0f / SIGNED_GAIN), shared_memory, at / 4u, w.lanes / 4u, true);
    }
}

#include "portable/product.h"
