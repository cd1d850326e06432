/* Weights on a device. */
#ifndef QG_WEIGHTS_H
#define QG_WEIGHTS_H
#include "packing.h"
#include "view.h"

/* Rows are cut into shards, each within what the device can allocate and bind. */
struct qg_weights {
    qg_object object;
    qg_weights_info info;
    qg_public_matrix matrix; /* its pointers to the caller's arrays are stale */
    const qg_variant *variant;
    uint32_t layout;
    size_t shard_rows;
    size_t shard_count;
    qg_memory *shards;
    qg_memory columns;  /* matrix.columns, on the device */
    qg_region in_place; /* the caller's matrix; without memory once that is freed */
};

qg_status qg_check_weights(const qg_device *device, const char *name, const qg_weights *weights);

/* For in-place weights, any rows within one shard's reach; otherwise a whole shard. */
qg_binding qg_bind_weights(const qg_weights *weights, size_t first_row, size_t rows);

#endif
