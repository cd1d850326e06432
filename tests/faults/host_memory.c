/* The linker's --wrap sends the library's requests for host memory here. The drivers' own are not
 * affected. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ledger.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage,*-parentheses): for the linker
 */
typeof(malloc) __real_malloc;
typeof(calloc) __real_calloc;
typeof(realloc) __real_realloc;
typeof(aligned_alloc) __real_aligned_alloc;
typeof(posix_memalign) __real_posix_memalign;
typeof(free) __real_free;
typeof(mmap) __real_mmap;
typeof(munmap) __real_munmap;
typeof(open_memstream) __real_open_memstream;
typeof(fclose) __real_fclose;

/* A stream's text has its final address once the stream is closed. */
static thread_local struct {
    FILE *file;
    char **text;
} stream;

static bool is_refused(const char *call)
{
    if (!should_fail(HOST_MEMORY, call))
        return false;
    errno = ENOMEM;
    return true;
}

static void *held(const char *call, void *memory, size_t bytes)
{
    note_held(HOST_MEMORY, call, (uintptr_t)memory, 0, bytes);
    return memory;
}

void *__wrap_malloc(size_t bytes)
{
    return is_refused("malloc") ? nullptr : held("malloc", __real_malloc(bytes), bytes);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return is_refused("calloc") ? nullptr
                                : held("calloc", __real_calloc(count, size), count * size);
}

void *__wrap_realloc(void *memory, size_t bytes)
{
    if (is_refused("realloc"))
        return nullptr;
    note_released(HOST_MEMORY, (uintptr_t)memory);
    return held("realloc", __real_realloc(memory, bytes), bytes);
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes)
{
    if (is_refused("aligned_alloc"))
        return nullptr;
    return held("aligned_alloc", __real_aligned_alloc(alignment, bytes), bytes);
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    int error =
        is_refused("posix_memalign") ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);

    if (!error)
        held("posix_memalign", *memory, bytes);
    return error;
}

void __wrap_free(void *memory)
{
    note_released(HOST_MEMORY, (uintptr_t)memory);
    __real_free(memory);
}

void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset)
{
    void *memory = is_refused("mmap")
                       ? MAP_FAILED
                       : __real_mmap(address, bytes, protection, flags, file, offset);
    return memory == MAP_FAILED ? memory : held("mmap", memory, bytes);
}

int __wrap_munmap(void *memory, size_t bytes)
{
    note_released(HOST_MEMORY, (uintptr_t)memory);
    return __real_munmap(memory, bytes);
}

FILE *__wrap_open_memstream(char **text, size_t *bytes)
{
    stream.text = text;
    stream.file = is_refused("open_memstream") ? nullptr : __real_open_memstream(text, bytes);
    return held("open_memstream", stream.file, 0);
}

/* When glibc cannot trim the text, it frees it and leaves NULL, and fclose() still succeeds. */
int __wrap_fclose(FILE *file)
{
    if (file != stream.file)
        return __real_fclose(file);
    note_released(HOST_MEMORY, (uintptr_t)file);
    stream.file = nullptr;

    int result = __real_fclose(file);
    if (is_refused("fclose")) {
        __real_free(*stream.text);
        *stream.text = nullptr;
    }
    held("fclose", *stream.text, 0);
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage,*-parentheses) */
