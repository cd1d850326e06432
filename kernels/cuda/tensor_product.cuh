/* The tensor-core product. A thread block owns some row tiles and tokens, and walks along their
 * blocks in rounds. Its last warp loads; the others lie side by side along the tiles, the tokens
 * and the blocks of a round (slices).
 *
 * Each block's sum starts from zero, and a row's blocks are added in order. Nothing else about the
 * launch reaches the result, which is why any geometry gives the same bits.
 *
 * The including file defines multiply_tiles(). api/plan_tensor.c lays out shared memory. */
#include "portable/epilogue.h"
#include "cuda/tensor_loader.cuh"

#define FRAGMENTS (TILES * GROUPS)

/* A warp's part of its thread block's share. */
struct seat {
    uint slice;
    uint slice_warps;
    uint slice_warp;
    uint tile;
    uint token;
};

/* Exact for a dividend below 2^20, in a third of the instructions. */
FN uint small_quotient(uint dividend, uint divisor)
{
    return to_word(__fdividef(to_real(dividend) + 0.5f, to_real(divisor)));
}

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
    s.first_row = (row_group * ((PARAM(P_GROUP_TILES) >> s.gated) - 1u) + min(row_group, PARAM(P_FULL_GROUPS))) * GPU_TILE_ROWS;
    s.tiles = PARAM(P_GROUP_TILES) - (row_group < PARAM(P_FULL_GROUPS) ? 0u : 1u + s.gated);
    return s;
}

FN seat find_seat(context cx, uint warp)
{
    uint tile_warps = DIVIDE_UP(PARAM(P_GROUP_TILES), TILES);
    seat w;

    w.slice_warps = tile_warps * DIVIDE_UP(PARAM(P_GROUP_TOKENS), TOKENS);
    w.slice = small_quotient(warp, w.slice_warps);
    w.slice_warp = warp - w.slice * w.slice_warps;
    uint token_warp = small_quotient(w.slice_warp, tile_warps);
    w.tile = (w.slice_warp - token_warp * tile_warps) * TILES;
    w.token = token_warp * TOKENS;
    return w;
}

FN void add_fragment(real total[4], float4 sum)
{
    total[0] += sum.x;
    total[1] += sum.y;
    total[2] += sum.z;
    total[3] += sum.w;
}

/* Slices after the first hand their sums to it through two buffers that take turns. */
FN void add_slices(context cx, const seat &w, uint buffer, uint slices, warp_sums sums, warp_sums totals)
{
    uint slice_step = w.slice_warps * FRAGMENTS * 32u;
    float4 *handed = (float4 *)shared_memory + PARAM(P_PARTIALS_AT) + buffer * (PARAM(P_SLICES) - 1u) * slice_step +
                     w.slice_warp * FRAGMENTS * 32u + LANE;

    UNROLL
    for (uint i = 0u; i < FRAGMENTS; i++) {
        const real *sum = sums[i / GROUPS][i % GROUPS];
        float4 fragment = COLUMN_STEP == 1u ? make_float4(sum[0], sum[1], sum[2], sum[3]) : make_float4(sum[0], 0.0f, sum[2], 0.0f);
        if (w.slice == 0u)
            add_fragment(totals[i / GROUPS][i % GROUPS], fragment);
        else
            handed[(w.slice - 1u) * slice_step + 32u * i] = fragment;
    }
    if (PARAM(P_SLICES) == 1u)
        return;
    asm volatile("bar.sync %0, %1;" ::"r"(1u + w.slice_warp), "r"(32u * PARAM(P_SLICES)) : "memory");
    constexpr int depth = FRAGMENTS > 2u ? 1 : 4;
#pragma unroll depth
    for (uint slice = 0u; slice < (w.slice == 0u ? slices - 1u : 0u); slice++) {
        UNROLL
        for (uint i = 0u; i < FRAGMENTS; i++)
            add_fragment(totals[i / GROUPS][i % GROUPS], handed[slice * slice_step + 32u * i]);
    }
}

FN void multiply_rounds(context cx, const share &s, const seat &w, warp_sums totals)
{
    bool has_work = w.tile < s.tiles && w.token < s.tokens;
    uint weights_at = (w.tile * PARAM(P_SLICES) + w.slice) * TILE_QUADS;
    uint staged_at = (w.slice * PARAM(P_GROUP_TOKENS) + w.token) * STAGED_QUADS;
    turn at = {};

    ROLLED
    for (uint first = 0u, buffer = 0u; first < PARAM(P_BLOCKS); first += PARAM(P_SLICES), buffer ^= 1u) {
        warp_sums sums = {};

        await(at, FILLED);
        if (has_work && first + w.slice < PARAM(P_BLOCKS)) {
            operands in = {shared_memory + stage_at(cx, at) + weights_at, PARAM(P_SLICES) * TILE_QUADS,
                           shared_memory + round_staged_at(cx, at, first) + staged_at, s.tokens - w.token - 1u};
            add_offsets(in, sums);
            multiply_tiles(in, sums);
        }
        arrive(at, DRAINED);
        if (has_work)
            add_slices(cx, w, buffer, round_slices(cx, first), sums, totals);
        at.advance(PARAM(P_STAGES));
    }
}

/* The totals turn to [token][row] in the drained ring, so that rows of y are written on end. A
 * last quad in each line holds the norm's factor. */
FN quad *result_line(context cx, uint token)
{
    return shared_memory + TENSOR_MOST_STAGES + token * (PARAM(P_GROUP_TILES) * GPU_TILE_ROWS / 4u + 1u);
}

FN real &result_factor(context cx, uint token)
{
    return ((real *)result_line(cx, token + 1u))[-1];
}

FN void place_totals(context cx, const share &s, const seat &w, warp_sums totals)
{
    UNROLL
    for (uint i = 0u; i < FRAGMENTS * 4u; i += COLUMN_STEP) {
        uint tile = i / 4u / GROUPS;
        uint group = i / 4u % GROUPS;
        uint token = w.token + 8u * group + (2u * LANE_PART + i % 2u) / COLUMN_STEP;
        uint row = (w.tile + tile) * GPU_TILE_ROWS + LANE_ROW + 8u * (i / 2u % 2u);
        if (token < s.tokens && w.tile + tile < s.tiles)
            ((real *)result_line(cx, token))[row] = totals[tile][group][i % 4u];
    }
}

FN void write_outputs(context cx, const share &s)
{
    uint row_quads = (s.tiles >> s.gated) * GPU_TILE_ROWS / 4u;

    ROLLED
    for (uint item = threadIdx.x; item < s.tokens * row_quads; item += blockDim.x) {
        uint token = small_quotient(item, row_quads);
        uint index = item - token * row_quads;
        const quad *at = result_line(cx, token) + index + index / 4u * 4u * s.gated;
        if (s.first_row + 4u * index < PARAM(P_ROWS))
            finish_outputs(cx, s.first_token + token, s.first_row + 4u * index, at[0], at[4u * s.gated], result_factor(cx, token));
    }
}

FN void run(context cx)
{
    uint warp = __shfl_sync(0xFFFFFFFFu, threadIdx.x / 32u, 0); /* tells the compiler it is uniform */
    bool is_loader = warp == blockDim.x / 32u - 1u;
    share s = find_share(cx);
    seat w = find_seat(cx, warp);
    warp_sums totals = {};
    real factors[LANE_TOKENS];

    if (LAYOUT == LAYOUT_PACKED && PARAM(P_WEIGHT_STRIDE) >= 256u)
        release_successor();
    if (is_loader)
        open_ring(warp);
    if (!FUSED)
        __syncthreads();
    if (is_loader)
        start_loading(cx, s);
    else
        await_inputs();
    if (FUSED) {
        if (!is_loader)
            stage_to_shared(cx, blockDim.x - 32u, s.first_token, s.tokens, PARAM(P_GROUP_TOKENS), 0u, PARAM(P_BLOCKS), PARAM(P_FUSED_AT) * 4u);
        __syncthreads();
    }

    if (is_loader)
        keep_loading(cx, s, factors);
    else
        multiply_rounds(cx, s, w, totals);
    __syncthreads();
    if (w.slice == 0u)
        place_totals(cx, s, w, totals);
    UNROLL
    for (uint i = 0u; i < LANE_TOKENS; i++) {
        if (is_loader && LANE + 32u * i < s.tokens)
            result_factor(cx, LANE + 32u * i) = factors[i];
    }
    __syncthreads();
    write_outputs(cx, s);
}
