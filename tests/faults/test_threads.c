#include "faults.h"
#include "threads.h"

static void threads_open_use_and_close(void **state)
{
    assert_true(threads_are_right(*state));
}

const test thread_tests[] = {
    TEST(threads_open_use_and_close, EACH_DEVICE),
    {},
};
