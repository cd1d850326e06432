/* Geometry of the CPU products. */
#include "cpu/kernel.h"
#include "objects.h"

/* Row blocks times sweeps, between two looks at the other threads. */
#define CHUNK_WORK (1u << 11)
#define MOST_CHUNKS 128u
/* An item's activations should stay in a core's L2 cache, but each item reads its weights anew. */
#define STAGED_CACHE_BYTES (512u << 10)
#define LEAST_ITEM_TOKENS 32u
#define TOKEN_STEP 8u /* what the widest pass takes */

static void plan_cpu(const qg_product_shape *shape, qg_step *step)
{
    uint32_t fitting =
        STAGED_CACHE_BYTES / (shape->blocks * shape->staged_bytes) / TOKEN_STEP * TOKEN_STEP;
    uint32_t most = QG_MIN(QG_MAX(fitting, LEAST_ITEM_TOKENS), QG_CPU_ITEM_TOKENS);
    uint32_t tokens =
        QG_ROUND_UP(DIVIDE_UP(shape->tokens, DIVIDE_UP(shape->tokens, most)), TOKEN_STEP);
    uint32_t item_rows = shape->tile_rows * (shape->is_gated ? 1 : QG_CPU_ITEM_TILES);
    uint64_t work = (uint64_t)shape->rows * shape->blocks * DIVIDE_UP(shape->tokens, 4);

    step->launch.threads = (uint32_t)QG_MIN(work / shape->traits->units / CHUNK_WORK, MOST_CHUNKS);
    /* A chunk's rows are read along lines there, which should be long. */
    if (shape->layout == LAYOUT_COLUMNS)
        step->launch.threads = QG_MIN(step->launch.threads, shape->tokens);
    step->launch.params[P_GROUP_TOKENS] = tokens;
    step->launch.groups = DIVIDE_UP(shape->rows, item_rows) * DIVIDE_UP(shape->tokens, tokens);
}

const qg_family qg_cpu_family = {
    .run_words = 1,
    .q8 = {"stage_q8", "product_q8", sizeof(qg_cpu_staged_q8) + sizeof(float)},
    .unquantized = {"stage_float", "product_float", sizeof(qg_cpu_staged_float) + sizeof(float)},
    .plan = plan_cpu,
};
