/* The caller's own contexts, streams and memory, and what is particular to each driver. */
#include <stdlib.h>
#include <string.h>

#include "cuda/driver.h"
#include "objects.h"
#include "suite.h"
#if QG_WITH_OPENCL
#include "opencl/driver.h"
#endif
#if QG_WITH_VULKAN
#include "vulkan/state.h"
#endif

static const projection_settings small = {
    {QG_Q4_K}, .rows = 200, .cols = 512, .batch = 5, .norm = true};

static void assert_placed_result(const trial *t, const placement *placed)
{
    outcome result = {};

    assert_ok(trial_collect(t, placed, &result));
    assert_verdict(trial_judge(t, &result), "output");
    outcome_free(&result);
}

static void change_x(trial *t, const placement *placed, uint64_t seed)
{
    array *x = &t->arrays[ARRAY_X];

    array_fill_normal(x, 0, 1, &(random_source){seed});
    expect_projection(t);
    assert_ok(qg_buffer_write(qg_device_queue(placed->device), placed->views[ARRAY_X].buffer, 0,
                              x->data, x->bytes));
}

/* Captures a first call, which has to compile, and then a program. */
static void calls_join_the_callers_graph(void **state)
{
    enum { CAPTURE_GLOBAL = 0 };
    qg_device *device = nullptr;
    qg_queue *queue = nullptr;
    qg_program *program = nullptr;
    void *context = nullptr;
    void *stream = nullptr;
    placement placed;
    trial t;

    make_projection(&small, SEED, &t);
    assert_ok(qg_device_open(&(qg_device_params){((target *)*state)->name}, &device));
    assert_ok(trial_place(&t, device, &placed));
    assert_ok(CUDA(cuDevicePrimaryCtxRetain, &context, (int)device->described.index));
    assert_ok(CUDA(cuCtxPushCurrent, context));
    assert_ok(CUDA(cuStreamCreate, &stream, CUDA_STREAM_NON_BLOCKING));
    assert_ok(qg_queue_wrap(device, stream, &queue));

    for (uint64_t round = 0; round < 2; round++) {
        void *graph = nullptr;
        void *runnable = nullptr;
        assert_ok(CUDA(cuStreamBeginCapture, stream, CAPTURE_GLOBAL));
        assert_ok(program ? qg_program_run(program) : t.enqueue(&t, &placed, queue));
        assert_fails(qg_queue_finish(queue), QG_INVALID, "being captured");
        assert_ok(CUDA(cuStreamEndCapture, stream, &graph));
        assert_ok(CUDA(cuGraphInstantiateWithFlags, &runnable, graph, 0));
        change_x(&t, &placed, round);
        assert_ok(CUDA(cuGraphLaunch, runnable, stream));
        assert_ok(CUDA(cuStreamSynchronize, stream));
        assert_placed_result(&t, &placed);
        assert_ok(CUDA(cuGraphExecDestroy, runnable));
        assert_ok(CUDA(cuGraphDestroy, graph));

        assert_ok(qg_program_begin(queue));
        assert_ok(t.enqueue(&t, &placed, queue));
        assert_ok(qg_program_end(queue, &program));
    }
    int index = (int)device->described.index;
    void *current = nullptr;
    qg_device_close(device);
    assert_ok(CUDA(cuStreamDestroy, stream));
    assert_ok(CUDA(cuCtxPopCurrent, &current));
    assert_ptr_equal(current, context);
    assert_ok(CUDA(cuDevicePrimaryCtxRelease, index));
    trial_free(&t);
}

static void wrapped_memory_is_the_same_memory(void **state)
{
    const target *on = *state;
    qg_buffer *alias = nullptr;
    placement placed;
    trial t;

    make_projection(&small, SEED, &t);
    assert_ok(trial_place(&t, on->device, &placed));
    placement wrapped = placed;
    void *native = qg_buffer_native(placed.views[ARRAY_Y].buffer);
    if (strcmp(on->info->backend, "vulkan") == 0) {
        assert_null(native);
        assert_fails(qg_buffer_wrap(on->device, &t, 4, &alias), QG_UNSUPPORTED, "caller's memory");
    } else {
        assert_ok(qg_buffer_wrap(on->device, native, t.arrays[ARRAY_Y].bytes, &alias));
        wrapped.views[ARRAY_Y].buffer = alias;
        assert_ok(t.enqueue(&t, &wrapped, qg_device_queue(on->device)));
        assert_placed_result(&t, &placed);
        qg_convert_params onto_itself = {
            placed.views[ARRAY_Y], {alias, QG_Q8_1, t.arrays[ARRAY_Y].offset}, 1, 32};
        assert_fails(qg_convert(qg_device_queue(on->device), &onto_itself), QG_INVALID, "overlaps");
    }
    qg_buffer_free(alias);
    trial_unload(&placed);
    trial_free(&t);
}

static void cuda_refuses_a_host_pointer(void **state)
{
    char host[64];

    assert_fails(qg_buffer_wrap(((target *)*state)->device, host, sizeof host, &(qg_buffer *){}),
                 QG_INVALID, "no pointer that");
}

#if QG_WITH_OPENCL
static void the_callers_opencl_objects_are_used(void **state)
{
    const target *on = *state;
    cl_device_id id = ((const qg_opencl_device *)on->device->state)->id;
    cl_context context = nullptr;
    cl_command_queue commands = nullptr;
    cl_mem memory = nullptr;
    qg_device *device = nullptr;
    qg_queue *queue = nullptr;
    placement placed;
    trial t;

    make_projection(&small, SEED, &t);
    const array *x = &t.arrays[ARRAY_X];
    assert_ok(OPENCL_CREATE(context, clCreateContext, nullptr, 1, &id, nullptr, nullptr));
    assert_ok(OPENCL_CREATE(commands, clCreateCommandQueue, context, id, 0));
    assert_ok(OPENCL_CREATE(memory, clCreateBuffer, context,
                            CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, x->bytes, x->data));
    assert_fails(qg_queue_wrap(on->device, commands, &queue), QG_INVALID, "another cl_context");
    assert_fails(qg_buffer_wrap(on->device, memory, 4, &(qg_buffer *){}), QG_INVALID,
                 "another cl_context");

    assert_ok(qg_device_open(&(qg_device_params){"opencl", .context = context}, &device));
    assert_ok(qg_queue_wrap(device, commands, &queue));
    assert_ok(trial_place(&t, device, &placed));
    assert_fails(qg_buffer_wrap(device, memory, x->bytes + 1, &(qg_buffer *){}), QG_INVALID,
                 "the cl_mem holds");
    assert_ok(qg_buffer_wrap(device, memory, x->bytes, &placed.views[ARRAY_X].buffer));
    assert_ok(t.enqueue(&t, &placed, queue));
    assert_ok(OPENCL(clFinish, commands));
    assert_placed_result(&t, &placed);
    qg_device_close(device);

    assert_ok(OPENCL(clReleaseMemObject, memory));
    assert_ok(OPENCL(clReleaseCommandQueue, commands));
    assert_ok(OPENCL(clReleaseContext, context));
    trial_free(&t);
}
#endif

#if QG_WITH_VULKAN
static void a_grid_outgrows_one_dispatch(void **state)
{
    target on = *(target *)*state;
    trial t;

    assert_ok(qg_device_open(&(qg_device_params){on.name}, &on.device));
    ((vulkan_state *)on.device->state)->adapter.properties.limits.maxComputeWorkGroupCount[0] = 2;
    make_projection(&small, SEED, &t);
    assert_trial(&t, &on);
    trial_free(&t);
    qg_device_close(on.device);
}

static VkResult lose_device([[maybe_unused]] VkQueue queue, [[maybe_unused]] uint32_t count,
                            [[maybe_unused]] const VkSubmitInfo *submissions,
                            [[maybe_unused]] VkFence fence)
{
    return VK_ERROR_DEVICE_LOST;
}

static void a_lost_device_is_an_error(void **state)
{
    qg_device *device = nullptr;
    outcome result = {};
    placement placed;
    trial t;

    make_projection(&small, SEED, &t);
    assert_ok(qg_device_open(&(qg_device_params){((target *)*state)->name}, &device));
    assert_ok(trial_place(&t, device, &placed));
    ((vulkan_state *)device->state)->table.vkQueueSubmit = lose_device;
    assert_fails(t.enqueue(&t, &placed, qg_device_queue(device)), QG_DEVICE_ERROR,
                 "the device is lost");
    assert_fails(qg_queue_finish(qg_device_queue(device)), QG_DEVICE_ERROR, "the device is lost");
    assert_fails(trial_collect(&t, &placed, &result), QG_DEVICE_ERROR, "the device is lost");
    qg_device_close(device);
    outcome_free(&result);
    trial_free(&t);
}
#endif

const test native_tests[] = {
    TEST(calls_join_the_callers_graph, EACH_VARIANT, "cuda"),
    TEST(wrapped_memory_is_the_same_memory, EACH_DEVICE),
    TEST(cuda_refuses_a_host_pointer, EACH_DEVICE, "cuda"),
#if QG_WITH_OPENCL
    TEST(the_callers_opencl_objects_are_used, EACH_DEVICE, "opencl"),
#endif
#if QG_WITH_VULKAN
    TEST(a_grid_outgrows_one_dispatch, EACH_DEVICE, "vulkan"),
    TEST(a_lost_device_is_an_error, EACH_DEVICE, "vulkan"),
#endif
    {},
};
