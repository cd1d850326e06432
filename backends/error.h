/* Failing with a message. */
#ifndef QG_ERROR_H
#define QG_ERROR_H
#include "quadriga/base.h"

#define QG_MESSAGE_BYTES 1024

/* Sets this thread's message. An argument may be the message itself. */
[[gnu::format(printf, 1, 2)]] void qg_set_error(const char *format, ...);

#define QG_FAIL(status, ...) (qg_set_error(__VA_ARGS__), (status))
#define QG_OUT_OF_HOST_MEMORY() QG_FAIL(QG_NO_MEMORY, "out of host memory")

#define QG_TRY(call)                                                                               \
    do {                                                                                           \
        qg_status tried = (call);                                                                  \
        if (tried != QG_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#define QG_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define QG_MIN(a, b) ((a) < (b) ? (a) : (b))
#define QG_MAX(a, b) ((a) > (b) ? (a) : (b))
#define QG_ROUND_UP(count, unit) (((count) + (unit) - 1) / (unit) * (unit))

#endif
