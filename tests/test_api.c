/* Devices, queues, programs, and the errors of bad calls. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"
#include "suite.h"

static const projection_settings small = {
    {QG_Q4_K}, .rows = 40, .cols = 512, .batch = 3, .norm = true};

/* A trial on a device of its own, so that closing it also tests freeing what is left. */
typedef struct bench {
    qg_device *device;
    qg_queue *queue;
    trial trial;
    placement placed;
    qg_matmul_params call;
} bench;

static void open_bench(void **state, bench *b)
{
    assert_ok(qg_device_open(&(qg_device_params){((target *)*state)->name}, &b->device));
    b->queue = qg_device_queue(b->device);
    make_projection(&small, SEED, &b->trial);
    assert_ok(trial_place(&b->trial, b->device, &b->placed));
    projection_entries(&b->trial, &b->placed, &b->call);
}

static void close_bench(bench *b)
{
    qg_device_close(b->device);
    trial_free(&b->trial);
}

static void assert_output(const bench *b, bool is_written)
{
    const array *y = &b->trial.arrays[ARRAY_Y];
    outcome result = {};

    assert_ok(trial_collect(&b->trial, &b->placed, &result));
    if (is_written)
        assert_verdict(trial_judge(&b->trial, &result), "output");
    else
        assert_memory_equal(result.arrays[ARRAY_Y], y->data, y->bytes);
    outcome_free(&result);
}

static void device_names_are_checked([[maybe_unused]] void **state)
{
    static const char *const malformed[] = {
        "", "gpu", "cuda:", "cuda:-1", "cpu:0x", "cuda:99999999999", "CPU"};
    qg_device *device = nullptr;

    for (size_t i = 0; i < COUNT(malformed); i++)
        assert_fails(qg_device_open(&(qg_device_params){malformed[i]}, &device), QG_INVALID,
                     "a device's name is");
    assert_fails(qg_device_open(&(qg_device_params){"cpu:1"}, &device), QG_UNAVAILABLE,
                 "has 1 device");
    assert_fails(qg_device_open(&(qg_device_params){"cuda:999"}, &device), QG_UNAVAILABLE,
                 "cuda:999: ");
    assert_fails(qg_device_open(&(qg_device_params){"cpu/mmx"}, &device), QG_UNAVAILABLE, "plain");
    assert_fails(qg_device_open(&(qg_device_params){"cpu", 1 << 20}, &device), QG_INVALID,
                 "threads");
    assert_fails(qg_device_open(&(qg_device_params){"cpu", .context = &device}, &device),
                 QG_INVALID, "context");
    assert_null(device);
}

static void auto_is_the_first_listed_and_never_emulated([[maybe_unused]] void **state)
{
    qg_device_list *list = nullptr;
    qg_device *device = nullptr;

    assert_ok(qg_device_list_create(&list));
    assert_ok(qg_device_open(nullptr, &device));
    assert_string_equal(qg_device_describe(device)->name, qg_device_list_get(list, 0)->name);
    assert_false(qg_device_describe(device)->emulated);
    qg_device_close(device);
    qg_device_list_free(list);
}

static void null_handles_are_errors([[maybe_unused]] void **state)
{
    assert_fails(qg_device_open(nullptr, nullptr), QG_INVALID, "device is required");
    assert_fails(qg_buffer_create(nullptr, 1, &(qg_buffer *){}), QG_INVALID, "device is required");
    assert_fails(qg_weights_upload(nullptr, nullptr, nullptr), QG_INVALID, "device is required");
    assert_fails(qg_matmul(nullptr, nullptr), QG_INVALID, "queue is required");
    assert_fails(qg_gated(nullptr, nullptr), QG_INVALID, "queue is required");
    assert_fails(qg_convert(nullptr, nullptr), QG_INVALID, "queue is required");
    assert_fails(qg_queue_finish(nullptr), QG_INVALID, "queue is required");
    assert_fails(qg_program_run(nullptr), QG_INVALID, "program is required");
    qg_device_close(nullptr);
    qg_queue_free(nullptr);
    qg_buffer_free(nullptr);
    qg_weights_free(nullptr);
    qg_program_free(nullptr);
}

#define ASSERT_REFUSED(change, words)                                                              \
    do {                                                                                           \
        qg_matmul_params call = b.call;                                                            \
        call.change;                                                                               \
        assert_fails(qg_matmul(b.queue, &call), QG_INVALID, words);                                \
    } while (0)

static void bad_calls_name_the_argument_and_do_nothing(void **state)
{
    qg_buffer *foreign = buffer_of(*state, "", 1);
    bench b;

    open_bench(state, &b);
    ASSERT_REFUSED(weights = nullptr, "matmul: weights is required");
    ASSERT_REFUSED(x.buffer = nullptr, "x is required");
    ASSERT_REFUSED(y.buffer = foreign, "y belongs to another device");
    ASSERT_REFUSED(batch = 4, "x runs past its buffer");
    ASSERT_REFUSED(batch = SIZE_MAX, "x runs past its buffer");
    ASSERT_REFUSED(y.offset = SIZE_MAX - 3, "y runs past its buffer");
    ASSERT_REFUSED(gain.offset = 1024, "gain runs past its buffer");
    ASSERT_REFUSED(x.stride = 4, "x has a stride");
    ASSERT_REFUSED(x.stride = (size_t)1 << 63, "x has a stride");
    ASSERT_REFUSED(y.offset = 2, "y needs an address, offset and stride");
    ASSERT_REFUSED(x.type = QG_Q4_K, "x cannot be of type q4_k");
    ASSERT_REFUSED(y.type = QG_Q8_1, "y cannot be of type q8_1");
    ASSERT_REFUSED(x.type = QG_Q8_1, "gain needs float x");
    ASSERT_REFUSED(eps = -1, "eps");
    ASSERT_REFUSED(eps = NAN, "eps");
    ASSERT_REFUSED(precision = 7, "precision");
    assert_fails(qg_matmul_group(b.queue, &b.call, QG_MAX_GROUP + 1), QG_INVALID, "count");
    assert_fails(
        qg_matmul_group(b.queue, (qg_matmul_params[]){b.call, {b.call.weights, .batch = 1}}, 2),
        QG_INVALID, "first entry");
    assert_fails(qg_gated(b.queue, &(qg_gated_params){b.call.weights}), QG_INVALID,
                 "up is required");
    assert_fails(qg_buffer_write(b.queue, b.call.y.buffer, 1, "", SIZE_MAX), QG_INVALID,
                 "runs past");
    assert_fails(qg_buffer_create(b.device, SIZE_MAX / 2, &(qg_buffer *){}), QG_NO_MEMORY, "bytes");
    assert_ok(qg_matmul(b.queue, &(qg_matmul_params){b.call.weights, .batch = 0}));
    assert_output(&b, false);

    assert_ok(qg_matmul(b.queue, &b.call));
    assert_output(&b, true);
    close_bench(&b);
    qg_buffer_free(foreign);
}

static void params_of_other_releases_are_understood(void **state)
{
    struct {
        qg_matmul_params known;
        uint64_t added;
    } newer = {.added = 1};
    bench b;

    open_bench(state, &b);
    newer.known = b.call;
    assert_fails(qg_matmul_sized(b.queue, &newer.known, sizeof newer, 1), QG_UNSUPPORTED,
                 "newer than this library");
    newer.added = 0;
    assert_ok(qg_matmul_sized(b.queue, &newer.known, sizeof newer, 1));
    newer.known.accumulate = true; /* beyond an older caller's struct, so it must not be read */
    assert_ok(qg_matmul_sized(b.queue, &newer.known, offsetof(qg_matmul_params, bias), 1));
    assert_output(&b, true);
    close_bench(&b);
}

static void a_prepared_call_compiles_nothing(void **state)
{
    bench b;

    open_bench(state, &b);
    assert_ok(qg_matmul(qg_prepare(b.device), &b.call));
    assert_output(&b, false);
    const qg_built_kernel *built = b.device->kernels;
    assert_non_null(built);
    assert_ok(qg_matmul(b.queue, &b.call));
    assert_ptr_equal(b.device->kernels, built);
    assert_output(&b, true);
    assert_fails(qg_queue_finish(qg_prepare(b.device)), QG_INVALID, "qg_prepare");
    close_bench(&b);
}

static void a_program_replays_on_new_inputs(void **state)
{
    qg_program *program = nullptr;
    bench b;

    open_bench(state, &b);
    array *x = &b.trial.arrays[ARRAY_X];
    assert_ok(qg_program_begin(b.queue));
    assert_ok(qg_matmul(b.queue, &b.call));
    assert_fails(qg_queue_finish(b.queue), QG_INVALID, "recording");
    assert_ok(qg_program_end(b.queue, &program));
    assert_output(&b, false);

    for (uint64_t round = 0; round < 3; round++) {
        array_fill_normal(x, 0, 1, &(random_source){round});
        expect_projection(&b.trial);
        assert_ok(qg_buffer_write(b.queue, b.call.x.buffer, 0, x->data, x->bytes));
        for (size_t i = 0; i < 10; i++)
            assert_ok(qg_program_run(program));
        assert_output(&b, true);
    }
    qg_buffer_free(b.call.gain.buffer);
    assert_fails(qg_program_run(program), QG_INVALID, "was freed");
    close_bench(&b);
}

static void a_program_keeps_its_first_error(void **state)
{
    qg_program *program = nullptr;
    qg_queue *queue = nullptr;
    bench b;

    open_bench(state, &b);
    assert_fails(qg_program_end(b.queue, &program), QG_INVALID, "not recording");
    assert_ok(qg_program_begin(b.queue));
    assert_fails(qg_matmul(b.queue, &(qg_matmul_params){}), QG_INVALID, "weights");
    assert_ok(qg_matmul(b.queue, &b.call));
    assert_fails(qg_program_end(b.queue, &program), QG_INVALID, "weights is required");
    assert_null(program);

    assert_ok(qg_queue_create(b.device, &queue));
    assert_ok(qg_program_begin(queue));
    assert_ok(qg_program_end(queue, &program));
    assert_ok(qg_program_run(program));
    assert_ok(qg_program_begin(queue));
    qg_queue_free(queue);
    assert_fails(qg_program_run(program), QG_INVALID, "was freed");
    close_bench(&b);
}

static void two_queues_do_not_share_scratch(void **state)
{
    const target *on = *state;
    qg_queue *queues[2];
    placement placed[2];
    trial trials[2];

    for (size_t i = 0; i < 2; i++) {
        make_projection(&small, SEED + i, &trials[i]);
        assert_ok(trial_place(&trials[i], on->device, &placed[i]));
        assert_ok(qg_queue_create(on->device, &queues[i]));
    }
    for (size_t i = 0; i < 1200; i++) /* more than Vulkan's ring of batches holds */
        assert_ok(trials[i % 2].enqueue(&trials[i % 2], &placed[i % 2], queues[i % 2]));
    for (size_t i = 0; i < 2; i++) {
        outcome result = {};
        assert_ok(qg_queue_finish(queues[i]));
        assert_ok(trial_collect(&trials[i], &placed[i], &result));
        assert_verdict(trial_judge(&trials[i], &result), on->name);
        outcome_free(&result);
        qg_queue_free(queues[i]);
        trial_unload(&placed[i]);
        trial_free(&trials[i]);
    }
}

static void buffers_round_trip(void **state)
{
    enum { BYTES = (40 << 20) + 3 }; /* more than two of Vulkan's staging buffers */
    const target *on = *state;
    char *contents = allocate(BYTES, 1);
    char *copy = allocate(BYTES, 1);

    random_fill(&(random_source){SEED}, contents, BYTES);
    qg_buffer *buffer = buffer_of(on, contents, BYTES);
    assert_ok(qg_buffer_write(qg_device_queue(on->device), buffer, 1, contents + 100, 3));
    assert_ok(qg_scan(qg_device_queue(on->device), buffer, 16, BYTES - 19));
    memcpy(contents + 1, contents + 100, 3);
    read_buffer(on, buffer, copy, BYTES);
    assert_memory_equal(copy, contents, BYTES);
    qg_buffer_free(buffer);
    free(contents);
    free(copy);
}

const test api_tests[] = {
    TEST(device_names_are_checked, ONCE),
    TEST(auto_is_the_first_listed_and_never_emulated, ONCE),
    TEST(null_handles_are_errors, ONCE),
    TEST(bad_calls_name_the_argument_and_do_nothing, EACH_DEVICE),
    TEST(params_of_other_releases_are_understood, EACH_DEVICE, "cpu"),
    TEST(a_prepared_call_compiles_nothing, EACH_DEVICE),
    TEST(a_program_replays_on_new_inputs, EACH_DEVICE),
    TEST(a_program_keeps_its_first_error, EACH_DEVICE),
    TEST(two_queues_do_not_share_scratch, EACH_DEVICE),
    TEST(buffers_round_trip, EACH_DEVICE),
    {},
};
