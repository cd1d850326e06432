/* compile-cuda ARCHITECTURE/VARIANT...
 *
 * Compiles with NVRTC, and with no GPU, every kernel that the case table needs on a target such as
 * 90/tensor. This file stands in for the CUDA backend: its devices are numbered
 * by architecture, build real kernels and launch nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/compiler.h"
#include "harness/cases.h"

#define NEWEST_DRIVER 99

static qg_status count_architectures(uint32_t *devices)
{
    *devices = 1000;
    return QG_OK;
}

static qg_status describe(uint32_t architecture, qg_traits *traits)
{
    uint32_t kib = architecture < 70    ? 48
                   : architecture < 80  ? 64
                   : architecture == 80 ? 163
                   : architecture == 90 ? 227
                                        : 99;

    *traits = (qg_traits){
        .features = qg_cuda_features((int)architecture) | (architecture >= 90 ? QG_HAS_OVERLAP : 0),
        .units = 132,
        .max_threads = 1024,
        .shared_bytes = kib << 10,
        .unit_shared_bytes = (kib + 1) << 10,
        .max_binding = INT64_MAX,
        .max_allocation = INT64_MAX,
        .memory_bytes = INT64_MAX,
        .sizes_shared_at_launch = true,
    };
    return QG_OK;
}

typedef struct compiler {
    qg_nvrtc nvrtc;
    qg_traits traits;
} compiler;

static qg_status open_compiler(const qg_open_request *request, qg_traits *traits, void **state)
{
    compiler *c = *state = allocate(1, sizeof *c);

    describe(request->index, traits);
    c->traits = *traits;
    return qg_nvrtc_open(NEWEST_DRIVER, (int)request->index, &c->nvrtc);
}

static qg_status pretend_allocate(void *state, uint64_t bytes, qg_memory *memory)
{
    *memory = (qg_memory){.handle = state, .bytes = bytes, .space = memory};
    return QG_OK;
}

static void pretend_release([[maybe_unused]] void *state, [[maybe_unused]] qg_memory *memory,
                            [[maybe_unused]] bool is_wrapped)
{
}

static qg_status pretend_write([[maybe_unused]] void *state, [[maybe_unused]] void *stream,
                               [[maybe_unused]] qg_binding target,
                               [[maybe_unused]] const void *source)
{
    return QG_OK;
}

static qg_status pretend_finish([[maybe_unused]] void *state, [[maybe_unused]] void *stream)
{
    return QG_OK;
}

static thread_local unsigned kernel_count;

static qg_status build(void *state, const qg_kernel_spec *spec, void **kernel)
{
    qg_blob cubin;

    TRY(qg_nvrtc_build(&((compiler *)state)->nvrtc, spec, &cubin));
    *kernel = cubin.data;
    kernel_count++;
    return QG_OK;
}

static void discard([[maybe_unused]] void *state, void *kernel)
{
    free(kernel);
}

static qg_status check_launches(void *state, [[maybe_unused]] void *stream,
                                const qg_launch *launches, size_t count)
{
    const qg_traits *traits = &((compiler *)state)->traits;

    for (const qg_launch *launch = launches; launch < launches + count; launch++) {
        if (launch->groups == 0 || launch->threads > traits->max_threads ||
            launch->shared_bytes > traits->shared_bytes)
            return QG_FAIL(QG_INVALID, "%u groups of %u threads with %u shared bytes cannot launch",
                           launch->groups, launch->threads, launch->shared_bytes);
    }
    return QG_OK;
}

const qg_backend qg_cuda_backend = {
    .name = "cuda",
    .count = count_architectures,
    .describe = describe,
    .open = open_compiler,
    .close = free,
    .allocate = pretend_allocate,
    .release = pretend_release,
    .write = pretend_write,
    .finish = pretend_finish,
    .build = build,
    .discard = discard,
    .submit = check_launches,
};

static qg_status plan_cases(qg_device *device, const case_list *list)
{
    qg_status status = QG_OK;

    for (size_t i = 0; i < list->count && status == QG_OK; i++) {
        trial t;
        placement placed;
        list->cases[i].make(list->cases[i].settings, 1, &t);
        status = trial_place(&t, device, &placed);
        if (status == QG_OK)
            status = t.enqueue(&t, &placed, qg_device_queue(device));
        trial_unload(&placed);
        trial_free(&t);
    }
    return status;
}

static qg_status compile_target(const char *target, const case_list *list)
{
    char *name = format_text("cuda:%s", target);
    qg_device *device = nullptr;
    qg_status status = qg_device_open(&(qg_device_params){name}, &device);

    kernel_count = 0;
    if (status == QG_OK)
        status = plan_cases(device, list);
    printf("sm_%s: %u kernels compiled%s%s\n", target, kernel_count, status ? ", then " : "",
           status ? qg_error() : "");
    qg_device_close(device);
    free(name);
    return status;
}

int main(int argc, char **argv)
{
    case_list list = {};
    int failures = 0;

    add_built_in_cases(&list);
#pragma omp parallel for schedule(dynamic) reduction(+ : failures)
    for (int i = 1; i < argc; i++)
        failures += compile_target(argv[i], &list) != QG_OK;
    free_cases(&list);
    printf("nvrtc: %d passed, %d failed\n", argc - 1 - failures, failures);
    return failures != 0 || argc < 2;
}
