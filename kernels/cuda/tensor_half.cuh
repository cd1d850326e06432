/* Kernel: weights times F16 activations on tensor cores, 16 columns a step. Lane part t takes
 * columns 4t to 4t + 3 of a step, on both sides. */
#define SUB_LANES 2u /* a thread block has few threads to stage with */
#define SUM_GAIN 1.0f
#include "cuda/staged_half.cuh"
#include "cuda/fragments.cuh"

#ifdef DENSE_BYTES
#define SCALE_STEPS 2u
#define block_scale(b, index) 1.0f
#else
#define SCALE_STEPS (SCALE_COLS / 16u)
#endif

#if defined(DENSE_BYTES) && DENSE_TYPE == ELEMENT_BF16
/* These weights are beyond F16's range but exact in TF32, as the activations are. */
FN void multiply_step(real c[4], const operands &in, uint tile, uint step, uint2 codes)
{
    UNROLL
    for (uint pair = 0u; pair < 2u; pair++) {
        word a[4], b[2];
        UNROLL
        for (uint i = 0u; i < 4u; i++)
            a[i] = as_word(block_value(in.row(tile, i % 2u), step / 2u,
                                       16u * (step % 2u) + 4u * LANE_PART + 2u * pair + i / 2u));
        UNROLL
        for (uint i = 0u; i < 2u; i++)
            b[i] = as_word(half_value(pair == 0u ? codes.x : codes.y, i));
        mma_tf32(c, a, b);
    }
}
#else
FN word weight_pair(block row, uint step, uint pair)
{
#ifdef DENSE_BYTES
    return word_at(row, 8u * step + 2u * LANE_PART + pair);
#elif defined(HAS_HALVES)
    return block_halves(row, step / 2u, 4u * (step % 2u) + LANE_PART, pair);
#else
    /* 0x64 above a byte makes the F16 number 1024 + byte. */
    word quants = block_quants(row, step / 2u, 4u * (step % 2u) + LANE_PART, 0u);
    word raised = byte_permute(quants, 0x64u, pair == 0u ? 0x4140u : 0x4342u);
    return subtract_halves(raised, (0x6400u + QUANT_BIAS) * 0x10001u);
#endif
}

FN void multiply_step(real c[4], const operands &in, uint tile, uint step, uint2 codes)
{
    word a[4], b[2] = {codes.x, codes.y};
    UNROLL
    for (uint i = 0u; i < 4u; i++)
        a[i] = weight_pair(in.row(tile, i % 2u), step, i / 2u);
    mma_half(c, a, b);
}
#endif

FN void multiply_tiles(const operands &in, warp_sums sums)
{
    UNROLL
    for (uint first = 0u; first < BLOCK_COLS / 16u; first += SCALE_STEPS) {
        UNROLL
        for (uint tile = 0u; tile < TILES; tile++) {
            UNROLL
            for (uint group = 0u; group < GROUPS; group++) {
                const uint2 *codes = (const uint2 *)in.token(group, in.lane.b_token) + LANE_PART;
                real c[4] = {};
                UNROLL
                for (uint step = first; step < first + SCALE_STEPS; step++)
                    multiply_step(c, in, tile, step, codes[4u * step]);
                UNROLL
                for (uint i = 0u; i < 4u; i += COLUMN_STEP) {
                    real scaled = c[i] * block_scale(in.row(tile, i / 2u), first / SCALE_STEPS);
                    sums[tile][group][i] =
                        multiply_add(scaled, in.scale(group, first / 2u, i), sums[tile][group][i]);
                }
            }
        }
    }
}

#include "cuda/tensor_product.cuh"
