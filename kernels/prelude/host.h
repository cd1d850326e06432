/* The kernel dialect in plain C, for portable kernels that have no vector form. A work-group is
 * one thread. The including file defines KERNEL_ENTRY. */
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "cpu/kernel.h"

typedef uint32_t uint;
typedef uint word;
typedef float real;
typedef size_t address;
typedef struct quad {
    word x, y, z, w;
} quad;

#define HAS_SHUFFLE 0
#define TOKENS 64u /* as large as any planner asks for */
#define THREADS 1u
#define THREAD_ID 0u

typedef struct thread_state {
    qg_cpu_args args;
    uint group;
    union {
        quad quads[QG_HOST_SHARED_QUADS];
        word words[4 * QG_HOST_SHARED_QUADS];
    } shared;
} thread_state;
typedef thread_state *context;

#define FIXED_MODE 0u
#define USUAL 0u

#define FN static inline
#define STRUCT(name)                                                                               \
    typedef struct name name;                                                                      \
    struct name
#define OUT
#define EXACT
#define UNROLL
#define ROLLED

#define GROUP_ID (cx->group)
#define PARAM(index) (cx->args.params[index])
#define group_barrier()
#define await_inputs()
#define release_successor()

#define BYTES_AT(slot, at) (cx->args.slots[slot] + (at))
#define LOAD_AS(type, slot, at) (*(type *)memcpy(&(type){}, BYTES_AT(slot, at), sizeof(type)))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type takes none */
#define STORE_AS(type, slot, at, value) memcpy(BYTES_AT(slot, at), (type[]){value}, sizeof(type))
#define LOAD8(slot, at) ((uint)LOAD_AS(uint8_t, slot, at))
#define LOAD16(slot, at) ((uint)LOAD_AS(uint16_t, slot, at))
#define LOAD32(slot, at) LOAD_AS(uint, slot, at)
#define LOAD128(slot, at) LOAD_AS(quad, slot, at)
#define LOAD_PACKED LOAD128
#define STORE8(slot, at, value) STORE_AS(uint8_t, slot, at, (uint8_t)(value))
#define STORE16(slot, at, value) STORE_AS(uint16_t, slot, at, (uint16_t)(value))
#define STORE32(slot, at, value) STORE_AS(uint, slot, at, value)
#define STORE128(slot, at, value) STORE_AS(quad, slot, at, value)
#define RAISE32(slot, at, value) qg_cpu_raise((uint32_t *)BYTES_AT(slot, at), value)
#define SHARED32(index) (cx->shared.words[index])
#define SHARED_ADD(index, value) (SHARED32(index) += (value))
#define SHARED_RAISE(index, value) (SHARED32(index) = max(SHARED32(index), value))
#define SHARED128(index) (cx->shared.quads[index])

#define to_address(value) ((address)(value))
#define to_real(value) ((real)(value))
#define to_int(value) ((int)(value))
#define to_word(value) ((word)(value))
#define multiply_add(a, b, c) ((a) * (b) + (c))
#define exact_divide(a, b) ((a) / (b))
#define exact_multiply(a, b) ((a) * (b))
#define quick_divide exact_divide
#define real_abs fabsf
#define square_root sqrtf

FN real as_real(word bits)
{
    return *(real *)memcpy(&(real){}, &bits, 4);
}

FN word as_word(real value)
{
    return *(word *)memcpy(&(word){}, &value, 4);
}

FN quad make_quad(word x, word y, word z, word w)
{
    return (quad){x, y, z, w};
}

FN uint min(uint a, uint b)
{
    return a < b ? a : b;
}

FN uint max(uint a, uint b)
{
    return a > b ? a : b;
}

FN real real_min(real a, real b)
{
    return a < b ? a : b;
}

FN real real_max(real a, real b)
{
    return a > b ? a : b;
}

#include "prelude/scalar.h"
#include "prelude/half.h"

FN void run(context cx);

void KERNEL_ENTRY(const qg_cpu_args *args, uint32_t first, uint32_t end)
{
    thread_state state;

    state.args = *args;
    for (state.group = first; state.group < end; state.group++)
        run(&state);
}
