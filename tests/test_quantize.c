/* The symmetric quantizer, beyond the case table. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness/conversion.h"
#include "harness/reference.h"
#include "harness/symmetric.h"
#include "objects.h"
#include "suite.h"

static void assert_random_schemes(const target *on, size_t rounds)
{
    random_source source = {SEED};

    for (size_t round = 0; round < rounds; round++) {
        symmetric_settings s = random_symmetric(&source);
        qg_scheme_layout wanted = reference_layout(&s.scheme, &s.shape);
        qg_scheme_layout layout;
        trial t;

        assert_ok(qg_scheme_query(&s.scheme, s.shape.rank, s.shape.lengths, &layout));
        assert_memory_equal(layout.code_shape, wanted.code_shape, sizeof wanted.code_shape);
        assert_true(layout.code_bytes == wanted.code_bytes &&
                    layout.scale_bytes == wanted.scale_bytes);
        make_symmetric(&s, round, &t);
        assert_trial(&t, on);
        trial_free(&t);
    }
}

/* A GPU compiles a kernel for nearly every round. */
static size_t count_rounds(const target *on)
{
    return strcmp(on->info->backend, "cpu") == 0 ? 600
           : on->info->emulated                  ? 150
           : on->is_first_variant                ? 40
                                                 : 10;
}

static void random_schemes_match_the_reference(void **state)
{
    assert_random_schemes(*state, count_rounds(*state));
}

static void small_bindings_change_no_code(void **state)
{
    target on = *(target *)*state;
    conversion_settings planes = {QG_F32, QG_INT4, 67, 613};
    trial t;

    assert_ok(qg_device_open(&(qg_device_params){on.name}, &on.device));
    on.device->described.traits.max_binding = 1 << 12;
    for (size_t i = 0; i < 2; i++) {
        symmetric_settings s = {
            {QG_Q4F, .packed_dim = (uint32_t)i, .block_rank = 2, .block = {5, 300}},
            {2, {21, i ? 100 : 5000}},
            QG_F16};
        make_symmetric(&s, SEED, &t);
        assert_trial(&t, &on);
        trial_free(&t);
    }
    make_conversion(&planes, SEED, &t);
    assert_trial(&t, &on);
    trial_free(&t);
    qg_device_close(on.device);
}

static void assert_codes(const target *on, qg_scheme scheme, const float *values, size_t count,
                         const void *wanted, size_t bytes)
{
    uint8_t codes[16] = {};
    qg_quantize_params params = {scheme,
                                 1,
                                 {count},
                                 {buffer_of(on, values, 4 * count)},
                                 {buffer_of(on, codes, sizeof codes)},
                                 {buffer_of(on, codes, 4)},
                                 {buffer_of(on, &(float){1}, 4)}};

    assert_ok(qg_quantize(qg_device_queue(on->device), &params));
    read_buffer(on, params.codes.buffer, codes, bytes);
    assert_memory_equal(codes, wanted, bytes);
}

static void worked_examples_hold(void **state)
{
    assert_codes(*state, (qg_scheme){QG_Q4F},
                 (float[]){0.5f, 1.5f, 2.5f, -0.5f, -1.5f, 7.5f, -8.5f, 100, 3}, 9,
                 (uint32_t[]){0x787E0220, 3}, 8);
    assert_codes(*state, (qg_scheme){QG_E2M1}, (float[]){0.25f, 0.75f, 1.25f, 1.75f, 2.5f, 3.5f, 5},
                 7, (uint32_t[]){0x06644220}, 4);
    assert_codes(*state, (qg_scheme){QG_E4M3, .store = QG_NATIVE},
                 (float[]){448, 256, 272, 288, 304, 465}, 6, "\x7E\x78\x78\x79\x7A\x7E", 6);
    assert_codes(*state, (qg_scheme){QG_Q8S, .store = QG_NATIVE},
                 (float[]){0.5f, 1.5f, 2.5f, -2.5f}, 4, (int8_t[]){0, 2, 2, -2}, 4);
}

/* Each row has one significand of the scale, and the values nearest to each tie under it. */
static void assert_ties(const target *on, qg_type type)
{
    enum { ROWS = 1024, COLS = 128, NEIGHBOURS = 7, VALUES = ROWS * COLS };
    static uint16_t values[VALUES];
    static uint8_t codes[VALUES / 2];
    uint16_t scales[ROWS];

    for (size_t i = 0; i < VALUES; i++) {
        size_t tie = i % COLS / NEIGHBOURS;
        scales[i / COLS] = (uint16_t)(0x2800 + i / COLS);
        set_element(type, values, i, ((double)tie - 9.5) * get_element(QG_F16, scales, i / COLS));
        values[i] = (uint16_t)(values[i] + i % COLS % NEIGHBOURS - NEIGHBOURS / 2);
    }
    qg_quantize_params params = {{QG_Q4F, QG_SCALE_F16, .block_rank = 1, .block = {COLS}},
                                 2,
                                 {ROWS, COLS},
                                 {buffer_of(on, values, sizeof values), type},
                                 {buffer_of(on, codes, sizeof codes)},
                                 {buffer_of(on, scales, sizeof scales)},
                                 {buffer_of(on, scales, sizeof scales), QG_F16}};
    assert_ok(qg_quantize(qg_device_queue(on->device), &params));
    read_buffer(on, params.codes.buffer, codes, sizeof codes);
    for (size_t i = 0; i < VALUES; i++) {
        float quotient =
            (float)get_element(type, values, i) / (float)get_element(QG_F16, scales, i / COLS);
        assert_int_equal(codes[i / 2] >> i % 2 * 4 & 15,
                         (int)fminf(fmaxf(rintf(quotient), -8), 7) & 15);
    }
}

static void ties_round_to_even_under_every_short_scale(void **state)
{
    assert_ties(*state, QG_F16);
    assert_ties(*state, QG_BF16);
}

/* One row is broadcast, so only the output is large. With 2^32 values it is 1 GiB. */
static void assert_broadcast(const target *on, size_t rows, size_t block)
{
    enum { COLS = 65536 };
    symmetric_settings s = {
        {QG_Q2F, QG_SCALE_UE8M0, .block_rank = 1, .block = {block}}, {1, {COLS}}, QG_F16};
    qg_quantize_params params = {s.scheme, 2, {rows, COLS}};
    uint8_t codes[COLS / 4];
    trial t;

    make_symmetric(&s, SEED, &t);
    params.values =
        (qg_tensor){buffer_of(on, t.arrays[ARRAY_VALUES].data, t.arrays[ARRAY_VALUES].bytes),
                    QG_F16,
                    t.arrays[ARRAY_VALUES].offset,
                    {0, 2}};
    assert_ok(qg_buffer_create(on->device, rows * sizeof codes, &params.codes.buffer));
    assert_ok(qg_buffer_create(on->device, rows * DIVIDE_UP(COLS, block), &params.scales.buffer));
    assert_ok(qg_quantize(qg_device_queue(on->device), &params));
    for (size_t i = 0; i <= 16; i++) {
        assert_ok(qg_buffer_read(qg_device_queue(on->device), params.codes.buffer,
                                 (rows - 1) * i / 16 * sizeof codes, codes, sizeof codes));
        assert_memory_equal(
            codes, array_row(&t.arrays[ARRAY_CODES], t.arrays[ARRAY_CODES].exact, 0), sizeof codes);
    }
    qg_buffer_free(params.codes.buffer);
    qg_buffer_free(params.scales.buffer);
    trial_free(&t);
}

static void tensors_pass_four_billion_values(void **state)
{
    if (((target *)*state)->info->emulated) {
        print_message("too slow on an emulated device\n");
        skip();
    }
    assert_broadcast(*state, 65539, 64);
}

static void scales_outnumber_the_scratch_area(void **state)
{
    assert_broadcast(*state, 131, 1);
}

static void schemes_that_cannot_be_stored_say_why(void **state)
{
    static const struct {
        qg_scheme scheme;
        const char *words;
    } refusals[] = {
        {{QG_Q4F, .store = QG_NATIVE}, "these have 4 bits"},
        {{QG_Q8F, .store = QG_PACKED_NATIVE}, "E2M1 alone"},
        {{.packed_dim = 2}, "packed_dim is 2"},
        {{.block_rank = 3}, "3 extents"},
        {{.block_rank = 2, .block = {4}}, "block[1] is 0"},
        {{(qg_value)9}, "unknown"},
    };
    const target *on = *state;
    qg_queue *queue = qg_device_queue(on->device);
    qg_buffer *buffer = buffer_of(on, (char[256]){}, 256);
    qg_quantize_params params = {
        .rank = 2, {2, 8}, {buffer}, {buffer, .offset = 64}, {buffer, .offset = 128}};
    qg_scheme_layout layout;

    for (size_t i = 0; i < COUNT(refusals); i++)
        assert_fails(qg_scheme_query(&refusals[i].scheme, 2, params.shape, &layout), QG_INVALID,
                     refusals[i].words);
    assert_fails(qg_scheme_query(&params.scheme, 2, (size_t[]){SIZE_MAX / 2, 8}, &layout),
                 QG_INVALID, "overflows");
    assert_fails(qg_scheme_preset("mxfp6", &params.scheme), QG_INVALID, "mxfp6");
    assert_ok(qg_quantize(queue, &params));
    params.codes.strides[0] = params.codes.strides[1] = 4;
    assert_fails(qg_quantize(queue, &params), QG_INVALID, "its elements overlap");
    params.codes = (qg_tensor){buffer, .offset = 60};
    assert_fails(qg_quantize(queue, &params), QG_INVALID, "codes overlaps values");
    params.codes.offset = 244;
    assert_fails(qg_dequantize(queue, &params), QG_INVALID, "codes runs past");

    assert_ok(qg_scheme_preset("mxfp4", &params.scheme));
    assert_ok(qg_scheme_query(&params.scheme, 2, (size_t[]){3, 65}, &layout));
    assert_true(layout.code_bytes == 99 && layout.scale_bytes == 9);
    qg_weights_params weights = {QG_SYMMETRIC,
                                 1,
                                 64,
                                 &layout,
                                 64,
                                 .scales = &layout,
                                 .scheme = {.block_rank = 1, .block = {16}}};
    assert_fails(qg_weights_upload(on->device, &weights, &(qg_weights *){}), QG_UNSUPPORTED,
                 "multiple of 32");
}

const test quantize_tests[] = {
    TEST(random_schemes_match_the_reference, EACH_VARIANT),
    TEST(small_bindings_change_no_code, EACH_DEVICE),
    TEST(worked_examples_hold, EACH_VARIANT),
    TEST(ties_round_to_even_under_every_short_scale, EACH_VARIANT, "cpu"),
    TEST(tensors_pass_four_billion_values, EACH_DEVICE),
    TEST(scales_outnumber_the_scratch_area, EACH_DEVICE, "cpu"),
    TEST(schemes_that_cannot_be_stored_say_why, EACH_DEVICE, "cpu"),
    {},
};
