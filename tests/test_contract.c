/* The numeric contract, beyond the bounds that the case table holds. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "suite.h"

static void run_tokens(const trial *t, const placement *placed, size_t first, size_t count)
{
    projection_settings settings = *(const projection_settings *)t->settings;
    trial part = *t;
    placement shifted = *placed;

    settings.batch = count;
    part.settings = &settings;
    shifted.views[ARRAY_X].offset += first * shifted.views[ARRAY_X].stride;
    shifted.views[ARRAY_Y].offset += first * shifted.views[ARRAY_Y].stride;
    assert_ok(t->enqueue(&part, &shifted, qg_device_queue(placed->device)));
}

/* All tokens singly, then in batches of each size, from the last backwards. */
static void assert_batch_invariant(const target *on, const projection_settings *settings,
                                   const size_t *sizes)
{
    outcome singly = {};
    outcome batched = {};
    placement placed;
    trial t;

    make_projection(settings, SEED, &t);
    const array *y = &t.arrays[ARRAY_Y];
    assert_ok(trial_place(&t, on->device, &placed));
    for (size_t token = 0; token < settings->batch; token++)
        run_tokens(&t, &placed, token, 1);
    assert_ok(trial_collect(&t, &placed, &singly));
    assert_verdict(trial_judge(&t, &singly), on->name);

    for (const size_t *size = sizes; *size; size++) {
        assert_ok(qg_buffer_write(qg_device_queue(on->device), placed.views[ARRAY_Y].buffer, 0,
                                  y->data, y->bytes));
        for (size_t end = settings->batch; end > 0; end -= MIN(*size, end))
            run_tokens(&t, &placed, end - MIN(*size, end), MIN(*size, end));
        assert_ok(trial_collect(&t, &placed, &batched));
        if (memcmp(singly.arrays[ARRAY_Y], batched.arrays[ARRAY_Y], y->bytes) != 0)
            fail_msg("batches of %zu give other bits than single tokens", *size);
    }
    outcome_free(&singly);
    outcome_free(&batched);
    trial_unload(&placed);
    trial_free(&t);
}

static void bits_do_not_depend_on_the_batch(void **state)
{
    const target *on = *state;
    projection_settings s = {
        {QG_Q4_K}, .rows = on->info->emulated ? 33 : 300, .cols = 5120, .batch = 257, .norm = true};

    assert_batch_invariant(on, &s, (size_t[]){2, 3, 4, 5, 6, 7, 8, 9, 255, 256, 257, 0});
}

static void every_path_is_batch_invariant(void **state)
{
    static const projection_settings paths[] = {
        {{QG_Q4_K, QG_Q4_K}, .gated = true},
        {{QG_Q4_K}, .precision = QG_PRECISION_FLOAT},
        {{QG_Q6_K}, .x_type = QG_F16, .y_type = QG_F16, .bias = true, .ragged = true},
        {{QG_F16}},
        {{QG_F16}, .options = {.in_place = true}},
    };
    const target *on = *state;

    for (size_t i = 0; i < COUNT(paths); i++) {
        projection_settings s = paths[i];
        s.rows = on->info->emulated ? 40 : 4500; /* enough for a GPU to change its geometry */
        s.cols = 1280;
        s.batch = on->info->emulated ? 11 : 90;
        s.norm = true;
        s.most_samples = 64;
        assert_batch_invariant(on, &s, (size_t[]){2, 3, 8, 16, 20, 40, 64, 70, 90, 0});
    }
}

/* On a GPU, these rows take single tokens through dot products and batches through matrices. */
static void every_format_is_batch_invariant(void **state)
{
    static const projection_settings formats[] = {
        {{QG_Q5_K}}, {{QG_Q4_0}},
        {{QG_Q5_0}}, {{QG_Q5_1}},
        {{QG_Q8_0}}, {{QG_MXFP4}},
        {{QG_INT4}}, {{QG_INT4}, .options = {.group_size = 128, .zeros = true}},
    };
    const target *on = *state;

    for (size_t i = 0; i < COUNT(formats); i++) {
        projection_settings s = formats[i];
        s.rows = on->info->emulated ? 20 : 14001;
        s.cols = 1280;
        s.batch = on->info->emulated ? 3 : 40;
        s.most_samples = 64;
        assert_batch_invariant(on, &s, (size_t[]){32, 0});
    }
}

/* Thirteen tokens sweep unpacked weights, and one does not. */
static void unpacking_keeps_the_bits(void **state)
{
    static const qg_type types[] = {QG_Q4_K, QG_Q5_K, QG_Q6_K,  QG_Q4_0, QG_Q5_0,
                                    QG_Q5_1, QG_Q8_0, QG_MXFP4, QG_INT4};

    for (size_t i = 0; i < 2 * COUNT(types); i++) {
        projection_settings s = {{types[i / 2]},
                                 .rows = 35,
                                 .cols = 1280,
                                 .batch = 13,
                                 .precision = i % 2 ? QG_PRECISION_FLOAT : QG_PRECISION_Q8};
        assert_batch_invariant(*state, &s, (size_t[]){13, 0});
    }
}

static void weights_in_place_give_the_packed_bits(void **state)
{
    static const qg_type types[] = {QG_F16, QG_BF16, QG_F32};
    const target *on = *state;

    for (size_t i = 0; i < 4 * COUNT(types); i++) {
        projection_settings s = {
            {types[i / 4], types[i / 4]}, .rows = 333, .cols = 301, .batch = 67, .gated = i & 1,
            .options.transposed = i & 2};
        outcome results[2];
        trial t;
        make_projection(&s, SEED, &t);
        for (size_t in_place = 0; in_place < 2; in_place++) {
            t.matrices[0].in_place = t.matrices[1].in_place = in_place;
            assert_ok(trial_run(&t, on->device, &results[in_place]));
        }
        assert_verdict(trial_judge(&t, &results[1]), on->name);
        assert_memory_equal(results[0].arrays[ARRAY_Y], results[1].arrays[ARRAY_Y],
                            t.arrays[ARRAY_Y].bytes);
        outcome_free(&results[0]);
        outcome_free(&results[1]);
        trial_free(&t);
    }
}

static void bits_do_not_depend_on_the_threads(void **state)
{
    const target *on = *state;
    projection_settings s = {{QG_Q4_K, QG_Q4_K}, .rows = 333,  .cols = 1280,
                             .batch = 7,         .norm = true, .gated = true};
    outcome first;
    trial t;

    make_projection(&s, SEED, &t);
    assert_ok(trial_run(&t, on->device, &first));
    for (uint32_t threads = 1; threads <= 7; threads += 2) {
        qg_device *device = nullptr;
        outcome result;
        assert_ok(qg_device_open(&(qg_device_params){on->name, threads}, &device));
        assert_int_equal(qg_device_describe(device)->units, threads);
        assert_ok(trial_run(&t, device, &result));
        assert_memory_equal(result.arrays[ARRAY_Y], first.arrays[ARRAY_Y], t.arrays[ARRAY_Y].bytes);
        outcome_free(&result);
        qg_device_close(device);
    }
    outcome_free(&first);
    trial_free(&t);
}

/* Every finite output of the wild token must be right, and the others' bits must not move. */
static void assert_contained(const target *on, const projection_settings *s, double wild,
                             bool fills_token)
{
    outcome tame;
    outcome result;
    trial t;

    make_projection(s, SEED, &t);
    array *x = &t.arrays[ARRAY_X];
    const array *y = &t.arrays[ARRAY_Y];
    assert_ok(trial_run(&t, on->device, &tame));
    for (size_t col = fills_token ? 0 : x->cols - 1; col < x->cols; col++)
        set_element(QG_F32, array_row(x, x->data, 1), col,
                    wild * (1 - 0.5 * (double)(col % 7) / 7));
    expect_projection(&t);
    assert_ok(trial_run(&t, on->device, &result));

    for (size_t token = 0; token < s->batch; token++) {
        if (token != 1)
            assert_memory_equal(array_row(y, result.arrays[ARRAY_Y], token),
                                array_row(y, tame.arrays[ARRAY_Y], token), y->row_bytes);
    }
    for (size_t row = 0; row < y->cols; row++) {
        double got = get_element(QG_F32, array_row(y, result.arrays[ARRAY_Y], 1), row);
        double wanted = y->expected[0].values[y->cols + row];
        if (isfinite(got) &&
            !(fabs(got - wanted) <=
              1e-2 * fmax(fabs(wanted), y->expected[0].floors[1] / sqrt((double)y->cols))))
            fail_msg("x of %g gives %g instead of %g", wild, got, wanted);
    }
    outcome_free(&tame);
    outcome_free(&result);
    trial_free(&t);
}

static void a_wild_token_is_right_or_not_finite(void **state)
{
    static const double wild[] = {NAN, INFINITY, -INFINITY, 0x1p60, 0x1p70, -0x1p100, 3e38};
    static const projection_settings paths[] = {
        {{QG_Q4_K}},
        {{QG_Q4_K}, .norm = true},
        {{QG_Q4_K}, .norm = true, .precision = QG_PRECISION_FLOAT},
        {{QG_Q8_0}},
        {{QG_F16}},
        {{QG_Q4_K, QG_Q4_K}, .gated = true},
        {{QG_Q4_K, QG_Q4_K}, .gated = true, .activation = QG_RELU},
    };

    for (size_t i = 0; i < COUNT(paths) * COUNT(wild) * 2; i++) {
        projection_settings s = paths[i / 2 / COUNT(wild)];
        s.rows = 40;
        s.cols = 512;
        s.batch = 3;
        assert_contained(*state, &s, wild[i / 2 % COUNT(wild)], i % 2);
    }
}

static void an_f16_output_overflows_to_infinity(void **state)
{
    projection_settings s = {{QG_Q4_K}, .rows = 33, .cols = 256, .batch = 2, .y_type = QG_F16};
    outcome result;
    trial t;

    make_projection(&s, SEED, &t);
    fill_ones((uint8_t *)t.matrices[0].params.data, s.rows);
    for (size_t i = 0; i < 2 * s.cols; i++)
        set_element(QG_F32, array_row(&t.arrays[ARRAY_X], t.arrays[ARRAY_X].data, 0), i,
                    i < s.cols ? 254 : -508);
    assert_ok(trial_run(&t, ((target *)*state)->device, &result));
    const uint16_t *y = array_row(&t.arrays[ARRAY_Y], result.arrays[ARRAY_Y], 0);
    for (size_t row = 0; row < s.rows; row++) {
        assert_int_equal(y[row], 0x7BF0); /* 65024 */
        assert_int_equal(y[s.rows + row], 0xFC00);
    }
    outcome_free(&result);
    trial_free(&t);
}

static void random_shapes_match_the_reference(void **state)
{
    static const qg_type weights[] = {QG_Q4_K, QG_Q6_K, QG_Q5_0, QG_INT4, QG_F16};
    static const qg_type floats[] = {QG_F32, QG_F16, QG_BF16};
    const target *on = *state;
    random_source source = {SEED};

    for (size_t round = 0; round < 30; round++) {
        uint64_t bits = random_bits(&source);
        qg_type type = weights[round % COUNT(weights)];
        projection_settings s = {
            .types = {type, type},
            .rows = 1 + random_bits(&source) % (bits & 1 && !on->info->emulated ? 6000 : 100),
            .cols = (1 + random_bits(&source) % (2000 / qg_type_block(type))) * qg_type_block(type),
            .batch = 1 + random_bits(&source) % (bits & 2 ? 70 : 9),
            .gated = bits & 4,
            .norm = bits & 8,
            .bias = (bits & 20) == 16,
            .accumulate = (bits & 36) == 32,
            .ragged = bits & 64,
            .x_type = floats[random_bits(&source) % 3],
            .y_type = floats[random_bits(&source) % 3],
            .gain_type = floats[random_bits(&source) % 3],
            .options = {.transposed = bits & 128},
            .most_samples = 200,
        };
        trial t;
        make_projection(&s, bits, &t);
        assert_trial(&t, on);
        trial_free(&t);
    }
}

const test contract_tests[] = {
    TEST(bits_do_not_depend_on_the_batch, EACH_VARIANT),
    TEST(every_path_is_batch_invariant, EACH_VARIANT),
    TEST(every_format_is_batch_invariant, EACH_DEVICE),
    TEST(unpacking_keeps_the_bits, EACH_VARIANT, "cpu"),
    TEST(weights_in_place_give_the_packed_bits, EACH_VARIANT, "cpu"),
    TEST(bits_do_not_depend_on_the_threads, EACH_VARIANT, "cpu"),
    TEST(a_wild_token_is_right_or_not_finite, EACH_VARIANT),
    TEST(an_f16_output_overflows_to_infinity, EACH_VARIANT),
    TEST(random_shapes_match_the_reference, EACH_VARIANT),
    {},
};
