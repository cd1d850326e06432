/* The kernel cache on disk, when it is contended, damaged or out of reach. */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache.h"
#include "faults.h"
#include "objects.h"
#if QG_WITH_OPENCL
#include "opencl/driver.h"
#endif

#define PROCESSES 4u
#define SHARED_STORES 200u
#define SHARED_BYTES 50000u

void forget_kernels(qg_device *device)
{
    qg_queue_finish(device->default_queue);
    while (device->kernels) {
        qg_built_kernel *built = device->kernels;
        device->kernels = built->next;
        device->backend->discard(device->state, built->kernel);
        free(built);
    }
#if QG_WITH_OPENCL
    if (device->backend == &qg_opencl_backend)
        ((qg_opencl_device *)device->state)->has_own_cache = false;
#endif
}

static glob_t list_cache(void)
{
    char pattern[PATH_MAX];
    glob_t files = {};

    snprintf(pattern, sizeof pattern, "%s/*", settings.cache_folder);
    glob(pattern, 0, nullptr, &files);
    return files;
}

void empty_cache(void)
{
    glob_t files = list_cache();

    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
}

/* A draft that was left behind would be a second file. Each store makes a new inode. */
static struct stat only_file(char path[PATH_MAX])
{
    glob_t files = list_cache();
    struct stat about;

    assert_int_equal(files.gl_pathc, 1);
    snprintf(path, PATH_MAX, "%s", files.gl_pathv[0]);
    globfree(&files);
    assert_int_equal(stat(path, &about), 0);
    return about;
}

static bool builds_right(scene *s)
{
    forget_kernels(s->device);
    return step_is_right(s, copy_step);
}

int copy_task(const char *device, size_t number)
{
    scene s;
    bool is_right = open_scene(device, &s) == QG_OK && builds_right(&s);

    if (!is_right)
        fprintf(stderr, "process %zu: %s\n", number, s.is_wrong ? "a wrong result" : qg_error());
    close_scene(&s);
    return is_right ? 0 : EXIT_FAILED;
}

static void run_side_by_side(task *run, const char *device)
{
    pid_t processes[PROCESSES];
    int statuses = 0;

    for (size_t i = 0; i < PROCESSES; i++)
        processes[i] = start_task(run, device, i);
    for (size_t i = 0; i < PROCESSES; i++)
        statuses |= finish_task(processes[i]);
    assert_int_equal(statuses, 0);
}

static size_t count_files(ino_t *inode_sum)
{
    glob_t files = list_cache();
    size_t count = files.gl_pathc;
    struct stat about;

    *inode_sum = 0;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(stat(files.gl_pathv[i], &about), 0);
        *inode_sum += about.st_ino;
    }
    globfree(&files);
    return count;
}

/* They add one file to what opening the device stores, and the next has nothing to store. */
static void processes_fill_one_cold_cache(void **state)
{
    ino_t filled;
    ino_t reused;
    scene s;

    empty_cache();
    assert_ok(open_scene(*state, &s));
    close_scene(&s);
    size_t expected = count_files(&filled) + 1;

    empty_cache();
    run_side_by_side(copy_task, *state);
    assert_int_equal(count_files(&filled), expected);
    assert_int_equal(copy_task(*state, PROCESSES), 0);
    assert_int_equal(count_files(&reused), expected);
    assert_int_equal(reused, filled);
}

/* Once it has stored, a process must always find one writer's whole entry. */
int share_entry_task(const char *device, size_t number)
{
    static uint8_t code[SHARED_BYTES + PROCESSES];
    qg_cache_key key = {device, "source", 6};
    bool is_whole = true;

    memset(code, (int)number, sizeof code);
    for (size_t i = 0; i < SHARED_STORES && is_whole; i++) {
        qg_blob found = {};
        qg_cache_store(&key, (qg_blob){code, SHARED_BYTES + number});
        if (!qg_cache_load(&key, &found))
            return EXIT_FAILED;
        const uint8_t *bytes = found.data;
        is_whole = found.bytes == SHARED_BYTES + bytes[0] &&
                   memcmp(bytes, bytes + 1, found.bytes - 1) == 0;
        free(found.data);
    }
    return is_whole ? 0 : EXIT_FAILED;
}

static void contended_entries_are_whole([[maybe_unused]] void **state)
{
    char path[PATH_MAX];

    empty_cache();
    run_side_by_side(share_entry_task, "compiler");
    assert_true(only_file(path).st_size > SHARED_BYTES);
}

static void every_truncation_is_a_miss([[maybe_unused]] void **state)
{
    char code[] = "machine code";
    char path[PATH_MAX];
    qg_cache_key key = {"compiler", "source", 6};
    qg_blob found = {};

    empty_cache();
    qg_cache_store(&key, (qg_blob){code, sizeof code});
    assert_true(qg_cache_load(&key, &found));
    free(found.data);
    for (off_t bytes = only_file(path).st_size; bytes-- > 0;) {
        assert_int_equal(truncate(path, bytes), 0);
        assert_false(qg_cache_load(&key, &found));
    }
}

/* The last cut keeps the length, as a crash before the data reached the disk can. */
static void a_truncated_file_is_replaced(void **state)
{
    char path[PATH_MAX];
    scene s;

    assert_ok(open_scene(*state, &s));
    empty_cache();
    assert_true(builds_right(&s));
    for (int cut = 0; cut < 4; cut++) {
        off_t whole = only_file(path).st_size;
        const off_t lengths[] = {0, whole / 2, whole - 1, whole / 2};
        assert_int_equal(truncate(path, lengths[cut]), 0);
        assert_int_equal(truncate(path, cut == 3 ? whole : lengths[cut]), 0);
        ino_t damaged = only_file(path).st_ino;
        assert_true(builds_right(&s));
        assert_int_not_equal(only_file(path).st_ino, damaged);
    }
    close_scene(&s);
}

/* Not even root can make a folder under /dev/null. PoCL offers no device without a cache of its
 * own, so it gets the folder that it chooses when HOME is unset. */
int homeless_task(const char *device, size_t number)
{
    setenv("POCL_CACHE_DIR", "/tmp/pocl/kcache", false);
    unsetenv("QUADRIGA_CACHE_DIR");
    unsetenv("XDG_CACHE_HOME");
    if (number == 0)
        unsetenv("HOME");
    else
        setenv("HOME", "/dev/null", true);
    return copy_task(device, number);
}

static void no_writable_home_is_needed(void **state)
{
    for (size_t has_home = 0; has_home < 2; has_home++)
        assert_int_equal(finish_task(start_task(homeless_task, *state, has_home)), 0);
}

const test cache_tests[] = {
    TEST(contended_entries_are_whole, ONCE),
    TEST(every_truncation_is_a_miss, ONCE),
    TEST(processes_fill_one_cold_cache, EACH_DRIVER),
    TEST(a_truncated_file_is_replaced, EACH_DRIVER),
    TEST(no_writable_home_is_needed, EACH_DEVICE),
    {},
};
