/* What a warp multiplies in one round: TILES weight tiles by GROUPS groups of 8 tokens, all in
 * shared memory. */
#include "cuda/pipeline.cuh"

#define GROUPS DIVIDE_UP(TOKENS, 8u)
#define LANE_ROW (LANE / 4u)
#define LANE_PART (LANE % 4u)
/* Up to four tokens take the even columns only, which halves the work after each product. */
#define COLUMN_STEP (TOKENS == 4u ? 2u : 1u)

struct block {
    const quad *tile;
    uint row;
};
#include "formats/parts/decoder.h"
#include "portable/tiles.h"

/* The caller's own weights keep their order in shared memory, but for swaps that spread a warp's
 * reads over the banks. */
FN uint row_major_quad(uint row, uint index)
{
    return row * (BLOCK_WORDS / 4u) + (index ^ row % 4u * 2u);
}

FN uint column_major_quad(uint col)
{
    return 2u * (col ^ col / 4u % 4u);
}

FN word word_at(block b, uint index)
{
    if (LAYOUT == LAYOUT_PACKED)
        return ((const word *)b.tile)[tile_word(b.row, index)];
    if (LAYOUT == LAYOUT_ROWS)
        return ((const word *)(b.tile + row_major_quad(b.row, index / 4u)))[index % 4u];
    return ((const unsigned short *)(b.tile + column_major_quad(2u * index)))[b.row] |
           ((const unsigned short *)(b.tile + column_major_quad(2u * index + 1u)))[b.row] << 16u;
}

struct operands {
    const quad *weights;
    uint tile_step;
    const quad *staged;
    uint last_token;

    /* This lane's upper (0) or lower (1) row of a tile. */
    __device__ block row(uint tile, uint lower) const
    {
        return block{weights + tile * tile_step, LANE_ROW + 8u * lower};
    }

    /* Wide launches pad their tokens; a single group may be short and repeats its last. */
    __device__ const quad *token(uint group, uint column) const
    {
        return staged + (GROUPS == 1u ? min(column / COLUMN_STEP, last_token) : 8u * group + column) * STAGED_QUADS;
    }

    /* The activation scale that goes with element `i` of a C fragment. */
    __device__ real scale(uint group, uint sub, uint i) const
    {
        const quad *at = token(group, 2u * LANE_PART + i % 2u) + STAGED_SCALES / 4u;
        if (GROUPS <= 2u)
            return as_real(quad_word(at[sub / 4u], sub % 4u));
        float2 pair = ((const float2 *)at)[sub / 2u]; /* wider loads would hold too many registers */
        return sub % 2u == 0u ? pair.x : pair.y;
    }
};

typedef real warp_sums[TILES][GROUPS][4];

FN void split_tf32(real value, word &high, word &low)
{
    high = as_word(value) & 0xFFFFE000u;
    low = as_word(value - as_real(high));
}

/* The offsets' share is a small product of its own, 8 sub-blocks deep: offsets by activation sums.
 * Three TF32 products of high and low parts give it 21 bits. */
FN void add_offsets(const operands &in, warp_sums sums)
{
#if HAS_OFFSET
    UNROLL
    for (uint tile = 0u; tile < TILES; tile++) {
        word a_high[4], a_low[4];
        UNROLL
        for (uint i = 0u; i < 4u; i++)
            split_tf32(block_offset(in.row(tile, i % 2u), LANE_PART + 4u * (i / 2u)), a_high[i],
                       a_low[i]);
        UNROLL
        for (uint group = 0u; group < GROUPS; group++) {
            const real *at = (const real *)in.token(group, LANE_ROW) + STAGED_SUMS + LANE_PART;
            word b_high[2], b_low[2];
            split_tf32(at[0], b_high[0], b_low[0]);
            split_tf32(at[4], b_high[1], b_low[1]);
            mma_tf32(sums[tile][group], a_low, b_high);
            mma_tf32(sums[tile][group], a_high, b_low);
            mma_tf32(sums[tile][group], a_high, b_high);
        }
    }
#endif
}
