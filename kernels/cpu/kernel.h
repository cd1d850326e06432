/* What a CPU kernel receives. A kernel does a range of work items and leaves threads to its caller.
 */
#ifndef QG_CPU_KERNEL_H
#define QG_CPU_KERNEL_H
#include <stdint.h>

#include "launch.h"

typedef struct qg_cpu_args {
    char *slots[SLOT_COUNT];
    const uint32_t *params;
    const uint32_t *constants;
} qg_cpu_args;

typedef void qg_cpu_kernel(const qg_cpu_args *args, uint32_t first, uint32_t end);

/* Staged activations are an array [token][block] of one of these. */
typedef struct qg_cpu_staged_q8 {
    uint32_t codes[BLOCK_COLS / 4];
    float scales[SUBS];
    float sums[SUBS];                 /* scale * sum of codes */
    int32_t half_code_sums[2 * SUBS]; /* of each 16 codes */
} qg_cpu_staged_q8;

typedef struct qg_cpu_staged_float {
    float values[BLOCK_COLS];
} qg_cpu_staged_float;

/* After them comes each block's sum of x squared, as float [token][block]. */

/* A product's work item is two tiles of rows by a range of tokens. */
#define QG_CPU_ITEM_TILES 2u
#define QG_CPU_ITEM_TOKENS 64u

#define QG_HOST_SHARED_QUADS 1024u

static inline void qg_cpu_raise(uint32_t *maximum,
                                uint32_t value) /* NOLINT(readability-non-const-parameter) */
{
    uint32_t seen = __atomic_load_n(maximum, __ATOMIC_RELAXED);

    while (value > seen && !__atomic_compare_exchange_n(maximum, &seen, value, 1, __ATOMIC_RELAXED,
                                                        __ATOMIC_RELAXED))
        ;
}

/* A work item that encodes or decodes is this many blocks; the vector quantizer's, this many
 * columns. */
#define QG_CPU_CODEC_BLOCKS 16u
#define QG_CPU_QUANTIZE_COLS 8192u
#define QG_CPU_MOST_BLOCK 65536u /* or one block of up to this many, which stays in cache */
#define QG_CPU_STRIP_COLS 2048u
#define QG_CPU_SPAN_COLS 32u /* that the vector quantizer takes at once */

/* A scan's work item. */
#define QG_CPU_SCAN_QUADS 4096u

#endif
