/* What the files of the suite share. Each exports a table of tests. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "harness/cases.h"
#include "harness/reference.h"

#define SEED 20270102u

/* A device opened on one variant. */
typedef struct target {
    char *name; /* "cpu/avx2" */
    qg_device *device;
    const qg_device_info *info;
    bool is_first_variant;
} target;

extern target *targets;
extern size_t target_count;

typedef enum scope { ONCE, EACH_VARIANT, EACH_DEVICE } scope;

/* *state is the target, or NULL for a test that runs once. */
typedef struct test {
    const char *name;
    CMUnitTestFunction run;
    scope scope;
    const char *backend; /* NULL for all */
} test;

#define TEST(function, ...) {#function, function, __VA_ARGS__}

/* Each ends with a zeroed row. */
extern const test contract_tests[], hazard_tests[], api_tests[], weights_tests[], native_tests[],
    gguf_tests[], reference_tests[], quantize_tests[], step_tests[], plan_tests[];

#define assert_ok(call) check_status(call, QG_OK, "", __FILE__, __LINE__)
/* The message must hold `words`. */
#define assert_fails(call, status, words) check_status(call, status, words, __FILE__, __LINE__)
void check_status(qg_status got, qg_status wanted, const char *words, const char *file, int line);

#define assert_exactly(got, wanted)                                                                \
    check_exactly((double)(got), (double)(wanted), __FILE__, __LINE__)
void check_exactly(double got, double wanted, const char *file, int line);

void assert_verdict(verdict v, const char *where);

/* Runs the trial, and holds it to the reference. */
void assert_trial(const trial *t, const target *on);

/* A buffer with these contents. The device frees it, unless the test does. */
qg_buffer *buffer_of(const target *on, const void *contents, size_t bytes);
void read_buffer(const target *on, const qg_buffer *buffer, void *contents, size_t bytes);

/* Q4_K blocks whose weights are all 1. */
void fill_ones(uint8_t *blocks, size_t count);

#endif
