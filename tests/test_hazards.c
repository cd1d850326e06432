/* Kinds of fault that users of similar libraries have met. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "objects.h"
#include "suite.h"

static qg_weights *upload(const target *on, const uint8_t *blocks, size_t rows, size_t cols)
{
    qg_weights *weights = nullptr;

    assert_ok(qg_weights_upload(
        on->device, &(qg_weights_params){QG_Q4_K, rows, cols, blocks, rows * cols / 256 * 144},
        &weights));
    return weights;
}

static float *filled(size_t count, float value)
{
    float *values = allocate(count, sizeof *values);

    for (size_t i = 0; i < count; i++)
        values[i] = value;
    return values;
}

/* y for an x that is `value` throughout, given as floats or through Q8_1 blocks. The caller frees
 * it. */
static float *multiply_constant(const target *on, const qg_weights *weights, size_t batch,
                                float value, qg_type through)
{
    const qg_weights_info *info = qg_weights_describe(weights);
    qg_queue *queue = qg_device_queue(on->device);
    float *x = filled(batch * info->cols, value);
    float *y = filled(batch * info->rows, NAN);
    qg_view floats = {buffer_of(on, x, 4 * batch * info->cols)};
    qg_view blocks = {buffer_of(on, x, 4 * batch * info->cols), through};
    qg_view result = {buffer_of(on, y, 4 * batch * info->rows)};

    if (through != QG_F32)
        assert_ok(qg_convert(queue, &(qg_convert_params){floats, blocks, batch, info->cols}));
    assert_ok(qg_matmul(queue, &(qg_matmul_params){weights, blocks, result, batch}));
    read_buffer(on, result.buffer, y, 4 * batch * info->rows);
    qg_buffer_free(floats.buffer);
    qg_buffer_free(blocks.buffer);
    qg_buffer_free(result.buffer);
    free(x);
    return y;
}

static void assert_all(float *values, size_t count, float wanted)
{
    for (size_t i = 0; i < count; i++) {
        if (isnan(wanted) ? isfinite(values[i]) : values[i] != wanted)
            fail_msg("output %zu is %.1f instead of %.1f", i, values[i], wanted);
    }
    free(values);
}

static void no_f16_sum_or_scale_overflows(void **state)
{
    enum { ROWS = 33 };
    uint8_t blocks[ROWS * 144];

    fill_ones(blocks, ROWS);
    qg_weights *ones = upload(*state, blocks, ROWS, 256);
    for (size_t batch = 1; batch <= 9; batch += 8) {
        assert_all(multiply_constant(*state, ones, batch, 127, QG_F32), batch * ROWS, 32512);
        assert_all(multiply_constant(*state, ones, batch, 4064, QG_F32), batch * ROWS, 1040384);
        assert_all(multiply_constant(*state, ones, batch, 16646144, QG_F32), batch * ROWS,
                   4261412864.0f);
        assert_all(multiply_constant(*state, ones, batch, 4064, QG_Q8_1), batch * ROWS, 1040384);
        assert_all(multiply_constant(*state, ones, batch, 4064, QG_Q8_1_TAIL), batch * ROWS,
                   1040384);
        assert_all(multiply_constant(*state, ones, batch, 16646144, QG_Q8_1), batch * ROWS, NAN);
        assert_all(multiply_constant(*state, ones, batch, 0, QG_F32), batch * ROWS, 0);
        assert_all(multiply_constant(*state, ones, batch, 1e-38f, QG_F32), batch * ROWS, 0);
    }
    qg_weights_free(ones);
}

/* The bytes end where an unreadable page starts. */
typedef struct fenced {
    char *mapping;
    size_t length;
    void *bytes;
} fenced;

static fenced fence(const void *contents, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    fenced f = {.length = (DIVIDE_UP(bytes, page) + 1) * page};

    f.mapping = mmap(nullptr, f.length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(f.mapping != MAP_FAILED);
    assert_int_equal(mprotect(f.mapping + f.length - page, page, PROT_NONE), 0);
    f.bytes = memcpy(f.mapping + f.length - page - bytes, contents, bytes);
    return f;
}

static void an_upload_stops_at_the_last_row(void **state)
{
    uint8_t blocks[9 * 144];

    fill_ones(blocks, 9);
    fenced source = fence(blocks, sizeof blocks);
    qg_weights *ones = upload(*state, source.bytes, 3, 768);
    assert_all(multiply_constant(*state, ones, 1, 127, QG_F32), 3, 97536);
    qg_weights_free(ones);
    munmap(source.mapping, source.length);
}

static void kernels_stop_at_the_last_element(void **state)
{
    enum { ROWS = 3, COLS = 301 };
    const target *on = *state;
    float *ones = filled((size_t)ROWS * COLS, 1);
    size_t sizes[] = {sizeof(float[ROWS][COLS]), sizeof(float[COLS]), sizeof(float[ROWS])};
    fenced arrays[3];
    qg_view views[3] = {};

    for (size_t i = 0; i < 3; i++) {
        arrays[i] = fence(ones, sizes[i]);
        assert_ok(qg_buffer_wrap(on->device, arrays[i].bytes, sizes[i], &views[i].buffer));
    }
    for (int transposed = 0; transposed < 2; transposed++) {
        qg_weights *weights = nullptr;
        assert_ok(qg_weights_wrap(views[0], ROWS, COLS, transposed, &weights));
        assert_ok(
            qg_matmul(qg_device_queue(on->device),
                      &(qg_matmul_params){weights, views[1], views[2], 1, .accumulate = true}));
        for (size_t row = 0; row < ROWS; row++)
            assert_exactly(((float *)arrays[2].bytes)[row], 1 + (transposed + 1) * COLS);
        qg_weights_free(weights);
    }
    for (size_t i = 0; i < 3; i++) {
        qg_buffer_free(views[i].buffer);
        munmap(arrays[i].mapping, arrays[i].length);
    }
    free(ones);
}

static void offsets_pass_four_gigabytes(void **state)
{
    enum { ROWS = 932096, ROW_BLOCKS = 32 };

    if (!getenv("QUADRIGA_TEST_HUGE")) {
        print_message("needs 4.3 GB: set QUADRIGA_TEST_HUGE=1\n");
        skip();
    }
    uint8_t *blocks = allocate((size_t)ROWS * ROW_BLOCKS, 144);
    fill_ones(blocks + (size_t)(ROWS - 1) * ROW_BLOCKS * 144, ROW_BLOCKS);
    qg_weights *weights = upload(*state, blocks, ROWS, 8192);
    float *y = multiply_constant(*state, weights, 1, 127, QG_F32);
    assert_exactly(y[ROWS - 1], 1040384);
    assert_all(y, ROWS - 1, 0);
    qg_weights_free(weights);
    free(blocks);
}

/* 144 MiB, where Vulkan promises 128. Rows differ by their factor d, so a wrong offset shows. */
static void weights_outgrow_a_binding(void **state)
{
    enum { ROWS = 65536, ROW_BLOCKS = 16 };
    uint8_t *blocks = allocate((size_t)ROWS * ROW_BLOCKS, 144);

    fill_ones(blocks, (size_t)ROWS * ROW_BLOCKS);
    for (size_t i = 0; i < (size_t)ROWS * ROW_BLOCKS; i++) {
        size_t row = i / ROW_BLOCKS;
        set_element(QG_F16, blocks + i * 144, 0, (double)(1 + row % 13));
    }
    qg_weights *weights = upload(*state, blocks, ROWS, 4096);
    float *y = multiply_constant(*state, weights, 1, 127, QG_F32);
    for (size_t row = 0; row < ROWS; row++)
        assert_exactly(y[row], 520192 * (1 + 2 * (row % 13)));
    free(y);
    qg_weights_free(weights);
    free(blocks);
}

/* Any device cuts weights into shards, and tokens into chunks, once its limit is low enough. */
static void small_bindings_change_no_result(void **state)
{
    static const projection_settings cases[] = {
        {{QG_Q4_K}, .bias = true, .accumulate = true, .y_type = QG_F16},
        {{QG_Q4_K, QG_Q4_K}, .gated = true, .ragged = true},
        {{QG_Q4_K, QG_Q6_K}, .gated = true},
        {{QG_F16}, .options = {.in_place = true}},
    };
    target on = *(target *)*state;

    assert_ok(qg_device_open(&(qg_device_params){on.name}, &on.device));
    on.device->described.traits.max_binding = 20000;
    for (size_t i = 0; i < COUNT(cases); i++) {
        projection_settings s = cases[i];
        trial t;
        s.rows = 201;
        s.cols = 512;
        s.batch = 23;
        s.norm = true;
        make_projection(&s, SEED, &t);
        assert_trial(&t, &on);
        trial_free(&t);
    }
    qg_device_close(on.device);
}

static void an_output_may_not_overlap_its_input(void **state)
{
    const target *on = *state;
    qg_queue *queue = qg_device_queue(on->device);
    uint8_t *blocks = allocate(256, 144);
    float *values = filled(2048, 127);

    fill_ones(blocks, 256);
    qg_weights *ones = upload(on, blocks, 256, 256);
    qg_view x = {buffer_of(on, values, 8192)};
    qg_view gain = {x.buffer, .offset = 7168};
    for (size_t offset = 0; offset <= 1020; offset += 340) {
        qg_view y = {x.buffer, .offset = offset};
        assert_fails(qg_matmul(queue, &(qg_matmul_params){ones, x, y, 1, gain}), QG_INVALID,
                     "y overlaps x");
        assert_fails(qg_gated(queue, &(qg_gated_params){ones, ones, y, x, 1, gain}), QG_INVALID,
                     "y overlaps x");
        assert_fails(
            qg_convert(queue, &(qg_convert_params){x, {x.buffer, QG_Q8_1, offset}, 1, 256}),
            QG_INVALID, "y overlaps x");
    }
    assert_fails(qg_matmul(queue, &(qg_matmul_params){ones, x, gain, 1, gain}), QG_INVALID,
                 "y overlaps gain");
    assert_fails(qg_matmul(queue, &(qg_matmul_params){ones, x, gain, 1, .bias = gain}), QG_INVALID,
                 "y overlaps bias");
    assert_fails(
        qg_matmul_group(queue, (qg_matmul_params[]){{ones, x, gain, 1}, {ones, .y = gain}}, 2),
        QG_INVALID, "overlaps y");

    /* Rows that only interleave are apart. */
    x.stride = 2048;
    assert_ok(qg_matmul(queue, &(qg_matmul_params){ones, x, {x.buffer, QG_F32, 1024, 2048}, 4}));
    read_buffer(on, x.buffer, values, 8192);
    for (size_t i = 0; i < 2048; i++)
        assert_exactly(values[i], i / 256 % 2 ? 32512 : 127);
    qg_buffer_free(x.buffer);
    qg_weights_free(ones);
    free(values);
    free(blocks);
}

static size_t count_rounds(const target *on)
{
    return on->info->emulated ? 20 : 1000;
}

/* One product writes the weights of the next: W = (round + 1) * I * I, and then y += W * 1. */
static void weights_are_read_after_they_are_written(void **state)
{
    enum { SIDE = 64 };
    const target *on = *state;
    qg_queue *queue = qg_device_queue(on->device);
    float identity[SIDE][SIDE] = {};
    float *ones = filled(SIDE, 1);
    float *sums = filled(SIDE, 0);
    qg_weights *fixed = nullptr;
    qg_weights *changing = nullptr;

    for (size_t i = 0; i < SIDE; i++)
        identity[i][i] = 1;
    assert_ok(qg_weights_upload(
        on->device, &(qg_weights_params){QG_F32, SIDE, SIDE, identity, sizeof identity}, &fixed));
    qg_view step = {buffer_of(on, identity, sizeof identity)};
    qg_view stored = {buffer_of(on, (uint16_t[SIDE * SIDE]){}, sizeof identity / 2), QG_F16};
    qg_view x = {buffer_of(on, ones, sizeof(float[SIDE]))};
    qg_view y = {buffer_of(on, sums, sizeof(float[SIDE]))};
    assert_ok(qg_weights_wrap(stored, SIDE, SIDE, false, &changing));

    assert_ok(qg_program_begin(queue)); /* a program leaves no gap between the launches */
    for (size_t round = 0; round < count_rounds(on); round++) {
        assert_ok(
            qg_matmul(queue, &(qg_matmul_params){fixed, step, stored, SIDE, .accumulate = true}));
        assert_ok(qg_matmul(queue, &(qg_matmul_params){changing, x, y, 1, .accumulate = true}));
    }
    qg_program *program = nullptr;
    assert_ok(qg_program_end(queue, &program));
    assert_ok(qg_program_run(program));
    read_buffer(on, y.buffer, sums, sizeof(float[SIDE]));
    assert_all(sums, SIDE, (float)(count_rounds(on) * (count_rounds(on) + 1)) / 2);
    free(ones);
}

static void fresh_weights_are_complete_when_used(void **state)
{
    enum { ROWS = 64 };
    const target *on = *state;
    uint8_t blocks[ROWS * 144];

    fill_ones(blocks, ROWS);
    for (size_t round = 0; round < count_rounds(on); round++) {
        for (size_t row = 0; row < ROWS; row++)
            set_element(QG_F16, blocks + row * 144, 0, (double)(1 + round % 100));
        qg_weights *weights = upload(on, blocks, ROWS, 256);
        assert_all(multiply_constant(on, weights, 1, 127, QG_F32), ROWS,
                   (float)(32512 * (1 + 2 * (round % 100))));
        qg_weights_free(weights);
    }
}

/* Each product reads the one before's output, and overwrites that one's input. */
static void a_chain_of_products_sees_every_result(void **state)
{
    enum { SIDE = 1024 };
    const target *on = *state;
    qg_queue *queue = qg_device_queue(on->device);
    matrix m = matrix_random(QG_Q4_K, SIDE, SIDE, (matrix_options){}, &(random_source){SEED});
    device_matrix placed = {};

    assert_ok(matrix_upload(&m, on->device, &placed));
    for (size_t batch = 1; batch <= 5; batch += 4) {
        size_t bytes = batch * sizeof(float[SIDE]);
        float *results[2] = {filled(batch * SIDE, 1), filled(batch * SIDE, 1)};
        qg_view gain = {buffer_of(on, results[0], bytes)};
        for (size_t is_recorded = 0; is_recorded < 2; is_recorded++) {
            qg_view sides[2] = {{buffer_of(on, results[1], bytes)},
                                {buffer_of(on, results[1], bytes)}};
            qg_program *program = nullptr;
            assert_ok(is_recorded ? qg_program_begin(queue) : QG_OK);
            for (size_t i = 0; i < count_rounds(on) / 5; i++) {
                assert_ok(qg_matmul(queue, &(qg_matmul_params){placed.weights, sides[i % 2],
                                                               sides[1 - i % 2], batch, gain,
                                                               .accumulate = true}));
                assert_ok(is_recorded ? QG_OK : qg_queue_finish(queue));
            }
            assert_ok(is_recorded ? qg_program_end(queue, &program) : QG_OK);
            assert_ok(is_recorded ? qg_program_run(program) : QG_OK);
            read_buffer(on, sides[0].buffer, results[is_recorded], bytes);
        }
        assert_true(isfinite(results[0][0]) && results[0][0] != 1);
        assert_memory_equal(results[0], results[1], bytes);
        free(results[0]);
        free(results[1]);
    }
    matrix_unload(&placed);
    matrix_free(&m);
}

const test hazard_tests[] = {
    TEST(no_f16_sum_or_scale_overflows, EACH_VARIANT),
    TEST(an_upload_stops_at_the_last_row, EACH_VARIANT),
    TEST(kernels_stop_at_the_last_element, EACH_VARIANT, "cpu"),
    TEST(offsets_pass_four_gigabytes, EACH_DEVICE),
    TEST(weights_outgrow_a_binding, EACH_DEVICE),
    TEST(small_bindings_change_no_result, EACH_DEVICE),
    TEST(an_output_may_not_overlap_its_input, EACH_DEVICE),
    TEST(weights_are_read_after_they_are_written, EACH_VARIANT),
    TEST(fresh_weights_are_complete_when_used, EACH_DEVICE),
    TEST(a_chain_of_products_sees_every_result, EACH_VARIANT),
    {},
};
