/* Each allocation and driver call of a step fails in turn. The step gives an error or else the
 * right result, nothing leaks, and the device works again or says that it is lost and closes. */
#include <stdio.h>
#include <string.h>

#include "../fuzz/draft.h"
#include "faults.h"
#include "objects.h"

enum { FAULT_NOT_REACHED = 77 };

typedef struct tally {
    size_t of_kind[2];
    size_t errors; /* the rest were absorbed: a cache, a release, or a wait before one */
    size_t losses;
    char latest[128];
} tally;

/* False once the step has no more requests to fail. */
static bool run_with_next_fault(scene *s, step *run, tally *t)
{
    size_t number = t->of_kind[HOST_MEMORY] + t->of_kind[DRIVER_OBJECT];

    qg_set_error("%s", "");
    arm_fault(number, settings.repeats);
    qg_status status = run(s);
    fault fired = disarm_fault();

    snprintf(t->latest, sizeof t->latest, "after fault %zu, in %s", number,
             fired.call ? fired.call : "nothing");
    if (s->is_wrong)
        fail_msg("%s: a wrong result", t->latest);
    if (status != QG_OK &&
        (!fired.call || !*qg_error() || (fired.kind == HOST_MEMORY && status != QG_NO_MEMORY)))
        fail_msg("%s: status %d, with '%s'", t->latest, status, qg_error());
    t->of_kind[fired.kind] += fired.call != nullptr;
    t->errors += status != QG_OK;
    return fired.call != nullptr;
}

static void report(const char *name, const tally *t)
{
    print_message(
        "%-10s %3zu allocations and %3zu driver calls failed: %3zu errors, %2zu devices lost\n",
        name, t->of_kind[HOST_MEMORY], t->of_kind[DRIVER_OBJECT], t->errors, t->losses);
}

/* For a step that opens and closes all that it uses. */
static tally sweep_alone(const char *name, step *run)
{
    tally t = {};

    open_ledger();
    for (bool has_more = true; has_more;) {
        has_more = run_with_next_fault(&(scene){name}, run, &t);
        assert_balance((balance){}, t.latest);
    }
    assert_true(t.errors > 0);
    return t;
}

typedef enum kernel_state { BUILT, IN_CACHE, NOWHERE } kernel_state;

static void rewind_scene(scene *s, kernel_state kernels)
{
    assert_ok(clear_outputs(s));
    if (kernels != BUILT)
        forget_kernels(s->device);
    if (kernels == NOWHERE)
        empty_cache();
}

/* Only Vulkan gives a device up, since it drops the calls that it had gathered. */
static void recover(scene *s, step *run, kernel_state kernels, balance before, tally *t)
{
    if (step_is_right(s, run)) {
        rewind_scene(s, kernels);
        assert_balance(before, t->latest);
        return;
    }
    if (s->is_wrong || s->device->backend != &qg_vulkan_backend || !strstr(qg_error(), "is lost"))
        fail_msg("%s: the device does not work: %s", t->latest, qg_error());
    close_scene(s);
    assert_balance((balance){}, t->latest);
    t->losses++;
}

static size_t sweep(const char *device, const char *name, step *run, kernel_state kernels)
{
    scene s = {};
    tally t = {};

    open_ledger();
    for (;;) {
        if (!s.device) {
            assert_ok(open_scene(device, &s));
            rewind_scene(&s, kernels);
            assert_ok(run(&s));
            rewind_scene(&s, kernels);
        }
        balance before = current_balance();
        if (!run_with_next_fault(&s, run, &t))
            break;
        recover(&s, run, kernels, before, &t);
    }
    close_scene(&s);
    assert_balance((balance){}, "after closing");
    report(name, &t);
    return t.errors;
}

static void steps_survive_each_failure(void **state)
{
    static const struct {
        const char *name;
        step *run;
        bool allocates; /* the others make no request of the CPU device */
    } steps[] = {
        {"transfer", transfer_step, true}, {"wrap", wrap_step, true},
        {"upload", upload_step, true},     {"project", project_step},
        {"quantize", quantize_step},       {"attend", attend_step},
        {"program", program_step, true},
    };
    bool has_driver = strncmp(*state, "cpu", 3) != 0;

    for (size_t i = 0; i < COUNT(steps); i++)
        assert_int_equal(sweep(*state, steps[i].name, steps[i].run, BUILT) > 0,
                         steps[i].allocates || has_driver);
}

static void building_survives_each_failure(void **state)
{
    assert_true(sweep(*state, "cold build", copy_step, NOWHERE) > 0);
    assert_true(sweep(*state, "warm build", copy_step, IN_CACHE) > 0);
}

/* It closes with work under way. */
static qg_status open_and_close(scene *s)
{
    TRY(qg_device_open(&(qg_device_params){s->name}, &s->device));
    qg_status status = qg_buffer_create(s->device, 32, &s->outputs);
    if (status == QG_OK)
        status = qg_copy(qg_device_queue(s->device), (qg_view){s->outputs},
                         (qg_view){s->outputs, .offset = 16}, 16);
    close_scene(s);
    return status;
}

static void opening_and_closing_survive_each_failure(void **state)
{
    scene s = {*state};

    assert_ok(open_and_close(&s)); /* so that every round finds its kernel in the cache */
    tally t = sweep_alone(*state, open_and_close);
    report("open", &t);
}

static qg_status list_devices(scene *s)
{
    qg_device_list *list = nullptr;
    const qg_device_info *info = nullptr;
    size_t processors = 0;

    TRY(qg_device_list_create(&list));
    for (size_t i = 0; (info = qg_device_list_get(list, i)); i++) {
        processors += strcmp(info->name, "cpu") == 0 && !info->unavailable;
        s->is_wrong |= info->unavailable ? !*info->unavailable : !info->variants[0];
    }
    s->is_wrong |= processors != 1;
    qg_device_list_free(list);
    return QG_OK;
}

static void listing_survives_each_failure([[maybe_unused]] void **state)
{
    assert_ok(list_devices(&(scene){})); /* loading the drivers has a test of its own */
    tally t = sweep_alone(nullptr, list_devices);
    report("list", &t);
}

static qg_status read_file(scene *s)
{
    qg_gguf *file = nullptr;

    TRY(qg_gguf_open(s->name, &file));
    s->is_wrong |= !qg_gguf_find_value(file, "first") || !qg_gguf_find_value(file, "second");
    qg_gguf_close(file);
    return QG_OK;
}

static void reading_gguf_survives_each_failure([[maybe_unused]] void **state)
{
    FILE *out = tmpfile();
    char path[64];

    if (!out) {
        fail_msg("no temporary file");
        return;
    }
    put_header(out, 0, 2);
    put_text_entry(out, "first", "1");
    put_text_entry(out, "second", "2");
    fflush(out);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(out));
    tally t = sweep_alone(path, read_file);
    report("gguf", &t);
    assert_int_equal(t.errors, t.of_kind[HOST_MEMORY]);
    fclose(out);
}

/* A process loads a driver once. If that fails, the backend has a reason and the CPU still works.
 */
int load_driver_task(const char *device, size_t number)
{
    const qg_backend *const *backend = qg_backends;
    uint32_t count = 0;
    scene s;

    while (strncmp((*backend)->name, device, strlen((*backend)->name)) != 0)
        backend++;
    open_ledger();
    arm_fault(number, SIZE_MAX);
    qg_status status = (*backend)->count(&count);
    if (!disarm_fault().call)
        return FAULT_NOT_REACHED;

    bool is_explained = status == QG_OK ? count > 0 : *qg_error() != '\0';
    bool works = open_scene("cpu", &s) == QG_OK && step_is_right(&s, project_step);
    close_scene(&s);
    return is_explained && works && current_balance().allocations == 0 ? 0 : EXIT_FAILED;
}

static void loading_survives_each_failure(void **state)
{
    size_t number = 0;
    int status = 0;

    while ((status = finish_task(start_task(load_driver_task, *state, number))) == 0)
        number++;
    print_message("%zu driver calls failed\n", number);
    assert_int_equal(status, FAULT_NOT_REACHED);
    assert_true(number > 0);
}

const test failure_tests[] = {
    TEST(reading_gguf_survives_each_failure, ONCE),
    TEST(listing_survives_each_failure, ONCE),
    TEST(loading_survives_each_failure, EACH_DRIVER),
    TEST(opening_and_closing_survive_each_failure, EACH_DEVICE),
    TEST(steps_survive_each_failure, EACH_DEVICE),
    TEST(building_survives_each_failure, EACH_DEVICE),
    {},
};
