#include "ggml_encoders.h"

#include <ggml.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "harness/reference.h"

#define COLS 8192u
#define MOST_ROWS 8192u

/* Every format's blocks divide a row of COLS, so the model's matrices are simply laid on end. */
static size_t gather_weights(const qg_gguf *model, float *weights)
{
    matrix noise =
        matrix_random(QG_F32, model ? 0 : MOST_ROWS, COLS, (matrix_options){}, &(random_source){1});
    const qg_gguf_tensor *tensor = nullptr;
    size_t count = 0;

    for (; count < noise.params.rows * COLS; count++)
        weights[count] = ((const float *)noise.params.data)[count];
    for (size_t i = 0; (tensor = qg_gguf_tensor_at(model, i)); i++) {
        size_t size = tensor->rows * tensor->dims[0];
        if (tensor->rank != 2 || !is_float_type(tensor->type) || size % 256 != 0 ||
            count + size > (size_t)MOST_ROWS * COLS)
            continue;
        for (size_t at = 0; at < size; at++)
            weights[count++] = (float)get_element(tensor->type, tensor->data, at);
    }
    matrix_free(&noise);
    return count / COLS;
}

static double relative_error(qg_type type, const void *blocks, const float *weights, size_t rows)
{
    double errors = 0;
    double squares = 0;

#pragma omp parallel for reduction(+ : errors, squares)
    for (size_t row = 0; row < rows; row++) {
        double values[COLS];
        reference_row(&(qg_weights_params){type, rows, COLS, blocks}, row, values);
        for (size_t col = 0; col < COLS; col++) {
            errors += pow(values[col] - weights[row * COLS + col], 2);
            squares += pow(weights[row * COLS + col], 2);
        }
    }
    return sqrt(errors / squares);
}

static qg_status compare_type(qg_queue *queue, qg_convert_params call, const float *weights,
                              void *blocks, int threads)
{
    qg_type type = call.y.type;
    double count = 1e-9 * (double)call.rows * COLS;

    TRY(qg_convert(queue, &call));
    TRY(qg_queue_finish(queue));
    double start = seconds_now();
    TRY(qg_convert(queue, &call));
    TRY(qg_queue_finish(queue));
    double ours = seconds_now() - start;
    TRY(qg_buffer_read(queue, call.y.buffer, 0, blocks, call.rows * qg_row_bytes(type, COLS)));
    double our_error = relative_error(type, blocks, weights, call.rows);

    start = seconds_now();
#pragma omp parallel for schedule(dynamic, 16) num_threads(threads)
    for (size_t row = 0; row < call.rows; row++)
        ggml_quantize_chunk((enum ggml_type)type, weights, blocks, (int64_t)(row * COLS), 1, COLS,
                            nullptr);
    double theirs = seconds_now() - start;
    double their_error = relative_error(type, blocks, weights, call.rows);
    printf("| %s | %.2f / %.3f | %.1fx | %.5f / %.5f | %.3f |\n", qg_type_name(type), count / ours,
           count / theirs, theirs / ours, our_error, their_error, our_error / their_error);
    return QG_OK;
}

qg_status compare_encoders(const options *o, const qg_gguf *model, qg_device *device)
{
    static const qg_type types[] = {QG_Q4_K, QG_Q5_K, QG_Q6_K, QG_Q4_0,
                                    QG_Q5_0, QG_Q5_1, QG_Q8_0, QG_MXFP4};
    static float weights[(size_t)MOST_ROWS * COLS];
    static uint16_t blocks[(size_t)MOST_ROWS * COLS];
    qg_convert_params call = {.rows = gather_weights(model, weights), .cols = COLS};
    qg_device *cpu = nullptr;

    TRY(qg_device_open(&(qg_device_params){"cpu", (uint32_t)o->threads}, &cpu));
    int threads = (int)qg_device_describe(cpu)->units;
    qg_device_close(cpu);
    TRY(qg_buffer_create(device, sizeof weights, &call.x.buffer));
    TRY(qg_buffer_create(device, sizeof blocks, &call.y.buffer));
    TRY(qg_buffer_write(qg_device_queue(device), call.x.buffer, 0, weights, sizeof weights));
    printf("%s / ggml %s on %d threads, %zu weights\n\n| Type | G weights a second | Ratio | "
           "Relative error | Ratio |\n|---|---|---|---|---|\n",
           qg_device_describe(device)->description, ggml_version(), threads, call.rows * COLS);
    for (size_t i = 0; i < COUNT(types); i++) {
        call.y.type = types[i];
        if (!o->type || strcasecmp(o->type, qg_type_name(types[i])) == 0)
            TRY(compare_type(qg_device_queue(device), call, weights, blocks, threads));
    }
    return QG_OK;
}
