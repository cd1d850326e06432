/* Geometry of kernels/cuda/tensor_product.cuh. The constants come from sweeps on an H100. */

#include "objects.h"
#include "packing.h"

#define MIN_ROWS 32u
#define WANTED_WARPS 8u       /* that multiply, where a thread block has few tiles */
#define MOST_WARPS 18u        /* with a tile each */
#define MOST_NARROW_WARPS 10u /* up to 16 tokens, where two smaller thread blocks do better */
#define MOST_PAIRED_WARPS 14u /* with two tiles each */
#define MOST_SLICED_BYTES (40u << 10) /* of weights in a round, that more slices may lead to */
#define RELEASE_BYTES (72u << 10)     /* of weights yet to arrive when the next kernel may start */
#define WINDOW_BYTES (30u << 10)      /* of weights on their way to a thread block */
#define PREFETCH_BYTES (12u << 10)    /* for each multiprocessor, that the stage brings to cache */
#define SHORT_BYTES (120u << 10)      /* of weights, which a thread block can request at leisure */
#define SPARE_SHARED_BYTES (5u << 10) /* the driver keeps 1 KiB a block, a stage's too */
#define FOLDED_TILES 8u
#define BRIEF_BLOCKS 8u /* in a row that counts as short */
#define LEAST_FOLDED_TOKENS 65u
#define FUSED_WARP_BLOCKS 2u /* or twice that as q8; with more, a launch of its own is quicker */

typedef struct geometry {
    uint32_t tiles;  /* of a warp */
    uint32_t tokens; /* of a warp */
    uint32_t row_groups;
    uint32_t group_tiles;
    uint32_t group_tokens;
    uint32_t slices;
    uint32_t folds;
    uint32_t stages;
    uint32_t window;
    uint32_t lead;       /* blocks yet to arrive when the next kernel may start */
    uint32_t prefetched; /* blocks */
    bool is_wide;        /* takes over half of a multiprocessor */
    bool is_lone;        /* has all the warps of one */
    bool is_fused;
} geometry;

/* Shared memory, in quads: barriers, the ring of stages, fused activations or folded sums, the
 * norm's factors. */
typedef struct shared_layout {
    uint32_t stage;
    uint32_t fused_at;
    uint32_t factors_at;
    uint32_t end;
} shared_layout;

static uint32_t tile_bytes(const qg_product_shape *shape)
{
    return 4 * shape->format->block_words * GPU_TILE_ROWS;
}

/* A unit is one tile of rows, from each matrix. */
static uint32_t count_units(const qg_product_shape *shape)
{
    return DIVIDE_UP(shape->rows, GPU_TILE_ROWS);
}

static uint32_t unit_tiles(const qg_product_shape *shape)
{
    return shape->is_gated ? 2 : 1;
}

static uint32_t count_warps(geometry g)
{
    return g.slices * DIVIDE_UP(g.group_tiles, g.tiles);
}

static shared_layout lay_out(const qg_product_shape *shape, geometry g)
{
    uint32_t weights = QG_ROUND_UP(g.group_tiles, g.tiles) * tile_bytes(shape) / 16;
    uint32_t staged = g.group_tokens * shape->staged_bytes / 16;
    shared_layout at = {.stage = g.slices * (weights + (g.is_fused ? 0 : staged))};

    at.fused_at = TENSOR_BARRIER_QUADS + g.stages * at.stage;
    at.factors_at = at.fused_at + (g.is_fused ? shape->blocks * staged : g.folds > 1 ? weights : 0);
    at.end = at.factors_at + DIVIDE_UP(g.group_tokens, 4);
    return at;
}

static uint32_t shared_bytes(const qg_product_shape *shape, geometry g)
{
    return 16 * lay_out(shape, g).end;
}

/* This sets the order of sums, so it must not look at the batch. Two stages of the narrowest launch
 * always fit. */
static uint32_t choose_slices(const qg_product_shape *shape)
{
    uint32_t tiles = DIVIDE_UP(count_units(shape), shape->traits->units) * unit_tiles(shape);
    uint32_t narrowest = unit_tiles(shape) * tile_bytes(shape) + 8 * shape->staged_bytes;
    uint32_t slices = QG_MIN(tiles == 3 ? 4 : WANTED_WARPS / tiles,
                             MOST_SLICED_BYTES / tile_bytes(shape) / tiles);

    slices = QG_MAX(QG_MIN(slices, (shape->traits->shared_bytes - 1024) / 2 / narrowest), 1);
    return DIVIDE_UP(shape->blocks, DIVIDE_UP(shape->blocks, slices));
}

/* Every multiprocessor gets as many thread blocks, and those get as many rows, within a unit.
 * False if not even one unit fits. */
static bool choose_rows(const qg_product_shape *shape, geometry *g)
{
    uint32_t token_groups = DIVIDE_UP(shape->tokens, g->group_tokens);
    /* Where rows are short, small thread blocks cover each other's first loads and last writes. */
    bool are_brief =
        g->tokens > 16 && shape->blocks <= BRIEF_BLOCKS &&
        count_units(shape) * unit_tiles(shape) * token_groups > MOST_WARPS * shape->traits->units;
    uint32_t narrow_warps = g->is_lone ? MOST_WARPS : g->slices == 4 ? 12 : MOST_NARROW_WARPS;
    uint32_t most_tiles = (shape->tokens >= LEAST_FOLDED_TOKENS || are_brief) && g->slices == 1
                              ? FOLDED_TILES
                          : g->tokens > 16 ? MOST_PAIRED_WARPS / g->slices * 2
                                           : QG_MAX(narrow_warps / g->slices, unit_tiles(shape));

    for (uint32_t units = most_tiles / unit_tiles(shape); units > 0; units--) {
        uint32_t fewest = DIVIDE_UP(count_units(shape), units) * token_groups;
        g->row_groups =
            QG_MIN(QG_ROUND_UP(fewest, shape->traits->units) / token_groups, count_units(shape));
        g->group_tiles = DIVIDE_UP(count_units(shape), g->row_groups) * unit_tiles(shape);
        g->tiles = g->group_tiles * g->slices > MOST_WARPS ? 2 : 1;
        if (shared_bytes(shape, *g) <= shape->traits->shared_bytes)
            return true;
    }
    return false;
}

static uint32_t share_bytes(const qg_product_shape *shape, geometry g)
{
    return g.group_tiles * tile_bytes(shape) * shape->blocks;
}

/* Within half of a multiprocessor, the next kernel can start its loads beside this one. But then
 * two blocks of one kernel may also land on one, and leave another idle; where they would be slow
 * to make up for that, they are wide. */
static void choose_stages(const qg_product_shape *shape, geometry *g)
{
    uint32_t rounds = DIVIDE_UP(shape->blocks, g->slices);
    uint32_t limit = shape->traits->unit_shared_bytes / 2 - SPARE_SHARED_BYTES;
    /* Offsets take the registers that would leave room for a stage beside two blocks. */
    bool is_heavy =
        g->slices > 1 && rounds > 1 &&
        ((g->tokens > 8 && shape->format->has_offsets) || count_warps(*g) > WANTED_WARPS ||
         share_bytes(shape, *g) > (g->tokens > 4 ? SHORT_BYTES * 2 / 3 : SHORT_BYTES));

    g->stages = QG_MIN(
        rounds, rounds > 4 && g->tokens <= 16 && g->row_groups <= shape->traits->units ? 3 : 2);
    g->is_wide =
        ((is_heavy && !g->is_fused && (g->tokens <= 16 || shared_bytes(shape, *g) <= limit)) ||
         shape->tokens >= LEAST_FOLDED_TOKENS) &&
        g->row_groups * DIVIDE_UP(shape->tokens, g->group_tokens) <= shape->traits->units;
    if (g->is_wide || shared_bytes(shape, *g) > limit || count_warps(*g) > MOST_PAIRED_WARPS)
        limit = shape->traits->shared_bytes - SPARE_SHARED_BYTES;
    for (g->stages = QG_MIN(rounds, g->tokens > 16 && rounds <= 4 ? 2
                                    : g->is_wide                  ? TENSOR_MOST_STAGES
                                                                  : 6);
         g->stages > 2 && shared_bytes(shape, *g) > limit;)
        g->stages--;
}

static void choose_pace(const qg_product_shape *shape, geometry *g)
{
    uint32_t block_bytes = g->group_tiles * tile_bytes(shape);
    uint32_t stage_bytes = g->slices * block_bytes;
    bool is_short = share_bytes(shape, *g) <= SHORT_BYTES;
    uint64_t all_bytes = (uint64_t)count_units(shape) * unit_tiles(shape) * tile_bytes(shape);
    bool is_brief = g->slices > 1 && (g->is_wide ? shape->blocks <= 5 * g->slices &&
                                                       stage_bytes > WINDOW_BYTES * 2 / 3
                                                 : is_short);

    g->window = is_brief ? QG_MAX(WINDOW_BYTES / stage_bytes, 1)
                         : QG_MAX(DIVIDE_UP(WINDOW_BYTES, stage_bytes), 2);
    /* These start late: one behind its neighbour, the other with two tokens to stage. */
    if (shape->is_beside || (g->is_fused && shape->tokens == 2 && g->slices > 1))
        g->window++;
    g->window = QG_MIN(g->window, g->stages);
    g->lead = shape->has_neighbour || (share_bytes(shape, *g) <= 2 * RELEASE_BYTES && !g->is_wide)
                  ? shape->blocks
                  : DIVIDE_UP(RELEASE_BYTES, block_bytes);
    if ((g->is_wide || !is_short) && g->row_groups <= 2 * shape->traits->units &&
        shape->layout == LAYOUT_PACKED && (shape->traits->features & QG_HAS_OVERLAP))
        g->prefetched = (uint32_t)QG_MIN(
            DIVIDE_UP((uint64_t)PREFETCH_BYTES * shape->traits->units, all_bytes), shape->blocks);
}

/* A small matrix has many slices, and does best with one full thread block to a multiprocessor. */
static void narrow_tokens(const qg_product_shape *shape, geometry *g)
{
    for (uint32_t tokens = 16; tokens >= 8 && shape->tokens > 16 && g->slices > 4; tokens /= 2) {
        uint32_t row_groups = shape->traits->units / DIVIDE_UP(shape->tokens, tokens);
        if (row_groups > 0 &&
            DIVIDE_UP(count_units(shape), row_groups) * unit_tiles(shape) * g->slices <=
                MOST_WARPS) {
            g->tokens = tokens;
            g->is_lone = true;
        }
    }
}

/* While a thread block stages, its ring fills and memory idles, unless it has few weights. */
static uint32_t most_fused_tokens(const qg_product_shape *shape, geometry g)
{
    return shape->blocks <= g.slices ? 4 : share_bytes(shape, g) <= SHORT_BYTES * 2 / 3 ? 2 : 1;
}

static geometry choose(const qg_product_shape *shape)
{
    uint32_t tokens = shape->tokens;
    bool is_small =
        count_units(shape) * unit_tiles(shape) * DIVIDE_UP(tokens, 32) <= shape->traits->units;
    geometry g = {.tiles = 1, .slices = choose_slices(shape), .folds = 1, .stages = 2};

    /* Wide warps decode each weight for more tokens; narrow ones give a small matrix enough warps.
     */
    g.tokens = tokens <= 4                                      ? 4
               : tokens <= 8                                    ? 8
               : tokens <= 16 || is_small                       ? 16
               : DIVIDE_UP(tokens, 24) == DIVIDE_UP(tokens, 32) ? 24
                                                                : 32;
    narrow_tokens(shape, &g);
    if (g.tokens > 16 && tokens >= LEAST_FOLDED_TOKENS) {
        g.folds = g.slices;
        g.slices = 1;
    }
    for (;; g.tokens = g.tokens > 16 ? 16 : 8) {
        g.group_tokens = g.tokens <= 8 ? QG_MIN(tokens, g.tokens) : g.tokens;
        if (choose_rows(shape, &g) || g.tokens <= 8)
            break;
        g.slices *= g.folds;
        g.folds = 1;
    }
    g.is_fused =
        shape->may_fuse && tokens <= most_fused_tokens(shape, g) &&
        count_warps(g) <= MOST_NARROW_WARPS && g.row_groups <= 2 * shape->traits->units &&
        tokens * shape->blocks <= (shape->is_q8 ? 2 : 1) * FUSED_WARP_BLOCKS * (count_warps(g) + 1);
    if (shared_bytes(shape, g) > shape->traits->shared_bytes)
        g.is_fused = false;
    choose_stages(shape, &g);
    choose_pace(shape, &g);
    return g;
}

/* The kernel's bound on threads decides its registers: 64, 72, 80, 96 or 128. Two blocks should
 * fit, and a stage's beside them. */
static uint32_t thread_bound(const qg_product_shape *shape, geometry g)
{
    if (g.tiles == 2)
        return 512;
    if (g.tokens > 16 || (g.is_wide && g.tokens > 8))
        return 640;
    return count_warps(g) + TENSOR_HELPER_WARPS > 12     ? 1024
           : g.tokens <= 8 || count_warps(g) > 8         ? 896
           : g.slices > 1 && !shape->format->has_offsets ? 768
                                                         : 640;
}

static void apply(const qg_product_shape *shape, geometry g, qg_step *step)
{
    shared_layout at = lay_out(shape, g);
    qg_launch *launch = &step->launch;

    launch->groups = g.row_groups * DIVIDE_UP(shape->tokens, g.group_tokens);
    launch->threads = 32 * (count_warps(g) + TENSOR_HELPER_WARPS);
    launch->shared_bytes = 16 * at.end;
    if (g.is_wide)
        launch->shared_bytes = QG_MAX(launch->shared_bytes, shape->traits->unit_shared_bytes / 2);
    step->prefetch_bytes = g.prefetched * tile_bytes(shape);
    launch->params[P_GROUP_TILES] = g.group_tiles;
    launch->params[P_FULL_GROUPS] = (count_units(shape) - 1) % g.row_groups + 1;
    launch->params[P_GROUP_TOKENS] = g.group_tokens;
    launch->params[P_SLICES] = g.slices;
    launch->params[P_STAGES] = g.stages;
    launch->params[P_WINDOW] = g.window;
    launch->params[P_FOLDS] = g.folds;
    launch->params[P_RELEASE_ROUND] =
        DIVIDE_UP(shape->blocks - QG_MIN(g.lead, shape->blocks), g.slices);
    launch->params[P_STAGE_QUADS] = at.stage;
    launch->params[P_FUSED_AT] = at.fused_at;
    launch->params[P_PARTIALS_AT] = at.factors_at;
    step->spec.constants[C_THREADS] = thread_bound(shape, g);
    step->spec.constants[C_TILES] = g.tiles;
    step->spec.constants[C_TOKENS] = g.tokens;
    step->spec.constants[C_FUSED] = g.is_fused;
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
