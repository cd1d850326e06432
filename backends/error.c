#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static thread_local char message[QG_MESSAGE_BYTES];

void qg_set_error(const char *format, ...)
{
    char text[QG_MESSAGE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

const char *qg_error(void)
{
    return message;
}
