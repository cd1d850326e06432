/* A file is a header, the whole key, so that a hash collision is only a miss, and the code. */
#include "cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define HASH_START 0xCBF29CE484222325u
#define MAX_FILE_BYTES ((size_t)256 << 20)

typedef struct header {
    uint64_t code_bytes;
    uint64_t code_hash;
} header;

/* FNV-1a. */
static uint64_t hash(uint64_t state, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        state = (state ^ ((const uint8_t *)data)[i]) * 0x100000001B3u;
    return state;
}

static bool find_path(const qg_cache_key *key, char path[PATH_MAX])
{
    static const char *const places[][2] = {
        {"QUADRIGA_CACHE_DIR", ""},
        {"XDG_CACHE_HOME", "/quadriga"},
        {"HOME", "/.cache/quadriga"},
    };
    uint64_t name =
        hash(hash(HASH_START, key->compiler, strlen(key->compiler)), key->input, key->input_bytes);

    for (size_t i = 0; i < QG_COUNT(places); i++) {
        const char *base = secure_getenv(places[i][0]);
        if (base && *base)
            return snprintf(path, PATH_MAX, "%s%s/%016" PRIx64, base, places[i][1], name) <
                   PATH_MAX;
    }
    return false;
}

/* Another user's file is never trusted: it would run on this user's device. */
static char *read_own_file(const char *path, size_t *bytes)
{
    struct stat status;
    char *contents = nullptr;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (file < 0)
        return nullptr;
    if (fstat(file, &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
        status.st_size > 0 && (size_t)status.st_size < MAX_FILE_BYTES) {
        *bytes = (size_t)status.st_size;
        contents = malloc(*bytes);
        if (contents && read(file, contents, *bytes) != status.st_size) {
            free(contents);
            contents = nullptr;
        }
    }
    close(file);
    return contents;
}

bool qg_cache_load(const qg_cache_key *key, qg_blob *code)
{
    char path[PATH_MAX];
    size_t bytes = 0;
    size_t input_at = sizeof(header) + strlen(key->compiler);
    size_t code_at = input_at + key->input_bytes;
    char *contents = find_path(key, path) ? read_own_file(path, &bytes) : nullptr;

    if (contents && bytes > code_at) {
        header expected = {bytes - code_at, hash(HASH_START, contents + code_at, bytes - code_at)};
        if (memcmp(contents, &expected, sizeof expected) == 0 &&
            memcmp(contents + sizeof expected, key->compiler, strlen(key->compiler)) == 0 &&
            memcmp(contents + input_at, key->input, key->input_bytes) == 0) {
            *code =
                (qg_blob){memmove(contents, contents + code_at, bytes - code_at), bytes - code_at};
            return true;
        }
    }
    free(contents);
    return false;
}

static void make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

void qg_cache_store(const qg_cache_key *key, qg_blob code)
{
    char path[PATH_MAX];
    char draft[PATH_MAX + 8];
    header head = {code.bytes, hash(HASH_START, code.data, code.bytes)};
    struct iovec parts[] = {
        {&head, sizeof head},
        {(void *)key->compiler, strlen(key->compiler)},
        {(void *)key->input, key->input_bytes},
        {code.data, code.bytes},
    };

    if (!find_path(key, path))
        return;
    make_folders(path);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return;

    size_t bytes = sizeof head + parts[1].iov_len + key->input_bytes + code.bytes;
    bool is_whole = writev(file, parts, QG_COUNT(parts)) == (ssize_t)bytes;
    if (close(file) != 0 || !is_whole || rename(draft, path) != 0)
        unlink(draft);
}
