#include "cpu/kernel.h"
#include "objects.h"

#define PLAIN_THREADS 128u
#define CPU_CHUNK_ITEMS 256u
#define CPU_CHUNKS 4u /* for each thread */
#define LANE_FEATURES (QG_HAS_DOT | QG_HAS_SHUFFLE)

/* A device uses the first of its backend's rows that it has the features for. */
static const qg_variant variants[] = {
    {"tensor-bulk", &qg_cuda_backend, LANE_FEATURES | QG_HAS_TENSOR | QG_HAS_BULK_COPY,
     GPU_TILE_ROWS, &qg_tensor_family},
    {"tensor", &qg_cuda_backend, LANE_FEATURES | QG_HAS_TENSOR, GPU_TILE_ROWS, &qg_tensor_family},
    {"dp4a", &qg_cuda_backend, LANE_FEATURES, GPU_TILE_ROWS, &qg_portable_family},

    {"matrix", &qg_vulkan_backend, LANE_FEATURES | QG_HAS_TENSOR, GPU_TILE_ROWS,
     &qg_portable_family},
    {"dot-shuffle", &qg_vulkan_backend, LANE_FEATURES, GPU_TILE_ROWS, &qg_portable_family},
    {"shuffle", &qg_vulkan_backend, QG_HAS_SHUFFLE, GPU_TILE_ROWS, &qg_portable_family},
    {"basic", &qg_vulkan_backend, 0, GPU_TILE_ROWS, &qg_portable_family},

    {"matrix", &qg_opencl_backend, LANE_FEATURES | QG_HAS_TENSOR, GPU_TILE_ROWS,
     &qg_portable_family},
    {"dot-shuffle", &qg_opencl_backend, LANE_FEATURES, GPU_TILE_ROWS, &qg_portable_family},
    {"dot", &qg_opencl_backend, QG_HAS_DOT, GPU_TILE_ROWS, &qg_portable_family},
    {"shuffle", &qg_opencl_backend, QG_HAS_SHUFFLE, GPU_TILE_ROWS, &qg_portable_family},
    {"basic", &qg_opencl_backend, 0, GPU_TILE_ROWS, &qg_portable_family},

    {"avx512", &qg_cpu_backend, QG_HAS_AVX2 | QG_HAS_AVX512_VNNI, 16, &qg_cpu_family},
    {"avx2", &qg_cpu_backend, QG_HAS_AVX2, 8, &qg_cpu_family},
    {"neon", &qg_cpu_backend, QG_HAS_DOT, 4, &qg_cpu_family},
    {"plain", &qg_cpu_backend, 0, 4, &qg_cpu_family},
};

const qg_variant *qg_next_variant(const qg_backend *backend, const qg_traits *traits,
                                  const qg_variant *previous)
{
    for (const qg_variant *row = previous ? previous + 1 : variants;
         row < variants + QG_COUNT(variants); row++) {
        if (row->backend == backend && (row->features & ~traits->features) == 0)
            return row;
    }
    return nullptr;
}

qg_step qg_plain_step(const qg_variant *variant, const qg_traits *traits, const char *name)
{
    qg_step step = {.spec = {.name = name, .features = variant->features}};

    if (variant->family == &qg_cpu_family)
        return step;
    step.spec.features =
        (variant->features & LANE_FEATURES) | (traits->features & QG_HAS_INLINE_PTX);
    step.launch.threads = PLAIN_THREADS;
    while (step.launch.threads > traits->max_threads)
        step.launch.threads /= 2;
    step.spec.constants[C_THREADS] = step.launch.threads;
    step.spec.constants[C_SHARED_QUADS] = 1;
    step.spec.constants[C_UNIT_GROUPS] = 1;
    step.spec.constants[C_TILES] = 1;
    step.spec.constants[C_SLICES] = 1;
    step.spec.constants[C_TOKENS] = 1;
    return step;
}

/* See kernels/portable/confirm_matrices.h. */
qg_status qg_confirm_variant(qg_device *device, bool *is_sound)
{
    const qg_variant *variant = device->variant;
    qg_queue *queue = device->default_queue;
    uint32_t wrong[MATRIX_LANES];
    qg_binding result = {&queue->scratch, 0, sizeof wrong};

    *is_sound = true;
    if (variant->family != &qg_portable_family || !(variant->features & QG_HAS_TENSOR))
        return QG_OK;

    qg_step step = {
        .spec = {"confirm_matrices",
                 .features = variant->features | (device->traits->features & QG_HAS_INLINE_PTX),
                 .constants = {[C_THREADS] = MATRIX_LANES, [C_SHARED_QUADS] = 2 * MATRIX_LANES}},
        .launch = {.groups = 1,
                   .threads = MATRIX_LANES,
                   .shared_bytes = 32 * MATRIX_LANES,
                   .slots = {[SLOT_Y] = result}}};
    QG_TRY(qg_conclude(queue, "checking its matrices", qg_emit(queue, &step)));
    QG_TRY(device->backend->read(device->state, queue->stream, result, wrong));
    for (size_t lane = 0; lane < MATRIX_LANES; lane++)
        *is_sound &= wrong[lane] == 0;
    return QG_OK;
}

void qg_spread_over_x(const qg_variant *variant, uint32_t tokens, uint32_t cols, qg_step *step)
{
    uint64_t parts =
        (uint64_t)tokens * (cols / SUB_COLS) * (variant->features & QG_HAS_SHUFFLE ? 4 : 1);

    step->launch.params[P_TOKENS] = tokens;
    step->launch.params[P_BLOCKS] = DIVIDE_UP(cols, BLOCK_COLS);
    if (variant->family == &qg_cpu_family) {
        step->launch.groups = tokens * step->launch.params[P_BLOCKS];
    } else {
        step->launch.groups = (uint32_t)DIVIDE_UP(parts, step->launch.threads);
    }
}

void qg_spread_items(uint64_t items, qg_step *step)
{
    step->launch.groups = (uint32_t)DIVIDE_UP(items, QG_MAX(step->spec.constants[C_THREADS], 1));
    if (step->spec.constants[C_THREADS] == 0)
        step->launch.threads = items > CPU_CHUNK_ITEMS ? CPU_CHUNKS : 1;
}

void qg_spread_groups(uint64_t items, uint32_t shared_words, qg_step *step)
{
    step->launch.groups = (uint32_t)items;
    if (step->spec.constants[C_THREADS] == 0) {
        step->launch.threads = CPU_CHUNKS;
        return;
    }
    step->launch.shared_bytes = 4 * shared_words;
    step->spec.constants[C_SHARED_QUADS] = DIVIDE_UP(shared_words, 4);
}

void qg_spread_blocks(uint64_t blocks, uint32_t block_words, qg_step *step)
{
    uint32_t threads = QG_MIN(step->launch.threads, BLOCK_COLS / 4);

    step->launch.threads = step->spec.constants[C_THREADS] = threads;
    qg_spread_groups(threads ? blocks : DIVIDE_UP(blocks, QG_CPU_CODEC_BLOCKS), block_words, step);
}

void qg_set_mode(const qg_traits *traits, uint32_t mode, qg_step *step)
{
    step->launch.params[P_MODE] = mode;
    if (!traits->emulated && step->spec.constants[C_THREADS] != 0)
        step->spec.constants[C_MODE] = mode;
}
