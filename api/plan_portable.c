/* Geometry of kernels/portable/product.h. */

#include "objects.h"
#include "packing.h"

#define MOST_SHARED_BYTES (48u << 10)
#define SHARED_STEP (8u << 10)        /* where each size is another kernel to compile */
#define DEEP_SHARED_BYTES (32u << 10) /* more for depth would cost a unit its work-groups */
#define UNIT_THREADS 270u             /* that keep a unit's loads in flight */
#define MOST_SLICES 16u
#define MOST_DEPTH 4u
#define LEAST_MATRIX_TOKENS 5u
#define UNIT_WIDE_OUTPUTS 400u /* that give a unit work enough for matrices of 16 tokens */
#define LONG_BLOCKS 12u        /* of a row, from which few slices idle in its last round */

/* Blocks that a work-group stages for itself. Past the most, a launch of its own is quicker. */
#define FEW_FUSED_BLOCKS 16u
#define MOST_FUSED_BLOCKS 32u
#define MOST_LONE_FUSED_BLOCKS 64u /* where it has a unit to itself */
#define MOST_NORMED_BLOCKS 8u      /* of a row; in a real step, the gain comes from memory */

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

/* Shared memory: [block][token] activations, each subgroup's matrices, each block's sums, and their
 * totals. */
static uint32_t sums_start(const qg_product_shape *shape, geometry g)
{
    uint32_t subgroups = g.threads / MATRIX_LANES;
    uint32_t staged = round_blocks(shape, g) * g.tokens;

    if (!g.has_matrices)
        return staged * shape->staged_bytes;
    if (g.step > 8) /* its subgroups hold their own activations */
        return 16 * (g.threads * MATRIX_ROW_QUADS + subgroups * g.step * MATRIX_TOKEN_QUADS);
    /* A matrix reads 8 tokens, however few there are. */
    return (staged + g.step - g.tokens) * shape->staged_bytes + 16 * g.threads * MATRIX_ROW_QUADS;
}

static uint32_t shared_bytes(const qg_product_shape *shape, geometry g)
{
    uint32_t block_words = QG_ROUND_UP(g.tokens, 4) + g.tokens * g.tiles * g.threads / g.slices;
    return sums_start(shape, g) + 4 * (round_blocks(shape, g) + 1) * block_words;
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

static bool has_own_units(const qg_product_shape *shape, geometry g)
{
    return count_groups(shape, g) <= shape->traits->units;
}

static bool fits(const qg_product_shape *shape, geometry g)
{
    return g.threads <= shape->traits->max_threads && shared_bytes(shape, g) <= shared_limit(shape);
}

/* Slices grow until the device is full, and then a round takes as many blocks as it has room for.
 */
static geometry spread(const qg_product_shape *shape, geometry g, uint32_t unit_threads,
                       uint32_t most_depth)
{
    uint32_t least_lanes = g.has_matrices ? MATRIX_LANES : GPU_TILE_ROWS;

    while (!fits(shape, g) && g.tokens > 1)
        g.tokens /= 2;
    while (
        g.slices < QG_MIN(shape->blocks, MOST_SLICES) &&
        (g.slices < 2 || count_threads(shape, g) < (uint64_t)shape->traits->units * unit_threads)) {
        geometry wider = g;
        wider.slices *= 2;
        wider.threads = QG_MAX(g.threads, wider.slices * least_lanes);
        if (!fits(shape, wider))
            break;
        g = wider;
    }
    for (geometry deeper = g; deeper.depth <= most_depth && fits(shape, deeper) &&
                              (g.has_matrices || shared_bytes(shape, deeper) <= DEEP_SHARED_BYTES);
         deeper.depth *= 2)
        g = deeper;
    return g;
}

static geometry choose_matrices(const qg_product_shape *shape, uint32_t threads)
{
    uint64_t outputs = (uint64_t)shape->rows * (shape->is_gated ? 2 : 1) * shape->tokens;
    geometry g = {threads, 1, 1, 1, QG_MIN(shape->tokens, 8), 8, .has_matrices = true};

    if (shape->tokens > 8 && outputs >= (uint64_t)shape->traits->units * UNIT_WIDE_OUTPUTS) {
        g.tokens = g.step = 16;
        g.slices = shape->blocks >= LONG_BLOCKS ? threads / MATRIX_LANES : 1;
        return spread(shape, g, UNIT_THREADS / 2, MOST_DEPTH);
    }
    g = spread(shape, g, UNIT_THREADS, 1);
    g.is_fused = shape->may_fuse && g.tokens * shape->blocks <= MOST_LONE_FUSED_BLOCKS &&
                 has_own_units(shape, g);
    return g;
}

/* Every work-group stages for itself, so they should be large. */
static geometry choose_fused(const qg_product_shape *shape, geometry g)
{
    uint32_t staged = shape->tokens * shape->blocks;

    if (shape->blocks > 8 && shape->traits->max_threads >= 2 * g.threads)
        g.threads *= 2;
    g = spread(shape, g, UNIT_THREADS, MOST_LONE_FUSED_BLOCKS);

    geometry larger = g;
    larger.threads *= 2;
    if (staged > FEW_FUSED_BLOCKS && fits(shape, larger) && has_own_units(shape, larger) &&
        (!has_own_units(shape, g) ||
         (g.threads == g.slices * GPU_TILE_ROWS && g.threads < 8 * staged)))
        g = larger;

    bool hides_staging =
        has_own_units(shape, g) && (shape->tokens <= 2 || g.slices >= shape->blocks);
    g.is_fused = shape->may_fuse && shape->tokens <= 4 &&
                 staged <= (hides_staging ? MOST_LONE_FUSED_BLOCKS : MOST_FUSED_BLOCKS) &&
                 (!shape->has_norm || shape->blocks <= MOST_NORMED_BLOCKS);
    return g;
}

static geometry choose(const qg_product_shape *shape, uint32_t threads)
{
    geometry g = {.threads = threads,
                  .tiles = 1,
                  .slices = 1,
                  .depth = 1,
                  .tokens = QG_MIN(shape->tokens, 8)};

    /* One kernel serves every case, since compiling takes longest there. */
    if (shape->traits->emulated) {
        g.step = g.tokens = shape->is_q8 ? 2 : 4;
        g.tiles = shape->is_q8 ? 1 : 2;
        g.slices = shape->blocks > 2 ? 4 : 1;
        return spread(shape, g, 0, 2);
    }
    if (!shape->is_q8 && g.tokens > 4) {
        g.tiles = 2; /* each activation that it reads then serves two rows */
        /* Eight tokens of F32 leave shared memory for few slices, which may leave units idle. */
        if (4 * count_groups(shape, spread(shape, g, UNIT_THREADS, 1)) < 3 * shape->traits->units)
            g.tokens = 4;
    }
    /* A thread of 8-bit weights has twice the bytes in flight. */
    bool needs_fewer = shape->is_q8 && g.tokens > 2 && 4 * shape->format->block_words >= BLOCK_COLS;
    geometry fused = choose_fused(shape, g);
    g = fused.is_fused
            ? fused
            : spread(shape, g, UNIT_THREADS / (needs_fewer ? 2 : 1), g.tokens > 2 ? 2 : MOST_DEPTH);
    g.step = g.tokens > 4 ? 8 : g.tokens > 2 ? 4 : g.tokens;
    return g;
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
    if (g.has_matrices) {
        step->spec.name = "product_matrix";
        constants[C_UNIT_GROUPS] = g.step > 8 || has_own_units(shape, g) ? 1 : 2;
    }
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
    bool has_matrices = (step->spec.features & QG_HAS_TENSOR) && shape->is_q8 &&
                        shape->tokens >= LEAST_MATRIX_TOKENS;

    able.may_fuse &= (step->spec.features & QG_HAS_DOT) && (step->spec.features & QG_HAS_SHUFFLE);
    apply(shape,
          has_matrices ? choose_matrices(shape, step->launch.threads)
                       : choose(&able, step->launch.threads),
          step);
}

const qg_family qg_portable_family = {
    .run_words = 4,
    .q8 = {"stage_q8", "product_q8", 4 * STAGED_Q8_WORDS},
    .unquantized = {"stage_float", "product_float", 4 * STAGED_FLOAT_WORDS},
    .plan = plan_portable,
};
