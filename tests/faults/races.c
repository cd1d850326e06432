/* quadriga-races DEVICE... is the test of threads for ThreadSanitizer: it has no interposers, and
 * its threads are the first to load the drivers. */
#include <stdio.h>

#include "harness/support.h"
#include "threads.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (!threads_are_right(argv[i]))
            return EXIT_FAILED;
        printf("%s: every thread was right\n", argv[i]);
    }
    return argc > 1 ? 0 : EXIT_USAGE;
}
