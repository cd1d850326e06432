/* Geometry of kernels/portable/product.h. */
#include "objects.h"
#include "packing.h"

#define MOST_SHARED_BYTES (48u << 10)
#define SHARED_STEP (8u << 10) /* where each size is another kernel to compile */
#define UNIT_THREADS 240u      /* that keep a unit's loads in flight */
#define CROWDED_THREADS 360u   /* a unit; from here on, larger work-groups share the staging */
#define MOST_FUSED_BLOCKS 32u  /* with more to stage, a launch of its own is quicker */

typedef struct geometry {
    uint32_t threads;
    uint32_t tiles;
    uint32_t slices;
    uint32_t depth; /* blocks that a thread takes in one round */
    uint32_t tokens;
    uint32_t step; /* tokens that the kernel is built for */
    bool is_fused;
    bool has_matrices;
} geometry;

static uint32_t round_blocks(const qg_product_shape *shape, geometry g)
{
    return QG_MIN(g.slices * g.depth, shape->blocks);
}

/* Shared memory: [block][token] activations, each subgroup's matrices, each block's sums, the
 * totals, the norm's factors. */
static uint32_t sums_start(const qg_product_shape *shape, geometry g)
{
    return round_blocks(shape, g) * g.tokens * shape->staged_bytes +
           (g.has_matrices ? g.threads / MATRIX_LANES * MATRIX_QUADS * 16 : 0);
}

static uint32_t shared_bytes(const qg_product_shape *shape, geometry g)
{
    uint32_t block_words = g.tokens * g.tiles * g.threads / g.slices;
    return sums_start(shape, g) +
           4 * ((round_blocks(shape, g) + 1) * block_words + QG_ROUND_UP(g.tokens, 4));
}

static uint32_t shared_limit(const qg_product_shape *shape)
{
    return QG_MIN(shape->traits->shared_bytes, MOST_SHARED_BYTES) / 16 * 16;
}

static uint32_t count_groups(const qg_product_shape *shape, geometry g)
{
    uint32_t rows = g.threads / g.slices * g.tiles / (shape->is_gated ? 2 : 1);
    return DIVIDE_UP(shape->rows, rows) * DIVIDE_UP(shape->tokens, g.tokens);
}

static uint64_t count_threads(const qg_product_shape *shape, geometry g)
{
    return (uint64_t)count_groups(shape, g) * g.threads;
}

static bool is_crowded(const qg_product_shape *shape, geometry g)
{
    return count_threads(shape, g) >= (uint64_t)shape->traits->units * CROWDED_THREADS;
}

/* Up to four slices even out the units' loads, unless the last round would leave many idle. Each
 * round waits for memory, so many rounds are a reason too. */
static bool wants_more_slices(const qg_product_shape *shape, geometry g)
{
    if (g.slices >= shape->blocks)
        return false;
    if (g.slices < 2 || (g.slices < 4 && (shape->blocks % 4 == 0 || shape->blocks > 12)))
        return true;
    if (shape->blocks >= 4 * g.slices && g.tokens <= 2)
        return !is_crowded(shape, g);
    return count_threads(shape, g) < (uint64_t)shape->traits->units * UNIT_THREADS;
}

/* Slices grow until the device is full. Past four, tokens first spread over more work-groups. */
static geometry choose(const qg_product_shape *shape, uint32_t threads)
{
    const qg_traits *traits = shape->traits;
    uint32_t most_threads =
        traits->emulated || traits->max_threads < 2 * threads ? threads : 2 * threads;
    geometry g = {.threads = threads,
                  .tiles = 1,
                  .slices = 1,
                  .depth = 1,
                  .tokens = QG_MIN(shape->tokens, 8)};

    if (!shape->is_q8 && g.tokens > 2) /* each activation that it reads then serves two rows */
        g.tiles = 2;
    if (traits->emulated) { /* one kernel serves every case, since compiling takes longest there */
        g.tiles = shape->is_q8 ? 1 : 2;
        g.tokens = QG_MIN(g.tokens, shape->is_q8 ? 2 : 4);
        g.depth = 2;
    }
    while (wants_more_slices(shape, g)) {
        geometry wider = g;
        if (g.tokens > 4 && g.slices == 4)
            wider.tokens = 4;
        if (wider.tokens == g.tokens || !is_crowded(shape, wider))
            wider.slices *= 2;
        wider.threads = QG_MAX(threads, wider.slices * GPU_TILE_ROWS);
        if (wider.threads > (shape->tokens > 2 ? threads : most_threads) ||
            shared_bytes(shape, wider) > shared_limit(shape))
            break;
        g = wider;
    }
    while (shared_bytes(shape, g) > shared_limit(shape))
        g.tokens /= 2;
    geometry larger = g;
    larger.threads = most_threads;
    if (is_crowded(shape, g) && count_groups(shape, larger) >= 3 * traits->units / 2 &&
        shared_bytes(shape, larger) <= shared_limit(shape))
        g = larger;
    g.step = g.tokens > 4 ? 8 : g.tokens > 2 ? 4 : g.tokens;
    if (traits->emulated)
        g.step = shape->is_q8 ? 2 : 4;

    /* Every work-group would stage for itself, so they should be few and large. */
    geometry fused = g;
    fused.threads = most_threads;
    fused.is_fused = true;
    bool is_light = count_groups(shape, fused) <= traits->units &&
                    shape->tokens * shape->blocks <= MOST_FUSED_BLOCKS;
    return shape->may_fuse && !traits->emulated && shape->tokens <= 4 && is_light &&
                   shared_bytes(shape, fused) <= shared_limit(shape)
               ? fused
               : g;
}

static geometry choose_matrices(const qg_product_shape *shape)
{
    uint32_t tokens = shape->tokens <= 8 ? 8 : 16;
    return (geometry){128, 1, 2, 1, tokens, tokens, .has_matrices = true};
}

static void apply(const qg_product_shape *shape, geometry g, qg_step *step)
{
    const qg_traits *traits = shape->traits;
    uint32_t *constants = step->spec.constants;
    qg_launch *launch = &step->launch;

    launch->groups = count_groups(shape, g);
    launch->threads = g.threads;
    launch->shared_bytes = shared_bytes(shape, g);
    launch->params[P_GROUP_TOKENS] = g.tokens;
    launch->params[P_SLICES] = g.slices;
    launch->params[P_PARTIALS_AT] = sums_start(shape, g) / 16;
    launch->params[P_ROUND_BLOCKS] = round_blocks(shape, g);
    if (g.has_matrices)
        step->spec.name = "product_matrix";
    step->spec.constants[C_FUSED] = g.is_fused;

    constants[C_THREADS] = g.threads;
    constants[C_TILES] = g.tiles;
    constants[C_TOKENS] = g.step;
    if (!traits->sizes_shared_at_launch) {
        uint32_t bytes =
            traits->emulated ? MOST_SHARED_BYTES : QG_ROUND_UP(launch->shared_bytes, SHARED_STEP);
        constants[C_SHARED_QUADS] = QG_MIN(bytes, shared_limit(shape)) / 16;
    }
}

static void plan_portable(const qg_product_shape *shape, qg_step *step)
{
    qg_product_shape able = *shape;
    bool has_matrices = (step->spec.features & QG_HAS_TENSOR) && shape->is_q8 && shape->tokens > 4;

    able.may_fuse &= (step->spec.features & QG_HAS_DOT) && (step->spec.features & QG_HAS_SHUFFLE);
    apply(shape, has_matrices ? choose_matrices(shape) : choose(&able, step->launch.threads), step);
}

const qg_family qg_portable_family = {
    .run_words = 4,
    .q8 = {"stage_q8", "product_q8", 4 * STAGED_Q8_WORDS},
    .unquantized = {"stage_float", "product_float", 4 * STAGED_FLOAT_WORDS},
    .plan = plan_portable,
};
