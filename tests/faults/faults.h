/* What the fault tests share. *state is the name of the device, or NULL for a test that runs once.
 */
#ifndef FAULTS_FAULTS_H
#define FAULTS_FAULTS_H
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

#include "ledger.h"
#include "scene.h"

typedef struct options {
    size_t repeats; /* how many of a step's calls to one driver function fail in turn */
    size_t cycles;
    size_t calls;
    const char *cache_folder; /* this run's own */
} options;

extern options settings;

typedef enum scope { ONCE, EACH_DEVICE, EACH_DRIVER /* every device but the CPU */ } scope;

typedef struct test {
    const char *name;
    CMUnitTestFunction run;
    scope scope;
} test;

#define TEST(function, scope) {#function, function, scope}

/* Each ends with a zeroed row. */
extern const test failure_tests[], endurance_tests[], cache_tests[], limit_tests[], thread_tests[];

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != QG_OK)                                                                       \
            fail_msg("%s: %s", #call, qg_error());                                                 \
    } while (0)

/* The ledger must hold what it did. */
void assert_balance(balance wanted, const char *when);

/* Work for a fresh process, which returns its exit status. */
typedef int task(const char *device, size_t number);
task load_driver_task, copy_task, homeless_task, share_entry_task, parse_under_cap_task;

pid_t start_task(task *run, const char *device, size_t number);
/* Its exit status, or 128 and the signal that ended it. */
int finish_task(pid_t process);

/* Makes the device build its kernels again, through the library's own cache even on PoCL. */
void forget_kernels(qg_device *device);
void empty_cache(void);

#endif
