#include "support.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

[[noreturn]] static void run_out_of_memory(void)
{
    fputs("quadriga: out of host memory\n", stderr);
    exit(EXIT_FAILED);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(MAX(count, 1), MAX(size, 1));

    if (!memory)
        run_out_of_memory();
    return memory;
}

char *format_text(const char *format, ...)
{
    char *text = nullptr;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        run_out_of_memory();
    return text;
}

double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* SplitMix64. */
uint64_t random_bits(random_source *source)
{
    uint64_t bits = source->state += 0x9E3779B97F4A7C15u;

    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

double random_uniform(random_source *source, double low, double high)
{
    return low + (high - low) * 0x1p-53 * (double)(random_bits(source) >> 11);
}

double random_normal(random_source *source)
{
    double radius = sqrt(-2 * log(1 - random_uniform(source, 0, 1)));
    return radius * cos(random_uniform(source, 0, 2 * M_PI));
}

void random_fill(random_source *source, void *bytes, size_t count)
{
    for (size_t at = 0; at < count; at += 8) {
        uint64_t bits = random_bits(source);
        memcpy((char *)bytes + at, &bits, MIN(count - at, 8));
    }
}
