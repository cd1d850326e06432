/* Memory and random numbers for the tools. */
#ifndef TOOLS_SUPPORT_H
#define TOOLS_SUPPORT_H
#include <quadriga.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define DIVIDE_UP(count, unit) (((count) + (unit) - 1u) / (unit))

#define RAW_BYTES ((qg_type)24) /* GGUF's int8, for arrays of plain bytes */

#define TRY(call)                                                                                  \
    do {                                                                                           \
        qg_status tried = (call);                                                                  \
        if (tried != QG_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

enum exit_code {
    EXIT_MISMATCH = 1,
    EXIT_USAGE = 2,
    EXIT_NO_DEVICE = 3,
    EXIT_BAD_FILE = 4,
    EXIT_FAILED = 5
};

/* Zeroed. A tool that runs out of memory says so and exits. */
[[gnu::returns_nonnull]] void *allocate(size_t count, size_t size);
[[gnu::format(printf, 1, 2), gnu::returns_nonnull]] char *format_text(const char *format, ...);

double seconds_now(void);

typedef struct random_source {
    uint64_t state;
} random_source;

uint64_t random_bits(random_source *source);
double random_uniform(random_source *source, double low, double high);
double random_normal(random_source *source);
void random_fill(random_source *source, void *bytes, size_t count);

#endif
