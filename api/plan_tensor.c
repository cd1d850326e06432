/* Geometry of kernels/cuda/tensor_product.cuh. */
#include "objects.h"
#include "packing.h"

#define MIN_ROWS 32u
#define MOST_TILES 18u
#define FUSED_WARP_BLOCKS 3u /* more to stage, and a launch of its own is quicker */

typedef struct geometry {
    uint32_t tiles;  /* of a warp */
    uint32_t tokens; /* of a warp */
    uint32_t row_groups;
    uint32_t group_tiles;
    uint32_t group_tokens;
    uint32_t slices;
    uint32_t stages;
    uint32_t ahead;
    uint32_t thread_bound; /* which decides the registers that a thread may have */
    bool is_fused;
} geometry;

/* Shared memory, in quads: barriers, the ring of stages, fused activations, the slices' sums. */
typedef struct shared_layout {
    uint32_t stage;
    uint32_t fused_at;
    uint32_t partials_at;
    uint32_t end;
} shared_layout;

static uint32_t slice_warps(geometry g)
{
    return DIVIDE_UP(g.group_tiles, g.tiles) * DIVIDE_UP(g.group_tokens, g.tokens);
}

static shared_layout lay_out(const qg_product_shape *shape, geometry g)
{
    uint32_t weights = QG_ROUND_UP(g.group_tiles, g.tiles) * shape->format->block_words * GPU_TILE_ROWS / 4;
    uint32_t staged = g.group_tokens * shape->staged_bytes / 16;
    uint32_t results = g.group_tokens * (QG_ROUND_UP(g.group_tiles, g.tiles) * GPU_TILE_ROWS / 4 + 1);
    shared_layout at = {.stage = g.slices * (weights + (g.is_fused ? 0 : staged))};

    at.fused_at = TENSOR_MOST_STAGES + QG_MAX(g.stages * at.stage, results);
    at.partials_at = at.fused_at + (g.is_fused ? shape->blocks * staged : 0);
    at.end = at.partials_at + QG_MIN(DIVIDE_UP(shape->blocks, g.slices), 2) * (g.slices - 1) * slice_warps(g) * g.tiles * QG_MAX(g.tokens, 8) * 4;
    return at;
}

static uint32_t count_units(const qg_product_shape *shape)
{
    return DIVIDE_UP(shape->rows, GPU_TILE_ROWS);
}

static uint32_t count_rounds(const qg_product_shape *shape, geometry g)
{
    return DIVIDE_UP(shape->blocks, g.slices);
}

static uint32_t shared_bytes(const qg_product_shape *shape, geometry g)
{
    return 16 * lay_out(shape, g).end;
}

/* Wide warps decode each weight for more tokens; narrow ones give a small matrix enough warps. */
static void choose_tokens(const qg_product_shape *shape, geometry *g)
{
    uint32_t tiles = count_units(shape) * (shape->is_gated ? 2 : 1);
    bool is_small = tiles * DIVIDE_UP(shape->tokens, 32) < 2 * shape->traits->units;

    g->tokens = shape->tokens <= 4 ? 4 : shape->tokens <= 8 ? 8 : shape->tokens <= 16 || is_small ? 16 : 32;
    g->group_tokens = g->tokens <= 8 ? shape->tokens : g->tokens;
}

/* Every multiprocessor gets the same number of thread blocks, and those the same rows, within one. */
static void choose_rows(const qg_product_shape *shape, uint32_t most_tiles, geometry *g)
{
    uint32_t unit_tiles = shape->is_gated ? 2 : 1;
    uint32_t token_groups = DIVIDE_UP(shape->tokens, g->group_tokens);
    uint32_t fewest = DIVIDE_UP(count_units(shape), QG_MAX(most_tiles / unit_tiles, 1));
    uint32_t whole_waves = QG_ROUND_UP(fewest * token_groups, shape->traits->units) / token_groups;

    g->row_groups = QG_MIN(whole_waves, count_units(shape));
    g->group_tiles = DIVIDE_UP(count_units(shape), g->row_groups) * unit_tiles;
    g->tiles = g->group_tiles > (g->tokens == 32 ? 7 : 10) ? 2 : 1;
}

/* About eight warps, in rounds of equal size; a short row goes in one. */
static void choose_slices(const qg_product_shape *shape, geometry *g)
{
    uint32_t most_warps = g->tiles * g->tokens > 32 ? 11 : 14;

    g->slices = slice_warps(*g) * shape->blocks <= most_warps ? shape->blocks : DIVIDE_UP(7, slice_warps(*g));
    g->slices = DIVIDE_UP(shape->blocks, DIVIDE_UP(shape->blocks, QG_MIN(g->slices + (g->slices == 7), shape->blocks)));
    while (g->slices > 1 && g->slices * slice_warps(*g) > most_warps)
        g->slices--;
    g->thread_bound = g->tiles * g->tokens > 32 ? 384 : 640;
}

static geometry choose(const qg_product_shape *shape)
{
    uint32_t limit = shape->traits->shared_bytes;
    /* Within half, the next kernel starts its loads beside this one. Each block costs 1 KiB more. */
    uint32_t half = shape->traits->unit_shared_bytes / 2 - 1024;
    geometry g = {.stages = 2};

    choose_tokens(shape, &g);
    for (uint32_t most_tiles = MOST_TILES;; most_tiles--) {
        choose_rows(shape, most_tiles, &g);
        choose_slices(shape, &g);
        g.is_fused = shape->may_fuse && shape->tokens <= 4 && shape->tokens * shape->blocks <= FUSED_WARP_BLOCKS * g.slices * slice_warps(g) &&
                     g.row_groups <= shape->traits->units;
        while (g.slices > 1 && shared_bytes(shape, g) > limit * 2 / 3)
            g.slices--;
        if (shared_bytes(shape, g) <= (most_tiles > 2 ? limit * 2 / 3 : limit))
            break;
        if (most_tiles == 2) { /* two tiles of float weights and 32 tokens can outgrow a small GPU */
            g.tokens = g.group_tokens = 16;
            most_tiles++;
        }
    }
    for (g.stages = QG_MIN(count_rounds(shape, g), TENSOR_MOST_STAGES); g.stages > 2; g.stages--) {
        if (shared_bytes(shape, g) <= (g.stages > 3 || shape->tokens > 16 ? half : limit))
            break;
    }
    return g;
}

static void apply(const qg_product_shape *shape, geometry g, qg_step *step)
{
    shared_layout at = lay_out(shape, g);
    qg_launch *launch = &step->launch;

    launch->groups = g.row_groups * DIVIDE_UP(shape->tokens, g.group_tokens);
    launch->threads = 32 * (g.slices * slice_warps(g) + 1);
    launch->shared_bytes = 16 * at.end;
    launch->params[P_GROUP_TILES] = g.group_tiles;
    launch->params[P_GROUP_TOKENS] = g.group_tokens;
    launch->params[P_SLICES] = g.slices;
    launch->params[P_STAGES] = g.stages;
    launch->params[P_FULL_GROUPS] = (count_units(shape) - 1) % g.row_groups + 1;
    if (shape->layout == LAYOUT_PACKED)
        launch->params[P_WEIGHT_STRIDE] = g.ahead;
    launch->params[P_STAGE_QUADS] = at.stage;
    launch->params[P_FUSED_AT] = at.fused_at;
    launch->params[P_PARTIALS_AT] = at.partials_at;
    step->spec.constants[C_FUSED] = g.is_fused;
    step->spec.constants[C_THREADS] = g.thread_bound;
    step->spec.constants[C_TILES] = g.tiles;
    step->spec.constants[C_TOKENS] = g.tokens;
}

static void plan_tensor(const qg_product_shape *shape, qg_step *step)
{
    apply(shape, choose(shape), step);
}

/* Tensor cores would round F32 weights. They round activations to F16, and over fewer rows that
 * error has too little to average out against. Asynchronous copies move 16 aligned bytes. */
static bool takes_tensor(const qg_format *format, size_t rows, bool is_aligned)
{
    return format->type != QG_F32 && rows >= MIN_ROWS && is_aligned;
}

const qg_family qg_tensor_family = {
    .run_words = 4,
    .q8 = {"stage_q8", "tensor_q8", 4 * STAGED_Q8_WORDS},
    .unquantized = {"stage_half", "tensor_half", 4 * STAGED_HALF_WORDS},
    .takes = takes_tensor,
    .plan = plan_tensor,
};
