/* A file that appears whole or not at all. These return an exit code. */
#ifndef TOOLS_SAFE_FILE_H
#define TOOLS_SAFE_FILE_H
#include <stdio.h>

typedef struct safe_file {
    const char *path;
    bool may_replace;
    FILE *stream; /* of a draft beside it */
} safe_file;

/* Refuses a path that is `input` by any name. One file at a time. */
int safe_file_open(safe_file *file, const char *input);

/* Keeps the draft if `code` is 0 and all of it reached the disk. */
int safe_file_close(safe_file *file, int code);

#endif
