/* y = (RMSNorm(x) * gain) W^T in one call, on the best device. */
#include <quadriga.h>
#include <stdio.h>
#include <stdlib.h>

static void require(qg_status status)
{
    if (status == QG_OK)
        return;
    fprintf(stderr, "%s\n", qg_error());
    exit(EXIT_FAILURE);
}

static qg_view upload(qg_device *device, const float *values, size_t bytes)
{
    qg_view view = {.type = QG_F32};

    require(qg_buffer_create(device, bytes, &view.buffer));
    require(qg_buffer_write(qg_device_queue(device), view.buffer, 0, values, bytes));
    return view;
}

int main(void)
{
    const float matrix[2][4] = {{1, 1, 1, 1}, {1, 0, -1, 0}};
    const float x[4] = {3, -3, 3, 3}, gain[4] = {1, 2, 3, 4};
    float y[2] = {0};
    qg_device *device = NULL;
    qg_weights *weights = NULL;

    require(qg_device_open(&(qg_device_params){.name = "auto"}, &device));
    require(qg_weights_upload(device, &(qg_weights_params){QG_F32, 2, 4, matrix, sizeof matrix},
                              &weights));
    qg_matmul_params projection = {.weights = weights,
                                   .batch = 1,
                                   .x = upload(device, x, sizeof x),
                                   .gain = upload(device, gain, sizeof gain),
                                   .y = upload(device, y, sizeof y)};
    require(qg_matmul(qg_device_queue(device), &projection));
    require(qg_buffer_read(qg_device_queue(device), projection.y.buffer, 0, y, sizeof y));
    printf("%s: %.2f %.2f\n", qg_device_describe(device)->name, y[0], y[1]); /* 6.00 -2.00 */
    qg_device_close(device);
}
