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

FN void multiply_tiles(const operands &in, warp_sums sums)
{
    quad codes[GROUPS]; /* of two sub-blocks */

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
        UNROLL
        for (uint tile = 0u; tile < TILES; tile++) {
            word a[4];
            real scales[2];
            UNROLL
            for (uint i = 0u; i < SCALE_WORDS / 2u; i++)
                a[i] = signed_quants(in.row(tile, i % 2u), sub,
                                     4u * ((first_quad + i / 2u) % 2u) + LANE_PART);
            UNROLL
            for (uint lower = 0u; lower < 2u; lower++)
                scales[lower] = narrowed(quick_scale(in.row(tile, lower), piece));
            UNROLL
            for (uint group = 0u; group < GROUPS; group++) {
                uint2 b = {quad_word(codes[group], first_quad % 4u),
                           quad_word(codes[group], first_quad % 4u + 1u)};
                quad c = SCALE_COLS == 32u
                             ? multiply_matrices(make_quad(a[0], a[1], a[2], a[3]), b, FLOAT_ORIGIN)
                             : mma_int8_k16(a, b.x, FLOAT_ORIGIN);
                UNROLL
                for (uint i = 0u; i < 4u; i += COLUMN_STEP) {
                    real scale = scales[i / 2u];
                    real scaled = multiply_add(as_real(quad_word(c, i)), scale,
                                               scale * -as_real(FLOAT_ORIGIN));
                    sums[tile][group][i] =
                        multiply_add(scaled, in.scale(group, sub, i), sums[tile][group][i]);
                }
            }
        }
    }
}

#include "cuda/tensor_product.cuh"
