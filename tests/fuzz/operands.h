/* Parameters drawn from a fuzzer's bytes. Most bytes give a valid choice, and a few a wild one.
 * Each operand lies in an allocation that ends where it does, so that a sanitizer sees any stray
 * access. */
#ifndef FUZZ_OPERANDS_H
#define FUZZ_OPERANDS_H
#include "fuzz.h"

#define MOST_ALLOCATIONS 96u
#define MOST_OPERAND_BYTES ((size_t)1 << 17)

typedef struct source {
    const uint8_t *at;
    const uint8_t *end; /* after it, every byte is 0 */
    qg_device *device;
    qg_queue *queue;
    void *allocations[MOST_ALLOCATIONS];
    size_t allocation_count;
    qg_buffer *buffers[MOST_ALLOCATIONS];
    size_t buffer_count;
    qg_weights *weights[MOST_ALLOCATIONS];
    size_t weights_count;
} source;

uint8_t take_byte(source *s);
bool take_flag(source *s);
/* Usually below `count`. */
unsigned take_choice(source *s, unsigned count);
/* Usually from 1 to `most` units. */
size_t take_size(source *s, size_t most, size_t unit);
float take_float(source *s);
qg_type take_float_type(source *s);
qg_type take_stored_type(source *s);

/* NULL if it is too large. */
void *take_memory(source *s, size_t bytes);
/* Usually, room for this many rows. */
qg_view take_rows(source *s, qg_type type, size_t rows, size_t row_bytes, size_t alignment);
qg_view take_floats(source *s, size_t rows, size_t cols);
qg_view take_optional_floats(source *s, size_t rows, size_t cols);
/* Values are usually below `limit`. */
qg_view take_indices(source *s, size_t rows, size_t cols, size_t limit);
qg_tensor take_tensor(source *s, qg_type type, size_t element_bytes, uint32_t rank,
                      const size_t *shape);
qg_scheme take_scheme(source *s, uint32_t rank);
/* NULL if they were refused. */
qg_weights *take_weights(source *s, size_t rows, size_t cols);

/* A call may be refused, but only for its arguments. */
bool is_accepted(qg_status status);
void free_operands(source *s);

#endif
