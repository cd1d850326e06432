/* The tensor-core product. A thread block owns some row tiles and tokens, and walks along their
 * blocks in rounds. Its last two warps load; the others lie side by side along the tiles and along
 * the blocks of a round (slices).
 *
 * Slice s sums blocks s, s + slices... in order, and then the slices are added in order. The
 * planner keeps their number the same for every batch; nothing else about a launch reaches the
 * bits. A large batch has warps enough without slices, and folds them: one warp takes each in turn.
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

/* A warp leaves a tile's sums as [token][row], with quads swapped to spread its writes over the
 * banks. They replace the weights that it had in the first stage, unless it has more slices to
 * come. */
FN quad *sums_at(context cx, uint tile, uint slice, uint token, uint row_quad)
{
    return shared_memory + (PARAM(P_FOLDS) > 1u ? PARAM(P_FUSED_AT) : stage_at(cx, turn{})) +
           (tile * PARAM(P_SLICES) + slice) * TILE_QUADS + ((4u * token + row_quad) ^ (token & 6u));
}

FN void leave_sums(context cx, uint tile, uint slice, warp_sums sums, bool are_first)
{
    __syncwarp(); /* they may replace weights that other lanes have read */
    UNROLL
    for (uint i = 0u; i < TILES * GROUPS * 4u; i += COLUMN_STEP) {
        uint own_tile = i / 4u / GROUPS;
        uint group = i / 4u % GROUPS;
        uint row = LANE_ROW + 8u * (i / 2u % 2u);
        real *target = (real *)(sums_at(cx, tile + own_tile, slice,
                                        (2u * LANE_PART + i % 2u) / COLUMN_STEP, row / 4u) +
                                32u * group) +
                       row % 4u;
        real sum = sums[own_tile][group][i % 4u] * (1.0f / SUM_GAIN);
        *target = are_first ? sum : *target + sum;
    }
}

/* A multiplying warp's way round the ring, as addresses in shared memory. A round is short enough
 * for its bookkeeping to show, so all of that stays in registers, where there are any to spare. */
#define HELD(value) (TOKENS <= 16u ? IN_REGISTER(value) : (value))

struct cursor {
    uint barriers, weights, staged, parity;
    uint stages_left, stages, stage_bytes, staged_step;

    __device__ void advance()
    {
        bool wraps = --stages_left == 0u;
        uint steps = wraps ? 1u - stages : 1u;
        stages_left = wraps ? stages : stages_left;
        parity ^= wraps;
        barriers += steps * STAGE_BARRIER_BYTES;
        weights += steps * stage_bytes;
        staged += FUSED ? staged_step : steps * stage_bytes;
    }
};

FN cursor open_cursor(context cx, uint slice, uint tile)
{
    uint token_quads = PARAM(P_GROUP_TOKENS) * STAGED_QUADS;
    uint base = HELD(shared_address(shared_memory));

    return {base,
            base + 16u * (stage_at(cx, turn{}) + (tile * PARAM(P_SLICES) + slice) * TILE_QUADS),
            base + 16u * (round_staged_at(cx, turn{}, 0u) + slice * token_quads),
            0u,
            PARAM(P_STAGES),
            PARAM(P_STAGES),
            16u * PARAM(P_STAGE_QUADS),
            16u * PARAM(P_SLICES) * token_quads};
}

FN void multiply_rounds(context cx, const share &s, uint slice, uint tile, lane_tokens lane)
{
    uint folds = TOKENS > 16u ? PARAM(P_FOLDS) : 1u;
    uint step = PARAM(P_SLICES) * folds;
    uint own_end = HELD(tile < s.tiles ? PARAM(P_BLOCKS) - slice : 0u);
    uint until_release = HELD(PARAM(P_RELEASE_ROUND));
    cursor at = open_cursor(cx, slice, tile);
    bool is_filled = false;

    ROLLED
    for (uint fold = 0u; fold < folds; fold++) {
        warp_sums sums = {};
        ROLLED
        for (uint first = fold; first < PARAM(P_BLOCKS); first += step) {
            operands in = {(const quad *)__cvta_shared_to_generic(at.weights),
                           PARAM(P_SLICES) * TILE_QUADS,
                           (const quad *)__cvta_shared_to_generic(at.staged), lane};
            uint drained = at.barriers + DRAINED;
            if (!is_filled) {
                spin(at.barriers + WEIGHTS_IN, at.parity);
                if (!FUSED)
                    spin(at.barriers + ACTIVATIONS_IN, at.parity);
            }
            __syncwarp();
            if (--until_release == 0u)
                release_successor();
            at.advance(); /* and look ahead, so that the answer is there when it is needed */
            if (TOKENS <= 16u)
                is_filled = has_completed(at.barriers + WEIGHTS_IN, at.parity) &
                            (FUSED || has_completed(at.barriers + ACTIVATIONS_IN, at.parity));
            if (first < own_end) {
                add_offsets(in, sums);
                multiply_tiles(in, sums);
            }
            arrive(drained);
        }
        leave_sums(cx, tile, slice, sums, fold == 0u);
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
        if (FUSED)
            prefetch_gain(cx);
        await_inputs();
        if (PARAM(P_RELEASE_ROUND) == 0u)
            release_successor();
        if (FUSED) {
            stage_items(cx, staging{0u, s.tokens}, THREAD_ID, blockDim.x - 32u, PARAM(P_FUSED_AT));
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
