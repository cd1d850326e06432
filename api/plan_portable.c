/* Geometry of kernels/portable/product.h. */

#include "objects.h"
#include "packing.h"

#define MOST_SHARED_BYTES (48u << 10)
#define SHARED_STEP (8u << 10) /* where each size is another kernel to compile */
#define UNIT_THREADS 270u      /* that keep a unit's loads in flight */
#define UNIT_MATRIX_THREADS 400u
#define MOST_SLICES 16u
#define MOST_DEPTH 4u
#define DEEP_SHARED_BYTES                                                                          \
    (32u << 10)               /* more than this for depth would cost a unit its work-groups */
#define MOST_FUSED_BLOCKS 32u /* with more to stage, a launch of its own is quicker */
#define MOST_NORMED_BLOCKS 8u /* of a row; in a real step, the gain comes from memory */
#define LEAST_MATRIX_TOKENS 5u
#define UNIT_WIDE_OUTPUTS                                                                          \
    800u /* from here on, a unit has work enough for matrices of 16 tokens                         \
          */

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
                              shared_bytes(shape, deeper) <= DEEP_SHARED_BYTES;
         deeper.depth *= 2)
        g = deeper;
    return g;
}

static geometry choose_matrices(const qg_product_shape *shape, uint32_t threads)
{
    uint64_t outputs = (uint64_t)shape->rows * (shape->is_gated ? 2 : 1) * shape->tokens;
    bool is_wide =
        shape->tokens > 8 && outputs >= (uint64_t)shape->traits->units * UNIT_WIDE_OUTPUTS;
    geometry g = {is_wide ? threads : 2 * threads,
                  1,
                  1,
                  1,
                  is_wide ? 16 : 8,
                  is_wide ? 16 : 8,
                  .has_matrices = true};

    return spread(shape, g, is_wide ? UNIT_MATRIX_THREADS / 3 : UNIT_MATRIX_THREADS,
                  is_wide ? 1 : 2);
}

static geometry choose(const qg_product_shape *shape, uint32_t threads)
{
    geometry g = {.threads = threads,
                  .tiles = 1,
                  .slices = 1,
                  .depth = 1,
                  .tokens = QG_MIN(shape->tokens, 8)};

    if (shape->traits
            ->emulated) { /* one kernel serves every case, since compiling takes longest there */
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
    /* Every work-group stages for itself, so they should be large. */
    g.is_fused = shape->may_fuse && shape->tokens <= 4 &&
                 shape->tokens * shape->blocks <= MOST_FUSED_BLOCKS &&
                 (!shape->has_norm || shape->blocks <= MOST_NORMED_BLOCKS);
    if (g.is_fused && shape->blocks > 8 && shape->traits->max_threads >= 2 * threads)
        g.threads *= 2;
    g = spread(shape, g, UNIT_THREADS,
               g.is_fused     ? MOST_FUSED_BLOCKS
               : g.tokens > 2 ? 2
                              : MOST_DEPTH);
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
