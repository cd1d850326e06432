/* quadriga-tests [--device NAME]... [PATTERN]
 *
 * Runs the case table and every other test on each variant of each device. QUADRIGA_REQUIRE lists
 * backends whose absence is a failure instead of a skip. */
#include "suite.h"
#include "missing.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_TARGETS 64u
#define MOST_TESTS 4096u

target *targets;
size_t target_count;

static struct CMUnitTest units[MOST_TESTS];
static size_t unit_count;
static const char *pattern = "*";

void check_status(qg_status got, qg_status wanted, const char *words, const char *file, int line)
{
    if (got == wanted && (got == QG_OK || strstr(qg_error(), words)))
        return;
    print_error("status %d, wanted %d with '%s'; last message: %s\n", got, wanted, words,
                qg_error());
    _fail(file, line);
}

void check_exactly(double got, double wanted, const char *file, int line)
{
    if (got == wanted)
        return;
    print_error("%.17g instead of %.17g\n", got, wanted);
    _fail(file, line);
}

void assert_verdict(verdict v, const char *where)
{
    if (v.problem)
        fail_msg(
            "%s, seed %u: %s: error %g, bound %g; array %zu [%zu][%zu] is %.9g instead of %.9g",
            where, SEED, v.problem, v.error, v.bound, v.array, v.row, v.col, v.got, v.wanted);
}

void assert_trial(const trial *t, const target *on)
{
    outcome result;

    assert_ok(trial_run(t, on->device, &result));
    assert_verdict(trial_judge(t, &result), on->name);
    outcome_free(&result);
}

qg_buffer *buffer_of(const target *on, const void *contents, size_t bytes)
{
    qg_buffer *buffer = nullptr;

    assert_ok(qg_buffer_create(on->device, bytes, &buffer));
    assert_ok(qg_buffer_write(qg_device_queue(on->device), buffer, 0, contents, bytes));
    return buffer;
}

void read_buffer(const target *on, const qg_buffer *buffer, void *contents, size_t bytes)
{
    assert_ok(qg_buffer_read(qg_device_queue(on->device), buffer, 0, contents, bytes));
}

void fill_ones(uint8_t *blocks, size_t count)
{
    static const uint8_t header[16] = {0, 0x3C, 0, 0x3C, 1,    1,    1,    1,
                                       1, 1,    1, 1,    0x11, 0x11, 0x11, 0x11};

    for (uint8_t *block = blocks; block < blocks + 144 * count; block += 144) {
        memcpy(block, header, sizeof header);
        memset(block + 16, 0x22, 128);
    }
}

/* Every target against float64, and every pair of targets against each other. */
static void run_case(void **state)
{
    const test_case *c = *state;
    outcome results[MOST_TARGETS];
    char *errors[MOST_TARGETS] = {};
    trial t;

    c->make(c->settings, SEED, &t);
#pragma omp parallel for schedule(dynamic)
    for (size_t i = 0; i < target_count; i++) { /* side by side, since compiling takes the time */
        if (trial_run(&t, targets[i].device, &results[i]) != QG_OK)
            errors[i] = format_text("%s: %s", targets[i].name, qg_error());
    }
    for (size_t i = 0; i < target_count; i++) {
        if (errors[i])
            fail_msg("%s", errors[i]);
        assert_verdict(trial_judge(&t, &results[i]), targets[i].name);
        for (size_t other = 0; other < i; other++) {
            char pair[128];
            snprintf(pair, sizeof pair, "%s against %s", targets[i].name, targets[other].name);
            assert_verdict(trial_compare(&t, &results[i], &results[other]), pair);
        }
    }
    for (size_t i = 0; i < target_count; i++)
        outcome_free(&results[i]);
    trial_free(&t);
}

static void add_unit(char *name, CMUnitTestFunction run, const void *state)
{
    if (unit_count == MOST_TESTS)
        abort();
    if (fnmatch(pattern, name, FNM_EXTMATCH) == 0)
        units[unit_count++] =
            (struct CMUnitTest){.name = name, .test_func = run, .initial_state = (void *)state};
    else
        free(name);
}

static void add_tests(const test *table)
{
    for (const test *t = table; t->name; t++) {
        if (t->scope == ONCE)
            add_unit(format_text("%s", t->name), t->run, nullptr);
        for (const target *on = targets; on < targets + target_count && t->scope != ONCE; on++) {
            if ((t->scope == EACH_VARIANT || on->is_first_variant) &&
                (!t->backend || strcmp(t->backend, on->info->backend) == 0))
                add_unit(format_text("%s on %s", t->name, on->name), t->run, on);
        }
    }
}

static void open_target(char *name)
{
    target *on = &targets[target_count];

    if (target_count == MOST_TARGETS ||
        qg_device_open(&(qg_device_params){name}, &on->device) != QG_OK) {
        fprintf(stderr, "cannot open %s\n", qg_error());
        exit(EXIT_NO_DEVICE);
    }
    on->name = name;
    on->info = qg_device_describe(on->device);
    on->is_first_variant = target_count == 0 || strcmp(on[-1].info->name, on->info->name) != 0;
    printf("%-22s %s\n", name, on->info->description);
    target_count++;
}

static void open_all_targets(const qg_device_list *devices)
{
    const qg_device_info *info = nullptr;

    for (size_t i = 0; (info = qg_device_list_get(devices, i)); i++) {
        if (info->unavailable)
            add_unit(format_text("backend %s", info->name), report_missing, info);
        for (const char *const *variant = info->variants; *variant; variant++)
            open_target(format_text("%s/%s", info->name, *variant));
    }
}

int main(int argc, char **argv)
{
    const test *const tables[] = {reference_tests, gguf_tests,   api_tests,      weights_tests,
                                  contract_tests,  hazard_tests, quantize_tests, step_tests,
                                  plan_tests,      native_tests};
    qg_device_list *devices = nullptr;
    case_list cases = {};

    setvbuf(stdout, nullptr, _IOLBF, 0);
    targets = allocate(MOST_TARGETS + 1, sizeof *targets);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--device") == 0 && i + 1 < argc)
            open_target(format_text("%s", argv[++i]));
        else
            pattern = argv[i];
    }
    if (target_count == 0 && qg_device_list_create(&devices) == QG_OK)
        open_all_targets(devices);

    add_built_in_cases(&cases);
    add_remaining_embeddings(&cases);
    for (size_t i = 0; i < cases.count; i++)
        add_unit(format_text("case %s", cases.cases[i].name), run_case, &cases.cases[i]);
    for (size_t i = 0; i < COUNT(tables); i++)
        add_tests(tables[i]);
    int failures = _cmocka_run_group_tests("quadriga", units, unit_count, nullptr, nullptr);

    for (size_t i = 0; i < unit_count; i++)
        free((void *)units[i].name);
    for (size_t i = 0; i < target_count; i++) {
        qg_device_close(targets[i].device);
        free(targets[i].name);
    }
    free(targets);
    free_cases(&cases);
    qg_device_list_free(devices);
    return failures != 0 || unit_count == 0;
}
