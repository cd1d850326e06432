/* The kernel dialect in GLSL. docs/architecture.md lists what every prelude supplies. */
#extension GL_EXT_control_flow_attributes : require
#if HAS_DOT
#extension GL_EXT_spirv_intrinsics : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#endif
#if HAS_MATRIX
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix : require
#extension GL_NV_integer_cooperative_matrix : require
#endif
#if HAS_SHUFFLE
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#include "launch.h"

#define word uint
#define real float
#define quad uvec4
#define address uint /* the planner keeps every binding under 2 GiB */
#define context uint /* buffers and parameters are globals here */

/* clang-format off */
layout(local_size_x_id = C_THREADS) in;
layout(constant_id = C_SHARED_QUADS) const uint SHARED_QUADS = 1024u;
layout(constant_id = C_TILES) const uint TILES = 1u;
layout(constant_id = C_TOKENS) const uint TOKENS = 1u;
layout(constant_id = C_LAYOUT) const uint LAYOUT = 0u;
layout(constant_id = C_FUSED) const uint FUSED = 0u;
layout(constant_id = C_MODE) const uint FIXED_MODE = 0u;
layout(constant_id = C_SCALING) const uint BLOCK_SCALING = 0u;
layout(constant_id = C_USUAL) const uint USUAL = 0u;
layout(constant_id = C_UNIT_GROUPS) const uint UNIT_GROUPS = 1u;
layout(constant_id = C_SLICES) const uint SLICES = 1u;
layout(constant_id = C_DEPTH) const uint ROUND_DEPTH = 0u;
layout(constant_id = C_AHEAD) const uint AHEAD = 0u;
#define THREADS gl_WorkGroupSize.x

layout(push_constant) uniform launch_args {
    uint offsets[SLOT_COUNT / 2]; /* 16 bits each: what aligning a descriptor's offset left */
    uint first_group;
    uint params[P_COUNT];
} args;

layout(binding = 0) readonly buffer word_input { uint at[]; } words_in[SLOT_COUNT];
layout(binding = 0) readonly buffer quad_input { uvec4 at[]; } quads_in[SLOT_COUNT];

/* NVIDIA's driver moves any other load down to its first use, even past a barrier. */
layout(binding = 0) readonly coherent buffer early_input { uvec4 at[]; } early_in[SLOT_COUNT];

/* A product declares that it writes y alone, so two of them can run without a barrier between. */
#if IS_PRODUCT
#define OUTPUT_BINDING 1
#define OUTPUT_AT(slot)
#else
#define OUTPUT_BINDING 0
#define OUTPUT_AT(slot) [slot]
#endif
layout(binding = OUTPUT_BINDING) buffer word_output { uint at[]; } words_out OUTPUT_AT(SLOT_COUNT);
layout(binding = OUTPUT_BINDING) buffer quad_output { uvec4 at[]; } quads_out OUTPUT_AT(SLOT_COUNT);
shared uvec4 shared_memory[SHARED_QUADS];
uvec4 fetched[FETCHED_QUADS];

#if HAS_DOT
/* OpSDot on packed bytes, which glslang 12 has no extension for. NVIDIA's driver takes twice as
 * long over the accumulating form. */
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int packed_dot(uint a, uint b, spirv_literal int format);
#define dot4(a, b, sum) (packed_dot(a, b, 0) + (sum))

/* The backend reports the dot product only together with narrow storage. */
layout(binding = 0) readonly buffer byte_input { uint8_t at[]; } bytes_in[SLOT_COUNT];
layout(binding = 0) readonly buffer half_input { uint16_t at[]; } halves_in[SLOT_COUNT];
layout(binding = OUTPUT_BINDING) buffer byte_output { uint8_t at[]; } bytes_out OUTPUT_AT(SLOT_COUNT);
layout(binding = OUTPUT_BINDING) buffer half_output { uint16_t at[]; } halves_out OUTPUT_AT(SLOT_COUNT);
#endif
/* clang-format on */

#define FN
#define STRUCT(name) struct name
#define OUT inout
#define EXACT precise
#define UNROLL [[unroll]]
#define ROLLED [[dont_unroll]]

#if HAS_SHUFFLE
/* Vulkan does not say which local ids share a subgroup, so threads are numbered by subgroup. */
#define THREAD_ID (gl_SubgroupID * (THREADS / gl_NumSubgroups) + gl_SubgroupInvocationID)
#define lane_xor subgroupShuffleXor
#else
#define THREAD_ID gl_LocalInvocationID.x
#endif
#define GROUP_ID (args.first_group + gl_WorkGroupID.x)
#define group_barrier() barrier()
#define PARAM LAUNCH_PARAM
#define LAUNCH_PARAM(index) (args.params[index])
#define FETCHED(cx, index) fetched[index]

#define BYTE_OF(slot, byte) (slot_offset(slot) + (byte))
#define PART_SHIFT(slot, byte) (BYTE_OF(slot, byte) % 4u * 8u)
#define OUTPUT_WORD(slot, byte) words_out OUTPUT_AT(slot).at[BYTE_OF(slot, byte) / 4u]
#define LOAD32(slot, byte) words_in[slot].at[BYTE_OF(slot, byte) / 4u]

#define LOAD128(slot, byte) quads_in[slot].at[BYTE_OF(slot, byte) / 16u]
/* Packed weights and staged activations start their buffers, and leaving the offset out lets
 * drivers fold addresses. */
#define LOAD_PACKED(slot, byte)                                                                    \
    (AHEAD != 0u ? early_in[slot].at[(byte) / 16u] : quads_in[slot].at[(byte) / 16u])
#define LOAD_STAGED LOAD_PACKED
#define STORE32(slot, byte, value) OUTPUT_WORD(slot, byte) = (value)
#define STORE128(slot, byte, value)                                                                \
    quads_out OUTPUT_AT(slot).at[BYTE_OF(slot, byte) / 16u] = (value)
#if HAS_DOT
#define LOAD16(slot, byte) uint(halves_in[slot].at[BYTE_OF(slot, byte) / 2u])
#define LOAD8(slot, byte) uint(bytes_in[slot].at[BYTE_OF(slot, byte)])
#define STORE16(slot, byte, value)                                                                 \
    halves_out OUTPUT_AT(slot).at[BYTE_OF(slot, byte) / 2u] = uint16_t(value)
#define STORE8(slot, byte, value) bytes_out OUTPUT_AT(slot).at[BYTE_OF(slot, byte)] = uint8_t(value)
#else
#define LOAD16(slot, byte) ((LOAD32(slot, byte) >> PART_SHIFT(slot, byte)) & 0xFFFFu)
#define LOAD8(slot, byte) ((LOAD32(slot, byte) >> PART_SHIFT(slot, byte)) & 0xFFu)
/* Narrow storage is optional in Vulkan, and other threads may own the rest of the word. */
#define STORE_PART(slot, byte, value, mask)                                                        \
    (atomicAnd(OUTPUT_WORD(slot, byte), ~((mask) << PART_SHIFT(slot, byte))),                      \
     atomicOr(OUTPUT_WORD(slot, byte), ((value) & (mask)) << PART_SHIFT(slot, byte)))
#define STORE16(slot, byte, value) STORE_PART(slot, byte, value, 0xFFFFu)
#define STORE8(slot, byte, value) STORE_PART(slot, byte, value, 0xFFu)
#endif
#define RAISE32(slot, byte, value) atomicMax(OUTPUT_WORD(slot, byte), value)
#define SHARED32(index) shared_memory[(index) / 4u][(index) % 4u]
#define SHARED_WORD(index, part) shared_memory[index][part]
#define SHARED_ADD(index, value) atomicAdd(SHARED32(index), value)
#define SHARED_RAISE(index, value) atomicMax(SHARED32(index), value)
#define SHARED128(index) shared_memory[index]

#define to_address uint
#define to_real float
#define to_int int
#define to_word uint
#define as_real uintBitsToFloat
#define as_word floatBitsToUint
#define make_quad uvec4
#define quick_divide(a, b) ((a) / (b))
#define quick_exp2 exp2
#define real_abs abs
#define real_min min
#define real_max max
#define square_root sqrt
/* An instruction has room for one constant, so another is hidden from the compiler. */
#define IN_REGISTER(constant) ((constant) | args.first_group >> 31u)
#define PICK_BITS(mask, if_set, otherwise)                                                         \
    ((otherwise) ^ (((otherwise) ^ (if_set)) & IN_REGISTER(mask)))
#define await_inputs()
#define release_successor()

uint slot_offset(uint slot)
{
    return (args.offsets[slot / 2u] >> (slot % 2u * 16u)) & 0xFFFFu;
}

real multiply_add(real a, real b, real c)
{
    precise real result = fma(a, b, c);
    return result;
}

/* A device may flush F16 subnormals. That is within the bound for a weight, but not for a scale. */
real half_weight(word bits, uint index)
{
    return unpackHalf2x16(bits)[index];
}

real half_value(word bits, uint index)
{
    word part = bits >> (16u * index);
    word subnormal = as_word(to_real(part & 0x3FFu) / 16777216.0f) | ((part & 0x8000u) << 16u);
    return (part & 0x7C00u) == 0u ? as_real(subnormal) : half_weight(bits, index);
}

#if HAS_MATRIX
#include "prelude/matrices.glsl"
#endif
#include "prelude/scalar.h"
#include "math/exact.h"

void run(context cx);

void main()
{
    run(0u);
}
