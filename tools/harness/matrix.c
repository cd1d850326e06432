#include "matrix.h"

#include <stdlib.h>
#include <string.h>

#include "reference.h"
#include "reference_symmetric.h"

#define POOL 4096u /* large matrices draw their floats from this many, which is quick */

/* Where a format keeps its F16 factors, and their typical sizes. */
static const struct {
    qg_type type;
    size_t at;
    double size;
    bool has_either_sign;
} factors[] = {
    {QG_Q4_0, 0, 4e-3, true},   {QG_Q5_0, 0, 2e-3, true},  {QG_Q5_1, 0, 2e-3, false},
    {QG_Q5_1, 2, -3e-2, false}, {QG_Q8_0, 0, 3e-4, true},  {QG_Q4_K, 0, 8e-5, false},
    {QG_Q4_K, 2, 6e-4, false},  {QG_Q5_K, 0, 4e-5, false}, {QG_Q5_K, 2, 6e-4, false},
    {QG_Q6_K, 208, 2e-5, true},
};

bool is_float_type(qg_type type)
{
    return type == QG_F32 || type == QG_F16 || type == QG_BF16;
}

static void scatter(const void *pool, size_t size, void *first, size_t step, size_t count,
                    random_source *source)
{
    for (size_t i = 0; i < count; i++)
        memcpy((char *)first + i * step, (const char *)pool + random_bits(source) % POOL * size,
               size);
}

static void scatter_halves(double size, bool has_either_sign, void *first, size_t step,
                           size_t count, random_source *source)
{
    uint16_t pool[POOL];

    for (size_t i = 0; i < POOL; i++)
        set_element(QG_F16, pool, i,
                    random_uniform(source, 0.5, 1.5) * (has_either_sign && i % 2 ? -size : size));
    scatter(pool, 2, first, step, count, source);
}

static void fill_blocks(qg_type type, uint8_t *data, size_t bytes, random_source *source)
{
    size_t step = qg_row_bytes(type, qg_type_block(type));

    if (is_float_type(type)) {
        uint32_t pool[POOL];
        for (size_t i = 0; i < POOL; i++)
            set_element(type, pool, i, 0.02 * random_normal(source));
        scatter(pool, step, data, step, bytes / step, source);
        return;
    }
    random_fill(source, data, bytes);
    for (size_t at = 0; at < bytes && type == QG_MXFP4; at += step)
        data[at] = (uint8_t)(118 + data[at] % 4);
    for (size_t i = 0; i < COUNT(factors); i++) {
        if (factors[i].type == type)
            scatter_halves(factors[i].size, factors[i].has_either_sign, data + factors[i].at, step,
                           bytes / step, source);
    }
}

size_t matrix_groups(const matrix *m)
{
    return m->params.type == QG_INT4
               ? DIVIDE_UP(m->params.cols, m->params.group_size ? m->params.group_size : 32)
               : 0;
}

static void fill_int4(matrix *m, matrix_options options, random_source *source)
{
    qg_weights_params *p = &m->params;
    size_t count = matrix_groups(m) * p->rows;

    random_fill(source, (void *)p->data, p->bytes);
    p->scales = allocate(count, 2);
    scatter_halves(4e-3, true, (void *)p->scales, 2, count, source);
    if (options.zeros) {
        p->zeros = allocate(count, 2);
        scatter_halves(7.5, false, (void *)p->zeros, 2, count, source);
    }
    if (options.shuffled) {
        int32_t *groups = allocate(p->cols, sizeof *groups);
        for (size_t col = 0; col < p->cols; col++) {
            size_t other = random_bits(source) % (col + 1);
            groups[col] = groups[other];
            groups[other] = (int32_t)(col / (p->group_size ? p->group_size : 32));
        }
        p->g_idx = groups;
    }
}

static void fill_symmetric(qg_weights_params *p, random_source *source)
{
    tensor_shape shape = {2, {p->rows, p->cols}};
    qg_scheme_layout layout = reference_layout(&p->scheme, &shape);
    float *values = allocate(p->rows * p->cols, sizeof *values);

    for (size_t i = 0; i < p->rows * p->cols; i++)
        values[i] =
            (float)((p->scheme.scale_type == QG_SCALE_UE4M3 ? 1 : 0.02) * random_normal(source));
    p->bytes = layout.code_bytes;
    p->data = allocate(layout.code_bytes, 1);
    p->scales = allocate(layout.scale_bytes, 1);
    reference_quantize(&p->scheme, &shape, values, nullptr, (uint8_t *)p->data,
                       (uint8_t *)p->scales);
    free(values);
}

matrix matrix_random(qg_type type, size_t rows, size_t cols, matrix_options options,
                     random_source *source)
{
    size_t bytes = rows * (type == QG_INT4 ? DIVIDE_UP(cols, 2) : qg_row_bytes(type, cols));
    matrix m = {
        .params = {type, rows, cols, allocate(bytes, 1), bytes,
                   .transposed = options.transposed && is_float_type(type)},
        .in_place = options.in_place && is_float_type(type),
        .owns_arrays = true,
    };

    if (type == QG_INT4) {
        m.params.group_size = options.group_size;
        fill_int4(&m, options, source);
    } else if (type == QG_SYMMETRIC) {
        free((void *)m.params.data);
        m.params.scheme = options.scheme;
        fill_symmetric(&m.params, source);
    } else {
        fill_blocks(type, (uint8_t *)m.params.data, bytes, source);
    }
    return m;
}

matrix matrix_from_tensor(const qg_gguf_tensor *tensor)
{
    return (matrix){
        .params = {tensor->type, tensor->rows, tensor->dims[0], tensor->data, tensor->bytes}};
}

void matrix_free(matrix *m)
{
    if (!m->owns_arrays)
        return;
    free((void *)m->params.data);
    free((void *)m->params.scales);
    free((void *)m->params.zeros);
    free((void *)m->params.g_idx);
}

size_t matrix_scale_bytes(const matrix *m)
{
    if (m->params.type == QG_SYMMETRIC)
        return reference_layout(&m->params.scheme,
                                &(tensor_shape){2, {m->params.rows, m->params.cols}})
            .scale_bytes;
    return 2 * matrix_groups(m) * m->params.rows;
}

size_t matrix_bytes(const matrix *m)
{
    return m->params.bytes + matrix_scale_bytes(m) * (m->params.zeros ? 2 : 1);
}

qg_status matrix_upload(const matrix *m, qg_device *device, device_matrix *placed)
{
    const qg_weights_params *p = &m->params;

    if (!m->in_place)
        return qg_weights_upload(device, p, &placed->weights);
    TRY(qg_buffer_create(device, p->bytes, &placed->buffer));
    TRY(qg_buffer_write(qg_device_queue(device), placed->buffer, 0, p->data, p->bytes));
    return qg_weights_wrap((qg_view){placed->buffer, p->type}, p->rows, p->cols, p->transposed,
                           &placed->weights);
}

void matrix_unload(device_matrix *placed)
{
    qg_weights_free(placed->weights);
    qg_buffer_free(placed->buffer);
    *placed = (device_matrix){};
}
