/* The test that stands in for an unavailable backend, in the suite and in the fault tests. */
#ifndef TESTS_MISSING_H
#define TESTS_MISSING_H
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <quadriga.h>

/* *state is the backend's qg_device_info. */
static inline void report_missing(void **state)
{
    const qg_device_info *info = *state;
    const char *required = getenv("QUADRIGA_REQUIRE");

    print_message("%s: %s\n", info->name, info->unavailable);
    if (required && strstr(required, info->backend))
        fail_msg("QUADRIGA_REQUIRE names %s", info->backend);
    skip();
}

#endif
