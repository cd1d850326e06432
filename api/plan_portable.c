/* Geometry of kernels/portable/product.h. */
#include "objects.h"
#include "packing.h"

#define MOST_SHARED_BYTES (48u << 10)
#define SHARED_STEP (8u << 10) /* where each size is another kernel to compile */
#define UNIT_THREADS 200u      /* that keep a unit's loads in flight */
#define FUSED_THREAD_PARTS 4u  /* more to stage, and a launch of its own is quicker */

typedef struct geometry {
    uint32_t threads;
    uint32_t tiles;
    uint32_t slices;
    uint32_t tokens;
    uint32_t step; /* tokens that a thread takes at once */
    bool is_fused;
} geometry;

/* Shared memory: [slice][token] activations, each slice's sums, the totals, the norm's factors. */
static uint32_t staged_bytes(const qg_product_shape *shape, geometry g)
{
    return g.slices * g.tokens * shape->staged_bytes;
}

static uint32_t shared_bytes(const qg_product_shape *shape, geometry g)
{
    uint32_t slice_words = g.tokens * g.tiles * g.threads / g.slices;
    return staged_bytes(shape, g) + 4 * ((g.slices + 1) * slice_words + QG_ROUND_UP(g.tokens, 4));
}

static uint32_t shared_limit(const qg_product_shape *shape)
{
    return QG_MIN(shape->traits->shared_bytes, MOST_SHARED_BYTES) / 16 * 16;
}

static uint32_t count_groups(const qg_product_shape *shape, geometry g)
{
    uint32_t rows = g.threads / g.slices * (shape->is_gated ? 1 : g.tiles);
    return DIVIDE_UP(shape->rows, rows) * DIVIDE_UP(shape->tokens, g.tokens);
}

static geometry choose(const qg_product_shape *shape, uint32_t threads)
{
    const qg_traits *traits = shape->traits;
    uint64_t wanted_threads = (uint64_t)traits->units * UNIT_THREADS;
    uint32_t most_slices = QG_MIN(traits->max_threads, 2 * threads) / GPU_TILE_ROWS;
    geometry g = {.threads = threads, .tiles = 2, .slices = 1, .tokens = QG_MIN(shape->tokens, 8)};

    g.step = g.tokens > 4 && !shape->is_q8 ? 8 : g.tokens > 2 ? 4 : g.tokens;
    if (traits->emulated) { /* one kernel serves every case, since compiling takes longest there */
        g.tokens = QG_MIN(g.tokens, 4);
        g.step = shape->is_q8 ? 1 : 4;
        most_slices = threads / GPU_TILE_ROWS;
    } else if (!shape->is_gated && (!shape->is_q8 ? g.tokens <= 2
                                                  : (uint64_t)shape->rows * shape->blocks *
                                                            DIVIDE_UP(shape->tokens, 8) <
                                                        2 * wanted_threads)) {
        g.tiles = 1;
    }
    if (!shape->is_q8) /* its threads have fewer bytes in flight */
        wanted_threads *= 2;
    while (2 * g.slices <= most_slices && g.slices < shape->blocks &&
           (uint64_t)count_groups(shape, g) * g.threads < wanted_threads) {
        geometry wider = g;
        wider.slices *= 2;
        wider.threads = QG_MAX(threads, wider.slices * GPU_TILE_ROWS);
        if (shared_bytes(shape, wider) > shared_limit(shape))
            break;
        g = wider;
    }
    while (shared_bytes(shape, g) > shared_limit(shape))
        g.tokens /= 2;
    g.is_fused = shape->may_fuse && !traits->emulated && shape->tokens <= 4 &&
                 shape->tokens * shape->blocks * 32 <= FUSED_THREAD_PARTS * g.threads;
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
    launch->params[P_PARTIALS_AT] = staged_bytes(shape, g) / 16;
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
    apply(shape, choose(shape, step->launch.threads), step);
}

const qg_family qg_portable_family = {
    .run_words = 4,
    .q8 = {"stage_q8", "product_q8", 4 * STAGED_Q8_WORDS},
    .unquantized = {"stage_float", "product_float", 4 * STAGED_FLOAT_WORDS},
    .plan = plan_portable,
};
