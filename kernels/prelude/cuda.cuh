/* The kernel dialect in CUDA C. docs/architecture.md lists what every prelude supplies. */
#include "launch.h"

typedef unsigned uint;
typedef uint word;
typedef float real;
typedef uint4 quad;
typedef unsigned long long address;

struct launch_args {
    char *slots[SLOT_COUNT];
    char *upcoming;
    uint upcoming_bytes;
    uint params[P_COUNT];
};

struct thread_state {
    const launch_args *args;
    quad fetched[FETCHED_QUADS];
};
typedef thread_state *context;

extern __shared__ __align__(128) quad shared_memory[];

#define FN static __device__ __forceinline__
#define STRUCT(name)                                                                               \
    typedef struct name name;                                                                      \
    struct name
#define OUT
#define EXACT
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

#define THREAD_ID threadIdx.x
#define GROUP_ID blockIdx.x
#define group_barrier() __syncthreads()
#define PARAM LAUNCH_PARAM
#define LAUNCH_PARAM(index) (cx->args->params[index])
#define FETCHED(cx, index) ((cx)->fetched[index])

#define BYTES_AT(slot, at) (cx->args->slots[slot] + (at))
#define LOAD16(slot, at) ((uint) * (const unsigned short *)BYTES_AT(slot, at))
#define LOAD32(slot, at) (*(const uint *)BYTES_AT(slot, at))
#define LOAD128(slot, at) (*(const quad *)BYTES_AT(slot, at))
/* Non-coherent loads may move above await_inputs(), so only packed weights use them. */
#define LOAD_PACKED(slot, at) __ldg((const quad *)BYTES_AT(slot, at))
#define STORE16(slot, at, value) (*(unsigned short *)BYTES_AT(slot, at) = (value))
#define LOAD8(slot, at) ((uint) * (const unsigned char *)BYTES_AT(slot, at))
#define STORE8(slot, at, value) (*(unsigned char *)BYTES_AT(slot, at) = (value))
#define RAISE32(slot, at, value) atomicMax((uint *)BYTES_AT(slot, at), value)
#define STORE32(slot, at, value) (*(uint *)BYTES_AT(slot, at) = (value))
#define STORE128(slot, at, value) (*(quad *)BYTES_AT(slot, at) = (value))
#define SHARED32(index) (((uint *)shared_memory)[index])
#define SHARED_ADD(index, value) atomicAdd(&SHARED32(index), value)
#define SHARED_RAISE(index, value) atomicMax(&SHARED32(index), value)
#define SHARED128(index) (shared_memory[index])

#define to_address(value) ((address)(value))
#define to_real(value) ((real)(value))
#define to_int(value) ((int)(value))
#define to_word(value) ((word)(value))
#define as_real(value) __uint_as_float(value)
#define as_word(value) __float_as_uint(value)
#define make_quad make_uint4
#define multiply_add __fmaf_rn
#define exact_divide __fdiv_rn
#define quick_divide __fdividef
#define exact_multiply __fmul_rn
#define quick_exp2 exp2f
#define real_abs fabsf
#define real_min fminf
#define real_max fmaxf
#define square_root __fsqrt_rn
#define lane_xor(value, mask) __shfl_xor_sync(0xFFFFFFFFu, value, mask)
#define dot4(a, b, sum) __dp4a((int)(a), (int)(b), sum)

FN real half_value(word bits, uint index)
{
    real value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)(bits >> (16u * index))));
    return value;
}
#define half_weight half_value

FN uint shared_address(const void *pointer)
{
    return (uint)__cvta_generic_to_shared(pointer);
}
#define __asm__ asm
#include "prelude/ptx.h"

/* Dot products run beside the unit that permutes and shifts, which a lookup keeps busy. */
#define upper_half(bits) __dp2a_lo((uint)(bits), 0x100u, 0u)
#define byte_of(bytes, index) __dp4a((uint)(bytes), 1u << 8u * (index), 0u)

/* An instruction has room for one constant. Another is hidden from the compiler, so that it stays
 * in a register and is not loaded into one each time. */
#define IN_REGISTER(constant) ((constant) | threadIdx.z)

#define PICK_BITS pick_bits
FN word pick_bits(word mask, word if_set, word otherwise)
{
    word bits;
    asm("lop3.b32 %0, %1, %2, %3, 0xCA;" : "=r"(bits) : "r"(mask), "r"(if_set), "r"(otherwise));
    return bits;
}

#if __CUDA_ARCH__ >= 890
#define HAS_FP8
/* Two codes, the first in the low byte. They saturate, and NaN gives 0x7F. */
FN word fp8_pair(real first, real second, bool is_e4m3)
{
    unsigned short codes;
    if (is_e4m3)
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
    else
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
    return codes;
}
#endif

/* With dependent launch a kernel starts once the one before it has released it. Until
 * await_inputs() it may read packed weights and nothing else, and write nothing global. One thread
 * releases for its block, and a block that ends has released. */
FN void release_successor()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

FN void await_predecessor()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Acquiring empties the L1 cache as a fence does, without the fence's wait for other loads. */
FN void drop_cached(const char *any)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("{ .reg .u32 unused; ld.acquire.gpu.global.u32 unused, [%0]; }" ::"l"(any)
                 : "memory");
#endif
}

/* A kernel beside its predecessor starts when their inputs are complete, and needs only to drop
 * what its cache holds of them. It waits at its end, for the sake of its successor. */
#define IS_BESIDE (LAUNCH_PARAM(P_FLAGS) & FLAG_BESIDE)
#define await_inputs() (IS_BESIDE ? drop_cached(BYTES_AT(SLOT_STAGED, 0u)) : await_predecessor())

#if __CUDA_ARCH__ >= 900
/* Brings whole quads to the L2 cache. That reads nothing, so it may come before await_inputs(). */
FN void prefetch(const char *start, uint bytes)
{
    if (bytes != 0u)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
}
#define PREFETCH(slot, at, bytes) prefetch(BYTES_AT(slot, at), bytes)

/* A word that may be out of date, and so only a hint. It stays out of the L1 cache. */
#define PEEK32(slot, at) __ldcg((const uint *)BYTES_AT(slot, at))

/* One thread calls this for its block's share. */
FN void prefetch_upcoming(context cx)
{
    uint share = cx->args->upcoming_bytes / gridDim.x / 128u * 128u;
    prefetch(cx->args->upcoming + blockIdx.x * share, share);
}
#endif

#include "prelude/scalar.h"

FN void run(context cx);

extern "C" __global__ void __launch_bounds__(THREADS, UNIT_GROUPS) entry(const launch_args args)
{
    thread_state state;
    context cx = &state;
    cx->args = &args;
    run(cx);
    if (IS_BESIDE)
        await_predecessor();
}
