/* quadriga-faults [--device NAME]... [--repeats N] [--cycles N] [--calls N] [PATTERN]
 *
 * Runs the fault tests on each device. Where opening one is slow, lower --cycles from 1,000, and
 * give
 * --repeats so that only a step's first calls to each driver function fail. QUADRIGA_REQUIRE lists
 * backends whose absence is a failure instead of a skip. */
#include <fnmatch.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../missing.h"
#include "faults.h"

#define MOST_DEVICES 32u
#define MOST_TESTS 1024u

options settings = {.repeats = SIZE_MAX, .cycles = 1000, .calls = 100000};

static task *const tasks[] = {load_driver_task, copy_task, homeless_task, share_entry_task,
                              parse_under_cap_task};

/* They stay open, which spares CUDA making its context again for each device of a test. */
static qg_device *devices[MOST_DEVICES];
static const char *names[MOST_DEVICES];
static size_t device_count;

static struct CMUnitTest units[MOST_TESTS];
static size_t unit_count;
static const char *pattern = "*";

void assert_balance(balance wanted, const char *when)
{
    balance now = current_balance();

    if (memcmp(&now, &wanted, sizeof now) != 0)
        fail_msg("%s: %zu allocations of %zu bytes and %zu driver objects, instead of %zu, %zu and "
                 "%zu; %zu stray releases; the newest is from %s",
                 when, now.allocations, now.bytes, now.objects, wanted.allocations, wanted.bytes,
                 wanted.objects, now.stray_releases, newest_holding());
}

pid_t start_task(task *run, const char *device, size_t number)
{
    size_t index = 0;
    char texts[2][24];
    char *arguments[] = {"quadriga-faults", "--task", texts[0], (char *)device, texts[1], nullptr};
    pid_t process = 0;

    while (tasks[index] != run)
        index++;
    snprintf(texts[0], sizeof texts[0], "%zu", index);
    snprintf(texts[1], sizeof texts[1], "%zu", number);
    assert_int_equal(posix_spawn(&process, "/proc/self/exe", nullptr, nullptr, arguments, environ),
                     0);
    return process;
}

int finish_task(pid_t process)
{
    int status = 0;

    assert_int_equal(waitpid(process, &status, 0), process);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int stop_watching([[maybe_unused]] void **state)
{
    close_ledger();
    return 0;
}

static void add_unit(char *name, CMUnitTestFunction run, const void *state)
{
    if (unit_count == MOST_TESTS)
        abort();
    if (fnmatch(pattern, name, FNM_EXTMATCH) == 0)
        units[unit_count++] = (struct CMUnitTest){name, run, nullptr, stop_watching, (void *)state};
    else
        free(name);
}

static void add_tests(const test *table)
{
    for (const test *t = table; t->name; t++) {
        if (t->scope == ONCE)
            add_unit(format_text("%s", t->name), t->run, nullptr);
        for (size_t i = 0; i < device_count && t->scope != ONCE; i++) {
            if (t->scope == EACH_DEVICE ||
                strcmp(qg_device_describe(devices[i])->backend, "cpu") != 0)
                add_unit(format_text("%s on %s", t->name, names[i]), t->run, names[i]);
        }
    }
}

static void add_device(const char *name)
{
    if (device_count == MOST_DEVICES ||
        qg_device_open(&(qg_device_params){name}, &devices[device_count]) != QG_OK) {
        fprintf(stderr, "cannot open %s\n", qg_error());
        exit(EXIT_NO_DEVICE);
    }
    printf("%-10s %s\n", name, qg_device_describe(devices[device_count])->description);
    names[device_count++] = name;
}

static void add_all_devices(const qg_device_list *list)
{
    const qg_device_info *info = nullptr;

    for (size_t i = 0; (info = qg_device_list_get(list, i)); i++) {
        if (info->unavailable)
            add_unit(format_text("backend %s", info->name), report_missing, info);
        else
            add_device(info->name);
    }
}

static size_t parse_count(const char *text)
{
    char *end = nullptr;
    size_t count = strtoull(text, &end, 10);

    if (end == text || *end) {
        fprintf(stderr, "'%s' is not a count\n", text);
        exit(EXIT_USAGE);
    }
    return count;
}

static void parse_arguments(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        bool has_value = i + 1 < argc;
        if (has_value && strcmp(argv[i], "--device") == 0)
            add_device(argv[++i]);
        else if (has_value && strcmp(argv[i], "--repeats") == 0)
            settings.repeats = parse_count(argv[++i]);
        else if (has_value && strcmp(argv[i], "--cycles") == 0)
            settings.cycles = parse_count(argv[++i]);
        else if (has_value && strcmp(argv[i], "--calls") == 0)
            settings.calls = parse_count(argv[++i]);
        else
            pattern = argv[i];
    }
}

int main(int argc, char **argv)
{
    /* Those that empty the cache come last. */
    const test *const tables[] = {limit_tests, thread_tests, endurance_tests, failure_tests,
                                  cache_tests};
    static char folder[] = "/tmp/quadriga-faults-XXXXXX";
    qg_device_list *list = nullptr;

    if (argc == 5 && strcmp(argv[1], "--task") == 0)
        return tasks[parse_count(argv[2]) % COUNT(tasks)](argv[3], parse_count(argv[4]));
    setvbuf(stdout, nullptr, _IOLBF, 0);
    if (!mkdtemp(folder)) {
        perror(folder);
        return EXIT_FAILED;
    }
    setenv("QUADRIGA_CACHE_DIR", settings.cache_folder = folder, true);
    parse_arguments(argc, argv);
    if (device_count == 0 && qg_device_list_create(&list) == QG_OK)
        add_all_devices(list);
    for (size_t i = 0; i < COUNT(tables); i++)
        add_tests(tables[i]);
    int failures = _cmocka_run_group_tests("quadriga-faults", units, unit_count, nullptr, nullptr);

    for (size_t i = 0; i < unit_count; i++)
        free((void *)units[i].name);
    for (size_t i = 0; i < device_count; i++)
        qg_device_close(devices[i]);
    qg_device_list_free(list);
    empty_cache();
    rmdir(folder);
    return failures != 0 || unit_count == 0;
}
