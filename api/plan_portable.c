/* Plans kernels/portable/product.h. The q8 precision searches for its geometry. */

#include "portable_geometry.h"

#define SHARED_STEP (4u << 10)        /* where each size is another kernel to compile */
#define DEEP_SHARED_BYTES (32u << 10) /* more for depth would cost a unit its work-groups */
#define UNIT_THREADS 270u             /* that keep a unit's loads in flight */
#define ROOMY_THREADS 256u            /* that a unit has registers for, however many each takes */
#define MOST_SLICES 16u
#define MOST_DEPTH 4u

/* Blocks that a work-group stages for itself. Past the most, a launch of its own is quicker. */
#define FEW_FUSED_BLOCKS 16u
#define MOST_FUSED_BLOCKS 32u
#define MOST_LONE_FUSED_BLOCKS 64u /* where it has a unit to itself */
#define MOST_NORMED_BLOCKS 8u      /* of a row; in a real step, the gain comes from memory */

static geometry fit_tokens(const qg_product_shape *shape, geometry g)
{
    while (!fits(shape, g) && g.tokens > 1)
        g.tokens /= 2;
    return g;
}

/* Slices grow until the device is full, and then a round takes as many blocks as fit. */
static geometry spread(const qg_product_shape *shape, geometry g, uint32_t most_depth)
{
    g = fit_tokens(shape, g);
    while (g.slices < QG_MIN(shape->blocks, MOST_SLICES) &&
           (g.slices < 2 ||
            count_groups(shape, g) * g.threads < (uint64_t)shape->traits->units * UNIT_THREADS)) {
        geometry wider = g;
        wider.slices *= 2;
        wider.threads = QG_MAX(g.threads, wider.slices * GPU_TILE_ROWS);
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

/* Every work-group stages for itself, so they should be large. */
static geometry choose_fused(const qg_product_shape *shape, geometry g)
{
    uint32_t staged = shape->tokens * shape->blocks;

    if (shape->blocks > 8 && shape->traits->max_threads >= 2 * g.threads)
        g.threads *= 2;
    g = spread(shape, g, MOST_LONE_FUSED_BLOCKS);

    geometry larger = g;
    larger.threads *= 2;
    if (staged > FEW_FUSED_BLOCKS && fits(shape, larger) && unit_groups(shape, larger) == 1 &&
        (unit_groups(shape, g) > 1 ||
         (g.threads == g.slices * GPU_TILE_ROWS && g.threads < 8 * staged)))
        g = larger;

    bool hides_staging =
        unit_groups(shape, g) == 1 && (shape->tokens <= 2 || g.slices >= shape->blocks);
    uint32_t most_staged = hides_staging ? MOST_LONE_FUSED_BLOCKS : MOST_FUSED_BLOCKS;
    geometry fused = g;
    fused.is_fused = true;
    return staged <= most_staged && fits(shape, fused) ? fused : g;
}

static geometry choose_float(const qg_product_shape *shape, uint32_t threads)
{
    geometry g = {.threads = threads,
                  .tiles = 1,
                  .slices = 1,
                  .depth = 1,
                  .tokens = QG_MIN(shape->tokens, 8)};

    if (shape->may_fuse && shape->tokens <= 4 &&
        (!shape->has_norm || shape->blocks <= MOST_NORMED_BLOCKS)) {
        geometry fused = choose_fused(shape, g);
        if (fused.is_fused)
            return fused;
    }
    if (g.tokens > 4) {
        g.tiles = 2; /* each activation that it reads then serves two rows */
        /* Eight tokens of F32 leave shared memory for few slices, which may leave units idle. */
        if (4 * count_groups(shape, spread(shape, g, 1)) < 3 * shape->traits->units)
            g.tokens = 4;
    }
    return spread(shape, g, g.tokens > 2 ? 2 : MOST_DEPTH);
}

/* One kernel serves every case, since compiling takes longest there. */
static geometry choose_emulated(const qg_product_shape *shape, uint32_t threads)
{
    geometry g = {.threads = threads,
                  .tiles = shape->is_q8 ? 1 : 2,
                  .slices = 4,
                  .depth = shape->is_q8 ? 2 : 1,
                  .tokens = shape->is_q8 ? 2 : 4,
                  .is_ahead = shape->is_q8};

    return fit_tokens(shape, g);
}

static void apply(const qg_product_shape *shape, geometry g, qg_step *step)
{
    const qg_traits *traits = shape->traits;
    uint32_t *constants = step->spec.constants;
    qg_launch *launch = &step->launch;

    launch->groups = (uint32_t)count_groups(shape, g);
    launch->threads = g.threads;
    launch->shared_bytes = shared_bytes(shape, g);
    launch->params[P_GROUP_TOKENS] = g.tokens;
    launch->params[P_TOKEN_GROUPS] = DIVIDE_UP(shape->tokens, g.tokens);
    launch->params[P_PARTIALS_AT] = sums_start(shape, g) / 16;
    launch->params[P_ROUND_BLOCKS] = round_blocks(shape, g);
    if (g.has_matrices) {
        step->spec.name = "product_matrix";
        if (g.tokens <= 8 && !g.is_ahead && unit_groups(shape, g) * g.threads > ROOMY_THREADS)
            constants[C_UNIT_GROUPS] = 2;
    }
    if (g.is_fused)
        constants[C_FUSED] = staging_items(shape, g) <= g.threads ? FUSED_ONCE : FUSED_IN_PASSES;
    else
        constants[C_DEPTH] =
            traits->emulated ? g.depth : DIVIDE_UP(round_blocks(shape, g), g.slices);
    constants[C_THREADS] = g.threads;
    constants[C_SLICES] = g.slices;
    constants[C_TILES] = g.tiles;
    constants[C_TOKENS] = token_room(g);
    constants[C_AHEAD] = g.is_ahead;
    if (!traits->sizes_shared_at_launch) {
        uint32_t bytes =
            traits->emulated ? MOST_SHARED_BYTES : QG_ROUND_UP(launch->shared_bytes, SHARED_STEP);
        constants[C_SHARED_QUADS] = QG_MIN(bytes, shared_limit(shape)) / 16;
    }
}

static geometry choose(qg_product_shape shape, const qg_step *step)
{
    uint32_t features = step->spec.features;

    shape.may_fuse &= (features & QG_HAS_DOT) && (features & QG_HAS_SHUFFLE);
    if (shape.traits->emulated)
        return choose_emulated(&shape, step->launch.threads);
    if (shape.is_q8)
        return qg_search_geometry(&shape, step->launch.threads, features & QG_HAS_TENSOR);
    return choose_float(&shape, step->launch.threads);
}

static void plan_portable(const qg_product_shape *shape, qg_step *step)
{
    apply(shape, choose(*shape, step), step);
}

const qg_family qg_portable_family = {
    .run_words = 4,
    .q8 = {"stage_q8", "product_q8", 4 * STAGED_Q8_WORDS},
    .unquantized = {"stage_float", "product_float", 4 * STAGED_FLOAT_WORDS},
    .plan = plan_portable,
};
