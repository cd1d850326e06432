/* The CPU: host memory, and kernels that have run by the time submit() returns. */
#include "catalog.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#define HUGE_PAGE ((size_t)2 << 20)
#define MAX_THREADS 1024u

/* How many chunks of a thread's range have been taken. Launches use the two counts in turn. */
typedef struct cpu_range {
    alignas(64) uint32_t taken[2];
} cpu_range;

typedef struct cpu_state {
    uint32_t threads;
    cpu_range ranges[];
} cpu_state;

typedef struct cpu_kernel {
    qg_cpu_kernel *run;
    qg_kernel_spec spec;
} cpu_kernel;

static qg_status cpu_count(uint32_t *devices)
{
    *devices = 1;
    return QG_OK;
}

#ifdef __x86_64__
/* __builtin_cpu_supports also asks whether the system saves the registers. */
static void describe_processor(qg_traits *traits)
{
    unsigned brand[13] = {};
    unsigned leaf[4] = {};

    for (size_t i = 0; i < 3; i++)
        __get_cpuid(0x80000002 + (unsigned)i, &brand[4 * i], &brand[4 * i + 1], &brand[4 * i + 2],
                    &brand[4 * i + 3]);
    snprintf(traits->description, sizeof traits->description, "%s", (const char *)brand);
    __get_cpuid(1, &leaf[0], &leaf[1], &leaf[2], &leaf[3]);
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (leaf[2] & bit_F16C))
        traits->features |= QG_HAS_AVX2;
    if (traits->features && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512vnni"))
        traits->features |= QG_HAS_AVX512_VNNI;
}
#else
static void describe_processor(qg_traits *traits)
{
    snprintf(traits->description, sizeof traits->description, "host processor");
#ifdef __aarch64__
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        traits->features |= QG_HAS_DOT;
#endif
}
#endif

static qg_status cpu_describe([[maybe_unused]] uint32_t index, qg_traits *traits)
{
    *traits = (qg_traits){
        .units = (uint32_t)omp_get_max_threads(),
        .max_binding = INT64_MAX,
        .max_allocation = INT64_MAX,
        .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    describe_processor(traits);
    return QG_OK;
}

static qg_status cpu_open(const qg_open_request *request, qg_traits *traits, void **state)
{
    if (request->threads > MAX_THREADS)
        return QG_FAIL(QG_INVALID, "threads is %u, and the limit is %u", request->threads,
                       MAX_THREADS);
    QG_TRY(cpu_describe(request->index, traits));
    if (request->threads)
        traits->units = request->threads;

    cpu_state *cpu =
        aligned_alloc(alignof(cpu_state), sizeof *cpu + traits->units * sizeof *cpu->ranges);
    if (!cpu)
        return QG_OUT_OF_HOST_MEMORY();
    cpu->threads = traits->units;
    *state = cpu;
    return QG_OK;
}

static qg_status cpu_wrap([[maybe_unused]] void *state, void *native, uint64_t bytes,
                          qg_memory *memory)
{
    *memory = (qg_memory){.handle = native, .bytes = bytes, .origin = (uintptr_t)native};
    return QG_OK;
}

static qg_status cpu_allocate(void *state, uint64_t bytes, qg_memory *memory)
{
    void *pointer = nullptr;

    if (posix_memalign(&pointer, bytes >= HUGE_PAGE ? HUGE_PAGE : 64, bytes) != 0)
        return QG_FAIL(QG_NO_MEMORY, "out of host memory for %zu bytes", (size_t)bytes);
    if (bytes >= HUGE_PAGE) /* with small pages, streaming weights misses the TLB */
        madvise(pointer, bytes, MADV_HUGEPAGE);
    return cpu_wrap(state, pointer, bytes, memory);
}

static void cpu_release([[maybe_unused]] void *state, qg_memory *memory, bool is_wrapped)
{
    if (!is_wrapped)
        free(memory->handle);
}

static char *host_address(qg_binding binding)
{
    return (char *)binding.memory->handle + binding.offset;
}

static qg_status cpu_write([[maybe_unused]] void *state, [[maybe_unused]] void *stream,
                           qg_binding target, const void *source)
{
    memmove(host_address(target), source, target.bytes);
    return QG_OK;
}

static qg_status cpu_read([[maybe_unused]] void *state, [[maybe_unused]] void *stream,
                          qg_binding source, void *target)
{
    memmove(target, host_address(source), source.bytes);
    return QG_OK;
}

static qg_status cpu_finish([[maybe_unused]] void *state, [[maybe_unused]] void *stream)
{
    return QG_OK;
}

static qg_status cpu_build([[maybe_unused]] void *state, const qg_kernel_spec *spec, void **kernel)
{
    /* The table lists the better layers first. */
    for (const qg_cpu_entry *entry = qg_cpu_kernels; entry->name; entry++) {
        if ((entry->features & ~spec->features) != 0 || strcmp(entry->name, spec->name) != 0 ||
            strcmp(entry->decoder, spec->decoder ? spec->decoder : "") != 0)
            continue;
        cpu_kernel *found = malloc(sizeof *found);
        if (!found)
            return QG_OUT_OF_HOST_MEMORY();
        *found = (cpu_kernel){entry->run, *spec};
        *kernel = found;
        return QG_OK;
    }
    return QG_FAIL(QG_UNSUPPORTED, "the library holds no CPU kernel %s", spec->name);
}

static void cpu_discard([[maybe_unused]] void *state, void *kernel)
{
    free(kernel);
}

/* Every thread of the team calls this. It works through a range of its own, which keeps its reads
 * in one stream, and then helps with the others'. */
static void share_launch(cpu_state *cpu, const qg_launch *launch, size_t turn)
{
    const cpu_kernel *kernel = launch->kernel;
    qg_cpu_args args = {.params = launch->params, .constants = kernel->spec.constants};
    uint32_t own = (uint32_t)omp_get_thread_num();
    uint32_t range_chunks = QG_MAX(QG_MIN(launch->threads, launch->groups / cpu->threads), 1);
    uint64_t chunks = (uint64_t)cpu->threads * range_chunks;
    bool helps = range_chunks > 1 || (uint32_t)omp_get_num_threads() < cpu->threads;

    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        args.slots[slot] = host_address(launch->slots[slot]);
    for (uint32_t range = own; range < cpu->threads; range += (uint32_t)omp_get_num_threads())
        cpu->ranges[range].taken[1 - turn] = 0;
    for (uint32_t step = 0; step < (helps ? cpu->threads : 1); step++) {
        uint64_t range = (own + step) % cpu->threads;
        uint32_t *taken = &cpu->ranges[range].taken[turn];
        for (uint32_t next;
             __atomic_load_n(taken, __ATOMIC_RELAXED) < range_chunks &&
             (next = __atomic_fetch_add(taken, 1, __ATOMIC_RELAXED)) < range_chunks;) {
            uint64_t chunk = range * range_chunks + next;
            kernel->run(&args, (uint32_t)(launch->groups * chunk / chunks),
                        (uint32_t)(launch->groups * (chunk + 1) / chunks));
        }
    }
}

static qg_status cpu_submit(void *state, [[maybe_unused]] void *stream, const qg_launch *launches,
                            size_t count)
{
    cpu_state *cpu = state;

    memset(cpu->ranges, 0, cpu->threads * sizeof *cpu->ranges);
#pragma omp parallel num_threads(cpu->threads)
    for (size_t i = 0; i < count; i++) {
        share_launch(cpu, &launches[i], i % 2);
        if (i + 1 < count) {
#pragma omp barrier
        }
    }
    return QG_OK;
}

const qg_backend qg_cpu_backend = {
    .name = "cpu",
    .count = cpu_count,
    .describe = cpu_describe,
    .open = cpu_open,
    .close = free,
    .allocate = cpu_allocate,
    .wrap = cpu_wrap,
    .release = cpu_release,
    .write = cpu_write,
    .read = cpu_read,
    .finish = cpu_finish,
    .build = cpu_build,
    .discard = cpu_discard,
    .submit = cpu_submit,
};
