#include "trial.h"

#include <stdlib.h>
#include <string.h>

#include "reference.h"

#define GUARD_BYTES 256u

array *trial_add_array(trial *t, size_t index, qg_type type, size_t rows, size_t cols,
                       bool is_ragged)
{
    array *a = &t->arrays[index];
    size_t unit = qg_type_block(type) == 1                  ? qg_row_bytes(type, 1)
                  : type == QG_Q8_1 || type == QG_Q8_1_TAIL ? 4
                                                            : 1;

    *a = (array){type, rows, cols, qg_row_bytes(type, cols),
                 .offset = GUARD_BYTES + (is_ragged ? unit : 0)};
    a->stride = a->row_bytes + (is_ragged ? 3 * unit : 0);
    a->bytes = a->offset + rows * a->stride + GUARD_BYTES;
    a->data = memset(allocate(a->bytes, 1), 0xFF, a->bytes);
    return a;
}

void *array_row(const array *a, const uint8_t *bytes, size_t row)
{
    return (uint8_t *)bytes + a->offset + row * a->stride;
}

void array_fill_normal(array *a, double mean, double deviation, random_source *source)
{
    for (size_t row = 0; row < a->rows; row++) {
        for (size_t col = 0; col < a->cols; col++)
            array_set(a, row, col, mean + deviation * random_normal(source));
    }
}

void array_expect_values(array *a, size_t most, double bound, double parity_bound)
{
    a->sample_count = MIN(a->cols, most);
    a->samples = allocate(a->sample_count, sizeof *a->samples);
    for (size_t i = 1; i < a->sample_count; i++)
        a->samples[i] = i * (a->cols - 1) / (a->sample_count - 1);
    a->expected[0] = (expectation){allocate(a->rows * a->sample_count, sizeof(double)),
                                   allocate(a->rows, sizeof(double)), bound};
    a->parity_bound = parity_bound;
}

uint8_t *array_expect_bytes(array *a)
{
    return a->exact = memcpy(allocate(a->bytes, 1), a->data, a->bytes);
}

double array_get(const array *a, size_t row, size_t col)
{
    return get_element(a->type, array_row(a, a->data, row), col);
}

void array_set(array *a, size_t row, size_t col, double value)
{
    set_element(a->type, array_row(a, a->data, row), col, value);
}

void trial_free(trial *t)
{
    for (size_t i = 0; i < t->matrix_count; i++)
        matrix_free(&t->matrices[i]);
    for (array *a = t->arrays; a < t->arrays + TRIAL_ARRAYS; a++) {
        free(a->data);
        free(a->exact);
        free(a->samples);
        for (size_t i = 0; i < COUNT(a->expected); i++) {
            free(a->expected[i].values);
            free(a->expected[i].floors);
        }
    }
    *t = (trial){};
}

qg_status trial_place(const trial *t, qg_device *device, placement *placed)
{
    *placed = (placement){.device = device};
    for (size_t i = 0; i < t->matrix_count; i++)
        TRY(matrix_upload(&t->matrices[i], device, &placed->matrices[i]));
    for (size_t i = 0; i < TRIAL_ARRAYS; i++) {
        const array *a = &t->arrays[i];
        if (!a->data)
            continue;
        placed->views[i] = (qg_view){.type = a->type, .offset = a->offset, .stride = a->stride};
        TRY(qg_buffer_create(device, a->bytes, &placed->views[i].buffer));
        TRY(qg_buffer_write(qg_device_queue(device), placed->views[i].buffer, 0, a->data,
                            a->bytes));
    }
    return t->rotation.dims ? qg_rotation_create(device, &t->rotation, &placed->rotation) : QG_OK;
}

qg_status trial_collect(const trial *t, const placement *placed, outcome *result)
{
    for (size_t i = 0; i < TRIAL_ARRAYS; i++) {
        if (!t->arrays[i].data)
            continue;
        if (!result->arrays[i])
            result->arrays[i] = allocate(t->arrays[i].bytes, 1);
        TRY(qg_buffer_read(qg_device_queue(placed->device), placed->views[i].buffer, 0,
                           result->arrays[i], t->arrays[i].bytes));
    }
    return QG_OK;
}

void trial_unload(placement *placed)
{
    for (size_t i = 0; i < TRIAL_MATRICES; i++)
        matrix_unload(&placed->matrices[i]);
    for (size_t i = 0; i < TRIAL_ARRAYS; i++)
        qg_buffer_free(placed->views[i].buffer);
    qg_rotation_free(placed->rotation);
    *placed = (placement){};
}

qg_status trial_run(const trial *t, qg_device *device, outcome *result)
{
    placement placed;
    qg_status status = trial_place(t, device, &placed);

    *result = (outcome){};
    if (status == QG_OK)
        status = t->enqueue(t, &placed, qg_device_queue(device));
    if (status == QG_OK)
        status = trial_collect(t, &placed, result);
    trial_unload(&placed);
    return status;
}

void outcome_free(outcome *result)
{
    for (size_t i = 0; i < TRIAL_ARRAYS; i++)
        free(result->arrays[i]);
    *result = (outcome){};
}
