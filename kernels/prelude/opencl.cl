/* The kernel dialect in OpenCL C 1.2. docs/architecture.md lists what every prelude supplies. */
#pragma OPENCL FP_CONTRACT OFF
#include "launch.h"

typedef uint word;
typedef float real;
typedef ulong address;
#define quad uint4 /* OpenCL reserves the name */

typedef struct {
    ulong offsets[SLOT_COUNT];
    uint params[P_COUNT + 1];
} launch_args;

typedef struct {
    __global uchar *slots[SLOT_COUNT];
    __local quad *shared_memory;
    uint params[P_COUNT];
    quad fetched[FETCHED_QUADS];
} thread_state;
typedef thread_state *context;

#define FN static inline __attribute__((always_inline))
#define STRUCT(name)                                                                               \
    typedef struct name name;                                                                      \
    struct name
#define OUT
#define EXACT
#if IS_EMULATED /* there, unrolling would multiply the time to compile and gain little */
#define UNROLL ROLLED
#else
#define UNROLL _Pragma("unroll")
#endif
#define ROLLED _Pragma("unroll 1")

#define GROUP_ID ((uint)get_group_id(0))
#define group_barrier() barrier(CLK_LOCAL_MEM_FENCE)
#if IS_EMULATED /* PoCL copies all that follows a barrier in a branch */
#define barrier_if(condition) group_barrier()
#endif
#define PARAM LAUNCH_PARAM
#define LAUNCH_PARAM(index) (cx->params[index])
#define FETCHED(cx, index) ((cx)->fetched[index])

#define BYTES_AT(slot, at) (cx->slots[slot] + (at))
#define LOAD16(slot, at) ((uint) * (__global const ushort *)BYTES_AT(slot, at))
#define LOAD32(slot, at) (*(__global const uint *)BYTES_AT(slot, at))
#define LOAD128(slot, at) (*(__global const quad *)BYTES_AT(slot, at))
#define LOAD_PACKED LOAD128
#define STORE16(slot, at, value) (*(__global ushort *)BYTES_AT(slot, at) = (ushort)(value))
#define LOAD8(slot, at) ((uint)BYTES_AT(slot, at)[0])
#define STORE8(slot, at, value) (*BYTES_AT(slot, at) = (uchar)(value))
#define RAISE32(slot, at, value) atomic_max((__global uint *)BYTES_AT(slot, at), value)
#define STORE32(slot, at, value) (*(__global uint *)BYTES_AT(slot, at) = (value))
#define STORE128(slot, at, value) (*(__global quad *)BYTES_AT(slot, at) = (value))
#define SHARED32(index) (((__local uint *)cx->shared_memory)[index])
#define SHARED_ADD(index, value) atomic_add(&SHARED32(index), value)
#define SHARED_RAISE(index, value) atomic_max(&SHARED32(index), value)
#define SHARED128(index) (cx->shared_memory[index])

#define to_address(value) ((address)(value))
#define to_real(value) ((real)(value))
#define to_int(value) ((int)(value))
#define to_word(value) ((word)(value))
#define as_real(value) as_float(value)
#define as_word(value) as_uint(value)
#define make_quad(x, y, z, w) ((quad)(x, y, z, w))
#define multiply_add fma
#define quick_divide(a, b) ((a) / (b))
#define quick_exp2 exp2
#define real_abs fabs
#define real_min fmin
#define real_max fmax
#define square_root sqrt
#define await_inputs()
#define release_successor()

FN real half_value(word bits, uint index)
{
    ushort part = (ushort)(bits >> (16u * index));
    return vload_half(0, (const half *)&part);
}
#define half_weight half_value

#if HAS_SHUFFLE && !HAS_INLINE_PTX
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#define THREAD_ID (get_sub_group_id() * get_max_sub_group_size() + get_sub_group_local_id())
#define lane_xor sub_group_shuffle_xor
#else
#define THREAD_ID ((uint)get_local_id(0))
#endif

/* NVIDIA's OpenCL has no extension for these, but takes its own assembly language inline. */
#if HAS_DOT && HAS_INLINE_PTX
FN int dot4(word a, word b, int sum)
{
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

#define shared_address(pointer) ((uint)(size_t)(pointer))
#include "prelude/ptx.h"
#elif HAS_DOT
#define dot4(a, b, sum) (dot_4x8packed_ss_int(a, b) + (sum))
#endif

#if HAS_SHUFFLE && HAS_INLINE_PTX
FN word lane_xor(word value, uint mask)
{
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(mask));
    return value;
}
#endif

#include "prelude/scalar.h"
#include "math/exact.h"

FN void run(context cx);

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
entry(__global uchar *slot0, __global uchar *slot1, __global uchar *slot2, __global uchar *slot3,
      __global uchar *slot4, __global uchar *slot5, __global uchar *slot6, __global uchar *slot7,
      launch_args args)
{
    __local quad shared_memory[SHARED_QUADS];
    thread_state state = {{slot0, slot1, slot2, slot3, slot4, slot5, slot6, slot7}, shared_memory};

    UNROLL
    for (uint i = 0; i < SLOT_COUNT; i++)
        state.slots[i] += args.offsets[i];
    UNROLL
    for (uint i = 0; i < P_COUNT; i++)
        state.params[i] = args.params[i];
    run(&state);
}
