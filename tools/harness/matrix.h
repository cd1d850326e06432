/* Weights on the host. */
#ifndef TOOLS_MATRIX_H
#define TOOLS_MATRIX_H
#include "support.h"

typedef struct matrix_options {
    bool transposed;
    bool in_place; /* the device reads a buffer, with no repacking */
    bool zeros;
    bool shuffled; /* groups are named by g_idx */
    size_t group_size;
    qg_scheme scheme;
} matrix_options;

typedef struct matrix {
    qg_weights_params params;
    bool in_place;
    bool owns_arrays;
} matrix;

/* Random codes under scales that give weights of about 0.02. */
matrix matrix_random(qg_type type, size_t rows, size_t cols, matrix_options options,
                     random_source *source);
matrix matrix_from_tensor(const qg_gguf_tensor *tensor);
void matrix_free(matrix *m);

bool is_float_type(qg_type type);
size_t matrix_groups(const matrix *m);
size_t matrix_scale_bytes(const matrix *m);
size_t matrix_bytes(const matrix *m); /* scales and zero points too */

typedef struct device_matrix {
    qg_weights *weights;
    qg_buffer *buffer; /* under weights that are used in place */
} device_matrix;

qg_status matrix_upload(const matrix *m, qg_device *device, device_matrix *placed);
void matrix_unload(device_matrix *placed);

#endif
