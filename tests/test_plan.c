/* The portable planner, for devices that are not here. */
#include <string.h>

#include "objects.h"
#include "packing.h"
#include "suite.h"

#define PICK(source, ...)                                                                          \
    (const uint32_t[]){__VA_ARGS__}[random_bits(source) % COUNT(((const uint32_t[]){__VA_ARGS__}))]

static qg_step plan(const qg_product_shape *shape)
{
    const qg_variant variant = {.features = shape->traits->features, .family = &qg_portable_family};
    qg_step step = qg_plain_step(&variant, shape->traits, "product");

    step.spec.features |= variant.features;
    qg_portable_family.plan(shape, &step);
    return step;
}

static void assert_can_launch(const qg_product_shape *shape, const qg_step *step)
{
    const uint32_t *constants = step->spec.constants;
    const qg_launch *launch = &step->launch;
    bool has_matrices = strcmp(step->spec.name, "product_matrix") == 0;
    uint32_t lanes = launch->threads / constants[C_SLICES];
    uint32_t rows = lanes * constants[C_TILES] / (shape->is_gated ? 2 : 1);
    uint32_t tokens = launch->params[P_GROUP_TOKENS];
    uint32_t round_blocks = launch->params[P_ROUND_BLOCKS];

    assert_in_range(launch->threads, 1, shape->traits->max_threads);
    assert_in_range(16 * constants[C_SHARED_QUADS], launch->shared_bytes,
                    shape->traits->shared_bytes);
    assert_in_range(tokens, 1, constants[C_TOKENS]);
    assert_in_range(constants[C_TOKENS], 1, MIN(lanes, has_matrices ? 32 : 8));
    assert_int_equal(lanes % (has_matrices ? MATRIX_LANES : GPU_TILE_ROWS), 0);
    assert_int_equal(launch->groups,
                     DIVIDE_UP(shape->rows, rows) * DIVIDE_UP(shape->tokens, tokens));
    assert_true(round_blocks == shape->blocks || round_blocks % constants[C_SLICES] == 0);
    assert_true(constants[C_FUSED] ? shape->may_fuse
                                   : constants[C_DEPTH] * constants[C_SLICES] >= round_blocks);
    assert_true(!has_matrices || (shape->is_q8 && (shape->traits->features & QG_HAS_TENSOR)));
}

static void every_plan_can_launch([[maybe_unused]] void **state)
{
    const uint32_t lanes = QG_HAS_DOT | QG_HAS_SHUFFLE;
    random_source source = {SEED};

    for (size_t i = 0; i < 20000; i++) {
        qg_traits traits = {.features = PICK(&source, 0, lanes, lanes | QG_HAS_TENSOR)};
        qg_format format = {.block_words = PICK(&source, 33, 36, 53, 68, 72)};
        qg_product_shape shape = {&traits, &format, GPU_TILE_ROWS};

        traits.units = PICK(&source, 1, 10, 32, 132, 304);
        traits.max_threads = PICK(&source, 64, 128, 256, 1024);
        traits.shared_bytes = PICK(&source, 16, 32, 48, 227) << 10;
        shape.rows = PICK(&source, 1, 33, 896, 4097, 50257, 262144);
        shape.blocks = PICK(&source, 1, 3, 16, 19, 56, 116, 4096);
        shape.tokens = PICK(&source, 1, 2, 3, 5, 9, 17, 33, 100, 2048);
        shape.is_q8 = PICK(&source, 0, 1, 1);
        shape.is_gated = PICK(&source, 0, 1);
        shape.may_fuse = PICK(&source, 0, 1);
        shape.staged_bytes = 4 * (shape.is_q8 ? STAGED_Q8_WORDS : STAGED_FLOAT_WORDS);

        qg_step searched = plan(&shape);
        qg_step remembered = plan(&shape);
        assert_can_launch(&shape, &searched);
        assert_memory_equal(searched.spec.constants, remembered.spec.constants,
                            sizeof searched.spec.constants);
    }
}

/* An emulated device has one geometry. Passed off as a GPU, it runs those that the search finds:
 * fused in one pass and in several, with its tokens split, and with a stage. */
static void searched_geometries_keep_the_bits(void **state)
{
    static const projection_settings shapes[] = {
        {{QG_Q4_K}, .rows = 100, .cols = 1536, .batch = 3, .norm = true},
        {{QG_Q4_K}, .rows = 300, .cols = 9728, .batch = 1},
        {{QG_Q4_K, QG_Q4_K}, .rows = 700, .cols = 2816, .batch = 11, .norm = true, .gated = true},
    };
    const target *on = *state;
    qg_device *as_gpu = nullptr;

    assert_ok(qg_device_open(&(qg_device_params){on->name}, &as_gpu));
    as_gpu->described.traits.emulated = false;
    as_gpu->described.traits.units = 20;
    for (size_t i = 0; i < COUNT(shapes); i++) {
        outcome usual;
        outcome searched;
        trial t;
        make_projection(&shapes[i], SEED, &t);
        assert_ok(trial_run(&t, on->device, &usual));
        assert_ok(trial_run(&t, as_gpu, &searched));
        assert_verdict(trial_judge(&t, &searched), on->name);
        assert_memory_equal(searched.arrays[ARRAY_Y], usual.arrays[ARRAY_Y],
                            t.arrays[ARRAY_Y].bytes);
        outcome_free(&usual);
        outcome_free(&searched);
        trial_free(&t);
    }
    qg_device_close(as_gpu);
}

const test plan_tests[] = {
    TEST(every_plan_can_launch, ONCE),
    TEST(searched_geometries_keep_the_bits, EACH_DEVICE, "vulkan"),
    {},
};
