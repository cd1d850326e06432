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
    const unsigned short *step = (const unsigned short *)(b.tile + index / 8u * 32u) + b.row;
    return step[8u * column_major_quad(index % 8u * 2u)] |
           step[8u * column_major_quad(index % 8u * 2u + 1u)] << 16u;
}

/* Where a lane finds its tokens in a staged block, in bytes. */
struct lane_tokens {
    uint matrix_row; /* for load_matrices() */
    uint b_token;
    uint c_tokens[2];
};

/* A single group of tokens may be short, and repeats its last; wider launches pad theirs. The
 * shuffle stops the compiler from working this out again in every round. */
FN uint column_offset(uint column, uint tokens, uint quads)
{
    uint token = GROUPS == 1u ? min(column / COLUMN_STEP, tokens - 1u) : column;
    return __shfl_sync(0xFFFFFFFFu, 16u * (token * STAGED_QUADS + quads), LANE);
}

FN lane_tokens find_lane_tokens(uint tokens)
{
    return {column_offset(LANE % 8u, tokens, LANE / 8u),
            column_offset(LANE_ROW, tokens, 0u),
            {column_offset(2u * LANE_PART, tokens, 0u),
             column_offset(2u * LANE_PART + 1u, tokens, 0u)}};
}

struct operands {
    const quad *weights;
    uint tile_step;
    const quad *staged;
    lane_tokens lane;

    /* This lane's upper (0) or lower (1) row of a tile. */
    __device__ block row(uint tile, uint lower) const
    {
        return block{weights + tile * tile_step, LANE_ROW + 8u * lower};
    }

    __device__ const quad *token(uint group, uint offset) const
    {
        return (const quad *)((const char *)staged + offset) + 8u * group * STAGED_QUADS;
    }

    /* The activation scales that go with element `i` of a C fragment. */
    __device__ const quad *scales(uint group, uint i) const
    {
        return (GROUPS == 1u ? token(group, lane.c_tokens[i % 2u])
                             : token(group, lane.c_tokens[0]) + i % 2u * STAGED_QUADS) +
               STAGED_SCALES / 4u;
    }

    __device__ real scale(uint group, uint sub, uint i) const
    {
        return ((const real *)scales(group, i))[sub];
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
            const real *at =
                (const real *)in.token(group, in.lane.b_token) + STAGED_SUMS + LANE_PART;
            word b_high[2], b_low[2];
            split_tf32(at[0], b_high[0], b_low[0]);
            split_tf32(at[4], b_high[1], b_low[1]);
            real part[4] = {}; /* tensor cores truncate, which must not touch a long sum */
            mma_tf32(part, a_low, b_high);
            mma_tf32(part, a_high, b_low);
            mma_tf32(part, a_high, b_high);
            UNROLL
            for (uint i = 0u; i < 4u; i += COLUMN_STEP)
                sums[tile][group][i] += part[i];
        }
    }
#endif
}
