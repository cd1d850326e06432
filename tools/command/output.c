#include "output.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

/* main() has set a UTF-8 locale. Bytes in `also` are escaped too, and those in `kept` are not. */
static char *escape(const char *text, size_t left, const char *also, const char *kept)
{
    char *escaped = allocate(4 * left + 1, 1);

    for (char *out = escaped; left > 0;) {
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text, left, &(mbstate_t){});
        if (length > left || !(iswprint((wint_t)character) || strchr(kept, *text)) ||
            strchr(also, *text)) {
            out += sprintf(out, "\\x%02x", (unsigned char)*text);
            length = 1;
        } else {
            out = mempcpy(out, text, length);
        }
        text += length;
        left -= length;
    }
    return escaped;
}

char *printable(const char *text)
{
    return escape(text, strlen(text), "", "");
}

char *printable_lines(const char *text, size_t bytes)
{
    return escape(text, bytes, "", "\n\t");
}

char *shell_word(const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/";
    char *escaped = escape(text, strlen(text), "'\\", "");

    if (*text && text[strspn(text, plain)] == '\0')
        return escaped;
    char *quoted = format_text("%s'%s'", strcmp(escaped, text) == 0 ? "" : "$", escaped);
    free(escaped);
    return quoted;
}

json_t *json_bytes(const char *text, size_t bytes)
{
    json_t *value = json_stringn(text, bytes);
    if (!value) { /* not UTF-8 */
        char *escaped = printable_lines(text, bytes);
        value = json_string(escaped);
        free(escaped);
    }
    return value;
}

json_t *json_text(const char *text)
{
    return json_bytes(text, strlen(text));
}

json_t *json_finite(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

void print_json(json_t *document)
{
    clear_progress();
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(7));
    putchar('\n');
    json_decref(document);
}

void print_device(const qg_device_info *info)
{
    char *description = printable(info->description);

    printf("%s: %s, %u units\n", info->name, description, info->units);
    free(description);
}

void print_results(const qg_device_info *info, json_t *results)
{
    print_json(json_pack("{ss so so}", "device", info->name, "description",
                         json_text(info->description), "results", results));
}

int complain(int code, const char *format, ...)
{
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char *line = printable(message);
    clear_progress();
    fprintf(stderr, "quadriga: %s\n", line);
    free(line);
    return code;
}

int complain_of(qg_status status)
{
    static const int codes[] = {
        [QG_INVALID] = EXIT_USAGE,         [QG_UNSUPPORTED] = EXIT_FAILED,
        [QG_UNAVAILABLE] = EXIT_NO_DEVICE, [QG_NO_MEMORY] = EXIT_FAILED,
        [QG_DEVICE_ERROR] = EXIT_FAILED,   [QG_BAD_FILE] = EXIT_BAD_FILE,
    };

    return status == QG_OK ? 0 : complain(codes[status], "%s", qg_error());
}

void show_progress(size_t done, size_t total, const char *what)
{
    if (!isatty(STDERR_FILENO))
        return;
    char *text = printable(what);
    fprintf(stderr, "\r\033[K[%zu/%zu] %.60s", done + 1, total, text);
    free(text);
}

void clear_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}
