/* What the command writes. Text from users and their files stays text. */
#ifndef TOOLS_OUTPUT_H
#define TOOLS_OUTPUT_H
#include <jansson.h>

#include "harness/support.h"

/* Valid UTF-8, with control characters and stray bytes as \xNN. The caller frees it. */
char *printable(const char *text);
char *printable_lines(const char *text, size_t bytes); /* keeps newlines and tabs */
/* One word for a shell. The caller frees it. */
char *shell_word(const char *text);

json_t *json_text(const char *text);
json_t *json_bytes(const char *text, size_t bytes);
json_t *json_finite(double value); /* null otherwise */
void print_json(json_t *document); /* and frees it */

/* The heading of a table, and the document that takes its place, which frees the results. */
void print_device(const qg_device_info *info);
void print_results(const qg_device_info *info, json_t *results);

/* A line on standard error. Returns the code. */
[[gnu::format(printf, 2, 3)]] int complain(int code, const char *format, ...);
/* The same for the library's last error, with the exit code that goes with its status. */
int complain_of(qg_status status);

/* One line that overwrites itself, where standard error is a terminal. */
void show_progress(size_t done, size_t total, const char *what);
void clear_progress(void);

#endif
