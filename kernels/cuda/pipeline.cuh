/* A ring of stages in shared memory, which two warps fill with asynchronous copies and the others
 * drain. Each stage has a barrier for its weights, one for its activations and one for "drained".
 * The copy engine does the work where there is one (sm_90); otherwise, and for the caller's own
 * weights, each lane of a filling warp copies 16 bytes at a time. A whole warp calls each function.
 */
#include "cuda/instructions.cuh"

#define LANE (threadIdx.x % 32u)
#define USES_COPY_ENGINE (HAS_BULK_COPY && LAYOUT == LAYOUT_PACKED)
#define WEIGHTS_IN 0u
#define ACTIVATIONS_IN 8u
#define DRAINED 16u
#define STAGE_BARRIER_BYTES 32u

/* A place in the ring. */
struct turn {
    uint stage;
    uint parity;

    __device__ uint barrier(uint which) const
    {
        return shared_address(shared_memory) + STAGE_BARRIER_BYTES * stage + which;
    }

    __device__ void advance(uint stages)
    {
        if (++stage == stages) {
            stage = 0u;
            parity ^= 1u;
        }
    }
};

FN void open_barrier(turn at, uint which, uint warps)
{
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at.barrier(which)), "r"(32u * warps));
}

/* The thread block must synchronise before other warps use the ring. */
FN void open_ring(uint draining_warps)
{
    if (LANE < TENSOR_MOST_STAGES) {
        turn at = {LANE};
        open_barrier(at, WEIGHTS_IN, 1u);
        open_barrier(at, ACTIVATIONS_IN, 1u);
        open_barrier(at, DRAINED, draining_warps);
#if USES_COPY_ENGINE
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
    }
    __syncwarp();
}

/* Bytes past `bytes` become zero. */
FN void copy_quad(quad *target, const void *source, uint bytes)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)),
                 "l"(source), "r"(bytes)
                 : "memory");
}

/* Copies `quads` for each lane below `count`, each with its own target and source. Data that is
 * read once leaves the cache first, so that activations stay. */
FN void copy_ranges(turn at, uint which, uint count, uint target, const char *source, uint quads,
                    bool is_read_once)
{
#if USES_COPY_ENGINE
    address policy;
    if (is_read_once)
        asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    else
        asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
    if (LANE == 0u)
        asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(at.barrier(which)),
                     "r"(count * quads * 16u)
                     : "memory");
    if (LANE < count)
        asm volatile(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
            "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(shared_memory + target)),
            "l"(source), "r"(quads * 16u), "r"(at.barrier(which)), "l"(policy)
            : "memory");
#else
    ROLLED
    for (uint range = 0u; range < count; range++) {
        quad *range_target = shared_memory + __shfl_sync(0xFFFFFFFFu, target, range);
        const quad *range_source = (const quad *)__shfl_sync(0xFFFFFFFFu, (address)source, range);
#pragma unroll 4
        for (uint i = LANE; i < quads; i += 32u)
            copy_quad(range_target + i, range_source + i, 16u);
    }
#endif
}

/* Each lane arrives for itself: racecheck does not follow an order that passes through one lane. */
FN void arrive(uint barrier)
{
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* All of the barrier's copies have been started. */
FN void finish_filling(turn at, uint which)
{
    if (!USES_COPY_ENGINE)
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(at.barrier(which))
                     : "memory");
    else
        arrive(at.barrier(which));
}

#if __CUDA_ARCH__ >= 900
#define BARRIER_POLL "mbarrier.try_wait"
#else
#define BARRIER_POLL "mbarrier.test_wait"
#endif

#define POLL(instruction, barrier, parity, is_complete)                                            \
    asm volatile("{ .reg .pred done;\n" instruction ".parity.shared.b64 done, [%1], %2;\n"         \
                 "selp.u32 %0, 1, 0, done; }"                                                      \
                 : "=r"(is_complete)                                                               \
                 : "r"(barrier), "r"(parity)                                                       \
                 : "memory")

FN bool has_completed(uint barrier, uint parity)
{
    uint is_complete;
    POLL("mbarrier.test_wait", barrier, parity, is_complete);
    return is_complete;
}

FN void spin(uint barrier, uint parity)
{
    uint is_complete;
    do {
        POLL(BARRIER_POLL, barrier, parity, is_complete);
    } while (!is_complete);
}

FN void await(turn at, uint which)
{
    spin(at.barrier(which), at.parity);
    __syncwarp();
}
