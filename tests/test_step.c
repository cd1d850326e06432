/* The rest of a decode step, beyond the bounds that the case table holds. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness/layers.h"
#include "objects.h"
#include "suite.h"

static const attention_settings mixed_batch = {8, 2, 64, 4, 1400, 37, 3, {1399, 300, 0}};

static qg_view ids_of(const target *on, const int32_t *ids, size_t count)
{
    return (qg_view){buffer_of(on, ids, 4 * count), QG_I32};
}

static void assert_ids(const target *on, qg_view ids, const int32_t *wanted, size_t count)
{
    int32_t got[16];

    read_buffer(on, ids.buffer, got, 4 * count);
    assert_memory_equal(got, wanted, 4 * count);
}

static qg_view normal_floats(const target *on, size_t count)
{
    float *values = allocate(count, sizeof *values);
    random_source source = {SEED};

    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_normal(&source);
    qg_view view = {buffer_of(on, values, 4 * count)};
    free(values);
    return view;
}

static void attention_is_batch_invariant(void **state)
{
    const target *on = *state;
    outcome together;
    outcome apart = {};
    placement placed;
    trial t;

    make_attention(&mixed_batch, SEED, &t);
    assert_ok(trial_run(&t, on->device, &together));
    for (size_t size = 1; size <= 7; size += 3) {
        assert_ok(trial_place(&t, on->device, &placed));
        for (size_t first = 0; first < t.arrays[ARRAY_Q].rows; first += size) {
            qg_attention_params part = attention_call(&t, &placed);
            part.batch = MIN(size, part.batch - first);
            part.q.offset += first * part.q.stride;
            part.y.offset += first * part.y.stride;
            part.positions.offset += 4 * first;
            part.sequences.offset += 4 * first;
            assert_ok(qg_attention(qg_device_queue(on->device), &part));
        }
        assert_ok(trial_collect(&t, &placed, &apart));
        assert_memory_equal(apart.arrays[ARRAY_ATTENDED], together.arrays[ARRAY_ATTENDED],
                            t.arrays[ARRAY_ATTENDED].bytes);
        trial_unload(&placed);
    }
    outcome_free(&together);
    outcome_free(&apart);
    trial_free(&t);
}

static void norms_and_draws_are_batch_invariant(void **state)
{
    enum { BATCH = 9, COLS = 3001, BYTES = 4 * BATCH * COLS };
    const target *on = *state;
    qg_queue *queue = qg_device_queue(on->device);
    const int32_t streams[BATCH] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
    qg_norm_params norm = {normal_floats(on, BYTES / 4), normal_floats(on, BYTES / 4), BATCH, COLS};
    qg_sample_params sample = {norm.x, ids_of(on, streams, BATCH), BATCH, COLS, 1, 500, 0.9f,
                               SEED,   ids_of(on, streams, BATCH)};
    char *normed = allocate(2, BYTES);
    int32_t ids[BATCH];

    assert_ok(qg_norm(queue, &norm));
    assert_ok(qg_sample(queue, &sample));
    read_buffer(on, norm.y.buffer, normed, BYTES);
    read_buffer(on, sample.ids.buffer, ids, sizeof ids);
    norm.y = normal_floats(on, BYTES / 4);
    sample.ids = ids_of(on, streams, BATCH);
    norm.batch = sample.batch = 1;
    for (size_t token = 0; token < BATCH; token++) {
        norm.x.offset = norm.y.offset = sample.logits.offset = token * 4 * COLS;
        sample.ids.offset = sample.streams.offset = token * 4;
        assert_ok(qg_norm(queue, &norm));
        assert_ok(qg_sample(queue, &sample));
    }
    read_buffer(on, norm.y.buffer, normed + BYTES, BYTES);
    assert_memory_equal(normed, normed + BYTES, BYTES);
    assert_ids(on, sample.ids, ids, BATCH);
    free(normed);
}

/* The penalty sends each step to the best id that is not yet in the history. */
static void one_program_serves_every_token(void **state)
{
    const target *on = *state;
    qg_queue *queue = qg_device_queue(on->device);
    const float logits[2][4] = {{4, 1, 3, 2}, {1, 2, 3, 4}};
    const int32_t none[8] = {-1, -1, -1, -1, -1, -1, -1, -1};
    qg_program *step = nullptr;
    qg_sample_params sample = {{buffer_of(on, logits, sizeof logits)},
                               ids_of(on, none, 2),
                               2,
                               4,
                               .positions = ids_of(on, (int32_t[]){6, -1}, 2),
                               .penalty = 100,
                               .history = ids_of(on, none, 8),
                               .window = 4,
                               .advances = true};

    assert_ok(qg_program_begin(queue));
    assert_ok(qg_sample(queue, &sample));
    assert_ok(qg_program_end(queue, &step));
    for (size_t i = 0; i < 3; i++)
        assert_ok(qg_program_run(step));
    assert_ids(on, sample.ids, (int32_t[]){3, 3}, 2);
    assert_ids(on, sample.positions, (int32_t[]){9, -1}, 2);
    assert_ids(on, sample.history, (int32_t[]){2, 3, -1, 0, -1, -1, -1, -1}, 8);
    qg_program_free(step);
}

/* The cache is made small, so that RoPE prefetches the end of the weights where a device can. */
static void looking_ahead_changes_no_result(void **state)
{
    const attention_settings rope = {4, 2, 32, 2, 70, .decoded = 2, {9, 3}, .rotation = {32}};
    const projection_settings product = {
        {QG_Q4_K}, .rows = 1001, .cols = 1024, .batch = 2, .norm = true};
    qg_device *device = nullptr;
    qg_program *program = nullptr;
    placement placed[2];
    trial trials[2];

    assert_ok(qg_device_open(&(qg_device_params){((target *)*state)->name}, &device));
    device->described.traits.cache_bytes = 1 << 20;
    make_rope(&rope, SEED, &trials[0]);
    make_projection(&product, SEED, &trials[1]);
    for (size_t i = 0; i < 2; i++)
        assert_ok(trial_place(&trials[i], device, &placed[i]));
    assert_ok(qg_program_begin(qg_device_queue(device)));
    for (size_t i = 0; i < 2; i++)
        assert_ok(trials[i].enqueue(&trials[i], &placed[i], qg_device_queue(device)));
    assert_ok(qg_program_end(qg_device_queue(device), &program));
    assert_ok(qg_program_run(program));
    for (size_t i = 0; i < 2; i++) {
        outcome result = {};
        assert_ok(trial_collect(&trials[i], &placed[i], &result));
        assert_verdict(trial_judge(&trials[i], &result), "in a program");
        outcome_free(&result);
        trial_unload(&placed[i]);
        trial_free(&trials[i]);
    }
    qg_device_close(device);
}

static void a_place_outside_the_cache_gives_nan(void **state)
{
    const target *on = *state;
    static const uint16_t zeros[2 * 4 * 8];
    float y[5][8];
    qg_attention_params params = {normal_floats(on, 40),
                                  normal_floats(on, 40),
                                  5,
                                  1,
                                  .head_size = 8,
                                  .positions = ids_of(on, (int32_t[]){3, 4, INT32_MAX, 0, 0}, 5),
                                  .sequences = ids_of(on, (int32_t[]){1, 0, 0, 2, -1}, 5),
                                  .cache = {{buffer_of(on, zeros, sizeof zeros), QG_F16},
                                            {buffer_of(on, zeros, sizeof zeros), QG_F16},
                                            2,
                                            4}};

    assert_ok(qg_attention(qg_device_queue(on->device), &params));
    read_buffer(on, params.y.buffer, y, sizeof y);
    for (size_t i = 0; i < 40; i++)
        assert_true(i < 8 ? y[0][i] == 0 : isnan(y[i / 8][i % 8]));
}

static void a_cache_may_outgrow_a_binding(void **state)
{
    const attention_settings settings = {4, 2, 32, 5, 70, 40, 4, {69, 3, 0, 20}, .rotation = {32}};
    target on = *(target *)*state;
    trial t;

    assert_ok(qg_device_open(&(qg_device_params){on.name}, &on.device));
    on.device->described.traits.max_binding = 20000; /* two sequences */
    for (size_t i = 0; i < 2; i++) {
        (i ? make_rope : make_attention)(&settings, SEED, &t);
        assert_trial(&t, &on);
        trial_free(&t);
    }
    qg_device_close(on.device);
}

static void bad_steps_name_the_cause(void **state)
{
    const target *on = *state;
    qg_queue *queue = qg_device_queue(on->device);
    qg_view x = normal_floats(on, 64);
    qg_view shifted = {x.buffer, .offset = 4};
    qg_view ids = ids_of(on, (int32_t[]){0}, 1);
    qg_cache cache = {
        {normal_floats(on, 64).buffer, QG_F16}, {normal_floats(on, 64).buffer, QG_F16}, 1, 4};
    const qg_attention_params good = {x, normal_floats(on, 64), 1, 4, 2, 16, ids, .cache = cache};
    qg_attention_params bad = good;
    qg_rotation *rotation = nullptr;

    assert_ok(qg_attention(queue, &good));
    bad.kv_heads = 3;
    bad.head_size = 8;
    assert_fails(qg_attention(queue, &bad), QG_INVALID, "multiple of kv_heads");
    bad = good;
    bad.cache.capacity = 5;
    assert_fails(qg_attention(queue, &bad), QG_INVALID, "cache.keys");
    bad = good;
    bad.y = x;
    assert_fails(qg_attention(queue, &bad), QG_INVALID, "overlaps");
    assert_fails(qg_norm(queue, &(qg_norm_params){x, shifted, 1, 8}), QG_INVALID, "overlaps");
    assert_fails(qg_elementwise(queue, &(qg_elementwise_params){QG_ADD, .x = x, .y = x, 1, 8}),
                 QG_INVALID, "other");
    assert_fails(qg_rotation_create(on->device, &(qg_rotation_params){7}, &rotation), QG_INVALID,
                 "even");
    assert_fails(qg_sample(queue, &(qg_sample_params){x, ids, 1, 64, NAN}), QG_INVALID,
                 "temperature");
    assert_fails(qg_sample(queue, &(qg_sample_params){x, ids, 1, 64, .penalty = 2}), QG_INVALID,
                 "history");
}

const test step_tests[] = {
    TEST(attention_is_batch_invariant, EACH_VARIANT),
    TEST(norms_and_draws_are_batch_invariant, EACH_VARIANT),
    TEST(one_program_serves_every_token, EACH_DEVICE),
    TEST(looking_ahead_changes_no_result, EACH_DEVICE),
    TEST(a_place_outside_the_cache_gives_nan, EACH_DEVICE),
    TEST(a_cache_may_outgrow_a_binding, EACH_DEVICE, "vulkan"),
    TEST(a_cache_may_outgrow_a_binding, EACH_DEVICE, "opencl"),
    TEST(bad_steps_name_the_cause, EACH_DEVICE),
    {},
};
