/* Chooses the geometry of a portable q8 product by estimating the time of each that fits. No choice
 * reaches the bits. The constants are microseconds, fitted to a sweep of shapes on an H100. */
#include <math.h>
#include <string.h>

#include "portable_geometry.h"

#define MOST_THREADS 512u /* for up to two tokens; more need the registers of half as many */
#define MOST_LANES 128u
#define MOST_FUSED_DEPTH 64u
#define MOST_FUSED_TOKENS 8u
#define MOST_REGISTERS 270u /* of a thread, which may spill a few */
#define UNIT_REGISTERS 65536u
#define REMEMBERED 64u

/* A turn, which is one block in each of 128 threads. */
#define DOT_TURN 0.133f
#define DOT_TOKEN 0.099f
#define MATRIX_WORD 0.0119f
#define MATRIX_TOKEN 0.029f
#define SLICED_MATRIX_TOKEN 0.035f
#define ALONE_SHARE 0.73f /* of a turn, that a work-group needs with a unit to itself */
#define AHEAD_SHARE 1.05f

#define LATENCY 0.62f
#define MEMORY_BYTE 4.63e-5f /* for one unit */
#define CACHE_BYTE 5.6e-6f
#define STAGE_LAUNCH 3.4f
#define OVERLAPPED_STAGE_LAUNCH 1.2f
#define STAGING_PASS 0.39f
#define STAGING_ITEM 0.99e-3f
#define BLOCK_SUM 0.044f
#define OUTPUT 0.53e-3f

static uint32_t count_registers(const qg_product_shape *shape, geometry g)
{
    uint32_t room = token_room(g);
    uint32_t held = shape->format->block_words * (g.is_ahead ? 2 : 1);

    if (!g.has_matrices)
        return held + (room > 2 ? 74 : 26 + 12 * room);
    return held + (room > 8 ? 78 + 3 * room : 84) + (g.is_ahead ? 20 : 0);
}

static float estimate_turn(const qg_product_shape *shape, geometry g)
{
    float room = (float)token_room(g);

    if (!g.has_matrices)
        return DOT_TURN + DOT_TOKEN * room;
    return MATRIX_WORD * (float)shape->format->block_words +
           (g.slices > 1 ? SLICED_MATRIX_TOKEN : MATRIX_TOKEN) * room;
}

static float estimate_staging(const qg_product_shape *shape, geometry g, float waves)
{
    uint32_t items = QG_MAX(staging_items(shape, g), g.threads);
    uint32_t passes = DIVIDE_UP(items, g.threads);

    if (!g.is_fused)
        return shape->traits->features & QG_HAS_OVERLAP ? OVERLAPPED_STAGE_LAUNCH : STAGE_LAUNCH;
    return STAGING_PASS * waves * (float)passes +
           STAGING_ITEM * (float)unit_groups(shape, g) * (float)items;
}

/* Arithmetic, one work-group's chain of turns, memory and cache each set a floor, and they overlap
 * only in part. */
static float estimate(const qg_product_shape *shape, geometry g, uint32_t resident_groups)
{
    float groups = (float)unit_groups(shape, g);
    float waves = ceilf(groups / (float)resident_groups);
    float blocks = (float)shape->blocks;
    float turns = ceilf(blocks / (float)g.slices);
    float lanes = (float)g.threads / (float)g.slices;
    float room = (float)token_room(g);
    float row_bytes = 4 * (float)shape->format->block_words * blocks;
    float staged_bytes = g.is_fused ? 0 : room * (float)shape->staged_bytes * blocks;
    float work = turns * estimate_turn(shape, g);

    float arithmetic = groups * (float)g.threads / 128 * work * (g.is_ahead ? AHEAD_SHARE : 1);
    float chain = waves * (ALONE_SHARE * work + LATENCY * (g.is_ahead ? 1 : turns));
    float memory = MEMORY_BYTE * (float)shape->rows * (shape->is_gated ? 2.0f : 1.0f) * row_bytes /
                   (float)shape->traits->units;
    float cache = CACHE_BYTE * groups * (lanes * row_bytes + staged_bytes);

    return sqrtf(arithmetic * arithmetic + chain * chain + memory * memory + cache * cache) +
           estimate_staging(shape, g, waves) + waves * (BLOCK_SUM * blocks + OUTPUT * lanes * room);
}

typedef struct choice {
    geometry geometry;
    float time;
} choice;

static void consider(const qg_product_shape *shape, geometry g, choice *best)
{
    uint32_t registers = count_registers(shape, g);
    uint32_t resident_groups = UNIT_REGISTERS / (g.threads * QG_MIN(registers, 256));

    g.depth = g.is_fused ? QG_MIN(DIVIDE_UP(shape->blocks, g.slices), MOST_FUSED_DEPTH) : 1;
    while (g.depth > 1 && !fits(shape, g))
        g.depth /= 2;
    if (!fits(shape, g) || registers > MOST_REGISTERS || resident_groups == 0 ||
        count_groups(shape, g) > INT32_MAX ||
        (g.is_fused && (!shape->may_fuse || g.tokens > MOST_FUSED_TOKENS)) ||
        (g.is_ahead && g.slices >= shape->blocks))
        return;

    float time = estimate(shape, g, resident_groups);
    if (time < best->time)
        *best = (choice){g, time};
}

static void consider_tokens(const qg_product_shape *shape, geometry g, choice *best)
{
    uint32_t least_lanes = g.has_matrices ? MATRIX_LANES : GPU_TILE_ROWS;

    for (; g.threads <= MOST_THREADS / (g.tokens > 2 ? 2 : 1); g.threads *= 2) {
        for (g.slices = DIVIDE_UP(g.threads, MOST_LANES); g.slices * least_lanes <= g.threads;
             g.slices *= 2) {
            for (uint32_t way = 0; way < 4; way++) {
                g.is_fused = way & 1;
                g.is_ahead = way >> 1;
                consider(shape, g, best);
            }
        }
    }
}

static geometry search(const qg_product_shape *shape, uint32_t threads, bool may_use_matrices)
{
    static const uint32_t most_tokens[] = {1, 2, 3, 4, 8, 16, 24, 32};
    choice best = {{threads, 1, 1, 1, 1}, INFINITY};

    for (size_t i = 0; i < QG_COUNT(most_tokens); i++) {
        uint32_t groups = DIVIDE_UP(shape->tokens, most_tokens[i]);
        geometry g = {.threads = threads,
                      .tiles = 1,
                      .tokens = DIVIDE_UP(shape->tokens, groups),
                      .has_matrices = may_use_matrices && most_tokens[i] >= 8};
        if (g.has_matrices || most_tokens[i] <= 8)
            consider_tokens(shape, g, &best);
    }
    return best.geometry;
}

/* A search takes longer than a launch, so its result is remembered. */
geometry qg_search_geometry(const qg_product_shape *shape, uint32_t threads, bool may_use_matrices)
{
    const qg_traits *traits = shape->traits;
    const uint32_t key[] = {
        shape->rows,     shape->blocks,       shape->tokens,       shape->format->block_words,
        shape->is_gated, shape->may_fuse,     may_use_matrices,    traits->features,
        traits->units,   traits->max_threads, traits->shared_bytes};
    static thread_local struct {
        uint32_t key[QG_COUNT(key)];
        geometry geometry;
    } remembered[REMEMBERED];
    uint32_t hash = 0;

    for (size_t i = 0; i < QG_COUNT(key); i++)
        hash = (hash + key[i]) * 0x9E3779B9u;
    size_t at = hash / (UINT32_MAX / REMEMBERED + 1);
    if (memcmp(remembered[at].key, key, sizeof key) != 0) {
        memcpy(remembered[at].key, key, sizeof key);
        remembered[at].geometry = search(shape, threads, may_use_matrices);
    }
    return remembered[at].geometry;
}
