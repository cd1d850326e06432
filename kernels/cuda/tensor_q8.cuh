/* Kernel: integer weights times int8 activations on tensor cores, one instruction for each scale.
 */
#define SUB_LANES 2u /* a thread block has few threads to stage with */
#include "portable/staged_q8.h"
#include "cuda/fragments.cuh"

#ifndef QUICK_SCALE_GAIN
#define QUICK_SCALE_GAIN 1.0f
#define quick_scale block_scale
#endif
#define SUM_GAIN (SIGNED_GAIN * QUICK_SCALE_GAIN)

/* FLOAT_ORIGIN takes a scale of at most 22 significant bits, which only an F32 one exceeds. */
FN real narrowed(real scale)
{
#ifdef SCALE_TYPE
    if (SCALE_TYPE == SCALE_F32)
        return as_real(as_word(scale) & ~3u);
#endif
    return scale;
}

FN word lane_quants(block row, uint sub, uint half_index)
{
#ifdef QUICK_SHIFT
    return block_quants(row, sub, 4u * half_index + LANE_PART, QUICK_SHIFT(sub));
#else
    return signed_quants(row, sub, 4u * half_index + LANE_PART);
#endif
}

FN quad multiply_piece(const word a[4], quad codes, uint first)
{
    uint2 b = {quad_word(codes, first), quad_word(codes, first + 1u)};

    if (SCALE_COLS == 16u)
        return mma_int8_k16(a, b.x, FLOAT_ORIGIN);
    return multiply_bytes(make_quad(a[0], a[1], a[2], a[3]), QUANT_BIAS != 0u, b, FLOAT_ORIGIN);
}

FN void multiply_tiles(const operands &in, warp_sums sums)
{
    quad codes[GROUPS];   /* of two sub-blocks */
    quad token_scales[2]; /* of four, where one group of tokens leaves registers for that */

    UNROLL
    for (uint piece = 0u; piece < SUBS * SUB_SCALES; piece++) {
        uint sub = piece / SUB_SCALES;
        uint first_quad = piece * SCALE_WORDS / 4u;
        if (first_quad % 4u == 0u) {
            UNROLL
            for (uint group = 0u; group < GROUPS; group++)
                codes[group] =
                    load_matrices(shared_address(in.token(group, in.lane.matrix_row) + first_quad));
        }
        if (GROUPS == 1u && piece % (4u * SUB_SCALES) == 0u) {
            UNROLL
            for (uint i = 0u; i < 2u; i += COLUMN_STEP)
                token_scales[i] = in.scales(0u, i)[sub / 4u];
        }
        UNROLL
        for (uint tile = 0u; tile < TILES; tile++) {
            word a[4];
            real scales[2];
            UNROLL
            for (uint i = 0u; i < SCALE_WORDS / 2u; i++)
                a[i] = lane_quants(in.row(tile, i % 2u), sub, (first_quad + i / 2u) % 2u);
            UNROLL
            for (uint lower = 0u; lower < 2u; lower++)
                scales[lower] = narrowed(quick_scale(in.row(tile, lower), piece));
            UNROLL
            for (uint group = 0u; group < GROUPS; group++) {
                quad c = multiply_piece(a, codes[group], first_quad % 4u);
                UNROLL
                for (uint i = 0u; i < 4u; i += COLUMN_STEP) {
                    real scale = scales[i / 2u];
                    real scaled = multiply_add(as_real(quad_word(c, i)), scale,
                                               scale * -as_real(FLOAT_ORIGIN));
                    real token_scale = GROUPS == 1u
                                           ? as_real(quad_word(token_scales[i % 2u], sub % 4u))
                                           : in.scale(group, sub, i);
                    sums[tile][group][i] = multiply_add(scaled, token_scale, sums[tile][group][i]);
                }
            }
        }
    }
}

#include "cuda/tensor_product.cuh"
