/* Checking the caller's views. */
#ifndef QG_VIEW_H
#define QG_VIEW_H
#include "objects.h"

/* A view that fits its buffer. All zero for an optional one that is absent. */
typedef struct qg_region {
    const char *name;
    qg_memory *memory;
    uint64_t offset;
    uint64_t stride;
    uint64_t rows;
    uint64_t row_bytes;
    uint32_t element; /* ELEMENT_... */
} qg_region;

enum qg_view_rules { QG_VIEW_FLOATS = 0, QG_VIEW_OPTIONAL = 1, QG_VIEW_OR_Q8_1 = 2 };

/* Ignores the view's type. */
qg_status qg_check_bytes(const qg_device *device, const char *name, qg_view view, size_t rows,
                         size_t row_bytes, size_t alignment, qg_region *region);

qg_status qg_check_view(const qg_device *device, const char *name, qg_view view, size_t rows,
                        size_t cols, unsigned rules, qg_region *region);

/* I32 elements. */
qg_status qg_check_indices(const qg_device *device, const char *name, qg_view view, size_t rows,
                           size_t cols, unsigned rules, qg_region *region);
/* An I32 for each token, as a row each. */
qg_status qg_check_per_token(const qg_device *device, const char *name, qg_view view, size_t batch,
                             unsigned rules, qg_region *region);

/* An output may be the very region that an input is. */
qg_status qg_check_apart_or_same(const qg_region *output, const qg_region *input);
/* Each of the first `outputs` regions against every other. */
qg_status qg_check_all_apart(const qg_region *const *regions, size_t outputs, size_t count);

/* Regions whose rows only interleave are apart. */
qg_status qg_check_apart(const qg_region *output, const qg_region *other);

bool qg_is_quad_aligned(const qg_region *region);

/* How many of `rows` rows one launch can see. */
uint64_t qg_rows_in_reach(const qg_traits *traits, const qg_region *region, uint64_t rows);

qg_binding qg_bind_rows(const qg_region *region, uint64_t first, uint64_t count);

/* Binds some tokens of x and y, with their types and strides. */
void qg_bind_tokens(const qg_region *x, const qg_region *y, uint64_t first, uint64_t count,
                    qg_launch *launch);

#endif
