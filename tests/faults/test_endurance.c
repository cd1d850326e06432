/* However long it is used, the library holds the same allocations and driver objects. */
#include "faults.h"

#define ROUND_CALLS 1000u
#define CYCLES_PER_KERNEL 100u /* building one costs far more than opening a device */

/* Projections, replays and copies, and a step that makes and frees each kind of object. */
static void run_round(scene *s, qg_program *program)
{
    step *const makers[] = {transfer_step, upload_step, program_step};

    for (size_t i = 0; i < COUNT(makers); i++)
        assert_true(step_is_right(s, makers[i]));
    assert_ok(clear_outputs(s));
    for (size_t call = 0; call < ROUND_CALLS; call++) {
        if (call % 10 == 0)
            assert_ok(multiply(s));
        else if (call % 10 == 1)
            assert_ok(qg_program_run(program));
        else
            assert_ok(
                qg_copy(s->queue, (qg_view){s->outputs, .offset = 1024}, (qg_view){s->inputs}, 16));
    }
    assert_ok(check_product(s));
    assert_false(s->is_wrong);
}

static void calls_leave_memory_flat(void **state)
{
    scene s;
    qg_program *program = nullptr;
    size_t calls = 0;

    open_ledger();
    assert_ok(open_scene(*state, &s));
    assert_ok(qg_program_begin(s.queue));
    assert_ok(multiply(&s));
    assert_ok(qg_program_end(s.queue, &program));
    run_round(&s, program);

    balance first = current_balance();
    for (; calls < settings.calls; calls += ROUND_CALLS) {
        run_round(&s, program);
        assert_balance(first, "after a round");
    }
    print_message("%zu calls, at %zu allocations and %zu driver objects\n", calls,
                  first.allocations, first.objects);
    assert_true(first.allocations > 0);
    close_scene(&s);
    assert_balance((balance){}, "after closing");
}

static void cycles_leave_nothing(void **state)
{
    open_ledger();
    for (size_t cycle = 0; cycle < settings.cycles; cycle++) {
        scene s;
        assert_ok(open_scene(*state, &s));
        if (cycle % CYCLES_PER_KERNEL == 0)
            assert_true(step_is_right(&s, copy_step));
        close_scene(&s);
        assert_balance((balance){}, "after closing");
    }
    print_message("%zu cycles\n", settings.cycles);
}

const test endurance_tests[] = {
    TEST(calls_leave_memory_flat, EACH_DEVICE),
    TEST(cycles_leave_nothing, EACH_DEVICE),
    {},
};
