/* Uploading, reading back and refusing weights. */
#include <stdlib.h>
#include <string.h>

#include "suite.h"

static void assert_reads_back(const matrix *m, const qg_weights *weights)
{
    const qg_weights_params *p = &m->params;
    size_t group_bytes = matrix_scale_bytes(m);
    void *data = allocate(p->bytes, 1);
    void *scales = p->scales ? allocate(group_bytes, 1) : nullptr;
    void *zeros = p->zeros ? allocate(group_bytes, 1) : nullptr;

    assert_ok(qg_weights_read(weights, data, p->bytes, scales, zeros));
    assert_memory_equal(data, p->data, p->bytes);
    if (scales)
        assert_memory_equal(scales, p->scales, group_bytes);
    if (zeros)
        assert_memory_equal(zeros, p->zeros, group_bytes);
    free(data);
    free(scales);
    free(zeros);
}

static void every_format_reads_back_byte_for_byte(void **state)
{
    case_list cases = {};

    add_built_in_cases(&cases);
    for (const test_case *c = cases.cases; c < cases.cases + cases.count; c++) {
        const projection_settings *s = c->settings;
        if (c->make != make_projection || !s->ragged || s->options.in_place)
            continue;
        matrix m = matrix_random(s->types[0], s->rows, s->cols, s->options, &(random_source){SEED});
        device_matrix placed = {};
        if (s->types[0] != QG_SYMMETRIC) /* whose padding is zero */
            random_fill(&(random_source){SEED}, (void *)m.params.data,
                        m.params.bytes); /* NaN too */
        assert_ok(matrix_upload(&m, ((target *)*state)->device, &placed));
        assert_reads_back(&m, placed.weights);
        matrix_unload(&placed);
        matrix_free(&m);
    }
    free_cases(&cases);
}

static void whole_tiles_grow_by_five_percent_at_most(void **state)
{
    static const qg_type types[] = {QG_Q4_K, QG_Q5_K,  QG_Q6_K, QG_Q4_0, QG_Q5_0, QG_Q5_1,
                                    QG_Q8_0, QG_MXFP4, QG_F16,  QG_BF16, QG_F32};

    for (size_t i = 0; i < COUNT(types) + 12; i++) {
        size_t int4 = i - MIN(i, COUNT(types));
        matrix_options options = {.group_size = (size_t)32 << int4 / 2, .zeros = int4 % 2};
        matrix m = matrix_random(i < COUNT(types) ? types[i] : QG_INT4, 2400, 1024, options,
                                 &(random_source){SEED});
        device_matrix placed = {};
        assert_ok(matrix_upload(&m, ((target *)*state)->device, &placed));
        assert_in_range(qg_weights_describe(placed.weights)->device_bytes, matrix_bytes(&m),
                        matrix_bytes(&m) * 105 / 100);
        assert_reads_back(&m, placed.weights);
        matrix_unload(&placed);
        matrix_free(&m);
    }
}

static void bad_weights_are_refused(void **state)
{
    static const uint8_t data[1024];
    static const int32_t groups[64] = {[5] = 2};
    static const struct {
        qg_weights_params params;
        qg_status status;
        const char *words;
    } refusals[] = {
        {{(qg_type)10, 1, 256, data, 84}, QG_UNSUPPORTED, "q2_k"},
        {{(qg_type)133, 1, 256, data, 84}, QG_UNSUPPORTED, "id 133"},
        {{QG_Q4_K, 1, 300, data, 144}, QG_INVALID, "multiple of 256"},
        {{QG_Q4_K, 1, 0, data, 0}, QG_INVALID, "cols from 1"},
        {{QG_Q4_K, SIZE_MAX, 256, data, 144}, QG_INVALID, "rows is at most"},
        {{QG_Q4_K, 2, 256, data, 144}, QG_INVALID, "bytes is 144"},
        {{QG_Q4_K, 1, 256, nullptr, 144}, QG_INVALID, "data is required"},
        {{QG_Q4_K, 1, 256, data, 144, .transposed = true}, QG_INVALID, "transposed"},
        {{QG_Q4_K, 1, 256, data, 144, .scales = data}, QG_INVALID, "for int4"},
        {{QG_INT4, 1, 64, data, 32}, QG_INVALID, "scales is required"},
        {{QG_INT4, 1, 64, data, 32, .scales = data, .g_idx = groups}, QG_INVALID, "g_idx[5] is 2"},
    };

    for (size_t i = 0; i < COUNT(refusals); i++) {
        qg_weights *weights = nullptr;
        assert_fails(qg_weights_upload(((target *)*state)->device, &refusals[i].params, &weights),
                     refusals[i].status, refusals[i].words);
        assert_null(weights);
    }
}

static void no_rows_make_no_outputs(void **state)
{
    const target *on = *state;
    qg_weights *weights = nullptr;
    qg_view x = {buffer_of(on, (float[256]){}, 1024)};
    qg_view y = {buffer_of(on, nullptr, 0)};

    assert_ok(qg_weights_upload(on->device, &(qg_weights_params){QG_Q4_K, 0, 256}, &weights));
    assert_ok(qg_matmul(qg_device_queue(on->device), &(qg_matmul_params){weights, x, y, 1}));
    assert_int_equal(qg_weights_describe(weights)->device_bytes, 0);
}

static void weights_in_a_freed_buffer_are_an_error(void **state)
{
    const target *on = *state;
    qg_weights *weights = nullptr;
    qg_view stored = {buffer_of(on, (float[4]){}, 16)};
    qg_view x = {buffer_of(on, (float[2]){}, 8)};

    assert_ok(qg_weights_wrap(stored, 2, 2, false, &weights));
    assert_fails(qg_matmul(qg_device_queue(on->device), &(qg_matmul_params){weights, x, stored, 1}),
                 QG_INVALID, "y overlaps");
    qg_buffer_free(stored.buffer);
    assert_fails(qg_matmul(qg_device_queue(on->device), &(qg_matmul_params){weights, x, x, 1}),
                 QG_INVALID, "freed");
}

const test weights_tests[] = {
    TEST(every_format_reads_back_byte_for_byte, EACH_VARIANT),
    TEST(whole_tiles_grow_by_five_percent_at_most, EACH_DEVICE),
    TEST(bad_weights_are_refused, EACH_DEVICE, "cpu"),
    TEST(no_rows_make_no_outputs, EACH_DEVICE),
    TEST(weights_in_a_freed_buffer_are_an_error, EACH_DEVICE),
    {},
};
