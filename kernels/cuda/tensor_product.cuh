/* The tensor-core product. A thread block owns some row tiles and tokens, and walks along their
 * blocks in rounds. Its last two warps load; the others lie side by side along the tiles and along
 * the blocks of a round (slices).
 *
 * Slice s sums blocks s, s + slices... in order, and then the slices are added in order. The
 * planner keeps their number the same for every batch; nothing else about a launch reaches the
 * bits.
 *
 * The including file defines multiply_tiles(). api/plan_tensor.c lays out shared memory. */
#include "portable/epilogue.h"
#include "cuda/tensor_loader.cuh"

FN share find_share(context cx)
{
    uint pitch = PARAM(P_GROUP_TOKENS);
    uint row_group = GROUP_ID;
    share s = {has_flag(cx, FLAG_GATED) ? 1u : 0u};

    if (PARAM(P_TOKENS) > pitch) {
        uint token_groups = DIVIDE_UP(PARAM(P_TOKENS), pitch);
        row_group = GROUP_ID / token_groups;
        s.first_token = (GROUP_ID - row_group * token_groups) * pitch;
    }
    s.tokens = min(pitch, PARAM(P_TOKENS) - s.first_token);
    s.first_row = (row_group * ((PARAM(P_GROUP_TILES) >> s.gated) - 1u) +
                   min(row_group, PARAM(P_FULL_GROUPS))) *
                  GPU_TILE_ROWS;
    s.tiles = PARAM(P_GROUP_TILES) - (row_group < PARAM(P_FULL_GROUPS) ? 0u : 1u + s.gated);
    return s;
}

/* A warp leaves a tile's sums in place of the weights it had in the first stage, as [token][row],
 * with quads swapped to spread its writes over the banks. */
FN quad *sums_at(context cx, uint tile, uint slice, uint token, uint row_quad)
{
    return shared_memory + stage_at(cx, turn{}) + (tile * PARAM(P_SLICES) + slice) * TILE_QUADS +
           ((4u * token + row_quad) ^ (token & 6u));
}

FN void multiply_rounds(context cx, const share &s, uint slice, uint tile, lane_tokens lane)
{
    uint weights_at = (tile * PARAM(P_SLICES) + slice) * TILE_QUADS;
    uint staged_at = slice * PARAM(P_GROUP_TOKENS) * STAGED_QUADS;
    warp_sums sums = {};
    turn at = {};

    ROLLED
    for (uint first = 0u; first < PARAM(P_BLOCKS); first += PARAM(P_SLICES)) {
        operands in = {shared_memory + stage_at(cx, at) + weights_at, PARAM(P_SLICES) * TILE_QUADS,
                       shared_memory + round_staged_at(cx, at, first) + staged_at, lane};

        await(at, WEIGHTS_IN);
        if (first + PARAM(P_SLICES) >= PARAM(P_RELEASE_BLOCKS))
            release_successor();
        if (!FUSED)
            await(at, ACTIVATIONS_IN);
        if (tile < s.tiles && first + slice < PARAM(P_BLOCKS)) {
            add_offsets(in, sums);
            multiply_tiles(in, sums);
        }
        arrive(at, DRAINED);
        at.advance(PARAM(P_STAGES));
    }
    __syncwarp(); /* the sums replace weights that other lanes have read */
    UNROLL
    for (uint i = 0u; i < TILES * GROUPS * 4u; i += COLUMN_STEP) {
        uint own_tile = i / 4u / GROUPS;
        uint group = i / 4u % GROUPS;
        uint row = LANE_ROW + 8u * (i / 2u % 2u);
        quad *target =
            sums_at(cx, tile + own_tile, slice, (2u * LANE_PART + i % 2u) / COLUMN_STEP, row / 4u) +
            32u * group;
        ((real *)target)[row % 4u] = sums[own_tile][group][i % 4u] * (1.0f / SUM_GAIN);
    }
}

FN quad add_slices(context cx, const quad *sums)
{
    quad total = sums[0];

#pragma unroll 4
    for (uint slice = 1u; slice < PARAM(P_SLICES); slice++)
        total = add_quads(total, sums[slice * TILE_QUADS]);
    return total;
}

/* Each thread keeps to four rows, so that a warp writes a row of y on end. */
struct outputs {
    uint row;
    uint token;
    uint token_step;
};

FN outputs find_outputs(const share &s)
{
    uint row_quads = (s.tiles >> s.gated) * GPU_TILE_ROWS / 4u;
    uint token = small_quotient(threadIdx.x, row_quads);
    uint token_step = small_quotient(blockDim.x, row_quads);

    return {4u * (threadIdx.x - token * row_quads), token < token_step ? token : s.tokens,
            token_step};
}

FN void write_outputs(context cx, const share &s, outputs o)
{
    ROLLED
    for (uint token = o.token; token < s.tokens && s.first_row + o.row < PARAM(P_ROWS);
         token += o.token_step) {
        const quad *at = sums_at(cx, o.row / GPU_TILE_ROWS << s.gated, 0u, token, o.row / 4u % 4u);
        quad sums = add_slices(cx, at);
        quad ups = s.gated ? add_slices(cx, at + PARAM(P_SLICES) * TILE_QUADS) : sums;
        finish_outputs(cx, s.first_token + token, s.first_row + o.row, sums, ups,
                       norm_factors(cx)[token]);
    }
}

FN void run(context cx)
{
    uint warp =
        __shfl_sync(0xFFFFFFFFu, threadIdx.x / 32u, 0); /* tells the compiler it is uniform */
    uint multipliers = blockDim.x / 32u - TENSOR_HELPER_WARPS;
    uint tile_warps = DIVIDE_UP(PARAM(P_GROUP_TILES), TILES);
    uint slice = small_quotient(warp, tile_warps);
    share s = find_share(cx);
    lane_tokens lane = find_lane_tokens(s.tokens);

    if (warp > multipliers)
        open_ring(multipliers);
    __syncthreads();
    if (warp > multipliers) {
        load_weights(cx, s);
    } else {
        await_inputs();
        if (PARAM(P_RELEASE_BLOCKS) == 0u)
            release_successor();
        if (FUSED) {
            stage_to_shared(cx, blockDim.x - 32u, 0u, s.tokens, s.tokens, 0u, PARAM(P_BLOCKS),
                            PARAM(P_FUSED_AT) * 4u);
            asm volatile("bar.sync 1, %0;" ::"r"(blockDim.x - 32u) : "memory");
        }
        if (warp == multipliers)
            load_activations(cx, s);
        else
            multiply_rounds(cx, s, slice, (warp - slice * tile_warps) * TILES, lane);
    }
    outputs o = find_outputs(s);
    __syncthreads();
    write_outputs(cx, s, o);
}
