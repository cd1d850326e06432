/* GGUF files past the stated limits are refused from their first page, under a memory cap. Each is
 * large enough for what it claims, and the rest of it cannot be read. */
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../fuzz/draft.h"
#include "faults.h"

#define FILE_BYTES ((size_t)1 << 30)
#define MEMORY_CAP ((rlim_t)4 << 20) /* a table of the most tensors takes 18 MiB */

enum { TENSORS, ENTRIES, NAME, STRING, NESTING, LIMIT_COUNT };

static const char *const reasons[LIMIT_COUNT] = {
    [TENSORS] = "the tensor count is 262145, and the limit",
    [ENTRIES] = "the metadata count is 65537, and the limit",
    [NAME] = "a name's length is 65536, and the limit",
    [STRING] = "a string's length is 268435457, and the limit",
    [NESTING] = "nest deeper than the limit",
};

static void put_excess(FILE *out, size_t limit)
{
    put_header(out, limit == TENSORS ? QG_GGUF_MAX_TENSORS + 1 : 0,
               limit == ENTRIES ? QG_GGUF_MAX_ENTRIES + 1 : 1);
    if (limit == NAME)
        put_number(out, QG_GGUF_MAX_NAME + 1, 8);
    if (limit == STRING) {
        put_key(out, "long", QG_GGUF_STRING);
        put_number(out, QG_GGUF_MAX_STRING + 1, 8);
    }
    if (limit == NESTING) {
        put_array_key(out, "deep", QG_GGUF_ARRAY, 1);
        for (size_t depth = 1; depth <= QG_GGUF_MAX_NESTING; depth++) {
            put_number(out, depth < QG_GGUF_MAX_NESTING ? QG_GGUF_ARRAY : QG_GGUF_U8, 4);
            put_number(out, 1, 8);
        }
    }
}

int parse_under_cap_task([[maybe_unused]] const char *device, size_t number)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    void *contents = mmap(nullptr, FILE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    qg_gguf *file = nullptr;

    if (number >= COUNT(reasons) || contents == MAP_FAILED ||
        mprotect(contents, page, PROT_READ | PROT_WRITE) != 0)
        return EXIT_FAILED;
    FILE *out = fmemopen(contents, page, "w");
    put_excess(out, number);
    fclose(out);
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_CAP, MEMORY_CAP}) != 0)
        return EXIT_FAILED;
    if (qg_gguf_parse(contents, FILE_BYTES, &file) == QG_BAD_FILE &&
        strstr(qg_error(), reasons[number]))
        return 0;
    fprintf(stderr, "'%s' instead of '%s'\n", qg_error(), reasons[number]);
    return EXIT_MISMATCH;
}

static void gguf_limits_hold_under_a_memory_cap([[maybe_unused]] void **state)
{
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        assert_int_equal(finish_task(start_task(parse_under_cap_task, "", limit)), 0);
}

const test limit_tests[] = {
    TEST(gguf_limits_hold_under_a_memory_cap, ONCE),
    {},
};
