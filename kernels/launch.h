/* What a launch hands to a kernel. The host and all four kernel languages compile this file. */
#ifndef QG_LAUNCH_H
#define QG_LAUNCH_H

/* Buffers. */
#define SLOT_X 0
#define SLOT_GAIN 1
#define SLOT_STAGED 2 /* activations in the form that a product reads: see portable/staged.h */
#define SLOT_WEIGHTS 3
#define SLOT_SECOND 4 /* the up matrix of a gated product, otherwise the weights again */
#define SLOT_Y 5
#define SLOT_BIAS 6
#define SLOT_EXTRA 7 /* a stage's column map, or a product's F32 factors */
#define SLOT_COUNT 8

/* Run-time parameters, 32 bits each. Strides are in bytes. Any kernel may use the first ten. */
#define P_FLAGS 0
#define P_X_TYPE 1
#define P_Y_TYPE 2
#define P_MODE 3 /* stands in where C_MODE is 0 */
#define P_ROWS 4
#define P_COLS 5
#define P_BLOCKS 6 /* blocks in a packed row */
#define P_TOKENS 7
#define P_X_STRIDE 8
#define P_Y_STRIDE 9
#define P_COUNT 27

/* Those of the products. */
#define P_GAIN_TYPE 10
#define P_EPS 11
#define P_BIAS_TYPE 12
#define P_ACTIVATION 13
#define P_EXTRA_STRIDE 14
#define P_WEIGHT_STRIDE 15 /* of weights that are used in place */
#define P_GROUP_TILES 16   /* row tiles that one work-group owns */
#define P_FULL_GROUPS 17   /* work-groups after these own one tile, or gated pair, fewer */
#define P_GROUP_TOKENS 18  /* tokens that one work-group owns */
#define P_SLICES 19        /* blocks of a row that a work-group takes side by side */
#define P_STAGES 20        /* rounds in shared memory */
#define P_STAGE_QUADS 21   /* shared memory: the size of one round, */
#define P_FUSED_AT 22      /* where activations that the product staged itself lie, */
#define P_PARTIALS_AT 23   /* and where sums meet */
#define P_RELEASE_ROUND 24 /* rounds that have arrived when the next kernel may start */
#define P_WINDOW 25        /* rounds of weights on their way from memory */
#define P_TOKEN_GROUPS 25  /* work-groups of the portable product that share rows */
#define P_ROUND_BLOCKS 26  /* of a row, between two barriers of the portable product */
#define P_FOLDS 26         /* slices that a warp of the tensor product takes in turn */

/* A stage may prefetch the start of each row of tiles: P_ROWS of them, in P_SLICES matrices. */
#define P_PREFETCH_BYTES 21

/* Those of the block converters. */
#define P_FIRST_ROW 16 /* of the weights' shard */
#define P_FIELDS 17    /* four of FIELD(): see api/packing.h */
#define P_PUBLIC_BYTES 21
#define P_PUBLIC_COLS 22
#define FIELD(at, bytes, is_bit_plane) ((at) | (bytes) << 8u | (is_bit_plane) << 16u)
#define FIELD_AT(field) ((field) & 255u)
#define FIELD_BYTES(field) ((field) >> 8u & 255u)
#define IS_BIT_PLANE(field) ((field) >> 16u != 0u)

#define FLAG_GATED 1u
#define FLAG_ADD_Y 2u
#define FLAG_TIMES_EXTRA 4u
#define FLAG_GATHER 8u           /* a staged column's source is named by the column map */
#define FLAG_X_ALIGNED 16u       /* rows of x, and the gain, start on 16 bytes */
#define FLAG_Y_ALIGNED 32u       /* so do the rows of y */
#define FLAG_WEIGHTS_ALIGNED 64u /* and of weights that are used in place */
/* The launch shares no output with the one before it, and may run beside it. That one must release
 * its successor only after its own inputs are complete. Backends read this flag too. */
#define FLAG_BESIDE 128u

/* Compile-time constants, numbered as Vulkan's specialization constants are. */
#define C_THREADS 0
#define C_SHARED_QUADS 1
#define C_TILES 2  /* row tiles that one thread or warp multiplies */
#define C_TOKENS 3 /* tokens that it keeps in registers */
#define C_LAYOUT 4
#define C_FUSED 5       /* the product stages its own activations */
#define C_MODE 6        /* whatever else a kernel is specialised on */
#define C_SCALING 7     /* of the formats whose scales vary: SCALING() */
#define C_USUAL 8       /* see portable/usual.h */
#define C_UNIT_GROUPS 9 /* that should fit a unit, where a compiler takes such a hint */
#define C_SLICES 10     /* of the portable product, */
#define C_DEPTH 11      /* and the blocks that each copies to shared memory for a round */
#define C_AHEAD 12      /* a turn of its loop starts with the loads for the next */
#define C_COUNT 13

#define FUSED_ONCE 1u /* with an item to each thread */
#define FUSED_IN_PASSES 2u

#define USUAL_SET 1u
#define USUAL_NORM 2u
#define USUAL_GATED 4u
#define USUAL_ADD_Y 8u

#define LAYOUT_PACKED 0u
#define LAYOUT_ROWS 1u    /* the caller's [rows][cols] */
#define LAYOUT_COLUMNS 2u /* the caller's [cols][rows] */
#define LAYOUT_BLOCKS 3u  /* the caller's GGUF blocks */
#define LAYOUT_PLANES 4u  /* the caller's INT4 nibbles and scales */

/* The symmetric quantizer's types, as the public enums number them. */
#define VALUE_Q8F 0u
#define VALUE_Q2S 5u
#define VALUE_E4M3 6u
#define VALUE_E5M2 7u
#define VALUE_E2M1 8u
#define VALUE_BITS(value)                                                                          \
    ((value) == VALUE_E2M1 ? 4u : (value) > VALUE_Q2S ? 8u : 8u >> ((value) / 2u))
#define SCALE_F32 0u
#define SCALE_F16 1u
#define SCALE_BF16 2u
#define SCALE_UE8M0 3u
#define SCALE_UE4M3 4u
#define SCALE_BYTES(type) ((type) == SCALE_F32 ? 4u : (type) <= SCALE_BF16 ? 2u : 1u)

/* A block has 2^log2_groups scales of one type. */
#define SCALING(type, log2_groups) ((type) * 4u + (log2_groups))
#define SCALING_TYPE(scaling) ((scaling) / 4u)
#define SCALING_GROUPS(scaling) (1u << ((scaling) % 4u))

/* What the block encoder makes: GGUF's ids, and ours for INT4. */
#define ENCODE_Q4_0 2u
#define ENCODE_Q5_0 6u
#define ENCODE_Q5_1 7u
#define ENCODE_Q8_0 8u
#define ENCODE_Q4_K 12u
#define ENCODE_Q5_K 13u
#define ENCODE_Q6_K 14u
#define ENCODE_MXFP4 39u
#define ENCODE_INT4 1001u

#define ELEMENT_NONE 0u
#define ELEMENT_F32 1u
#define ELEMENT_F16 2u
#define ELEMENT_BF16 3u
#define ELEMENT_Q8_1 4u
#define ELEMENT_Q8_1_TAIL 5u

#define ACTIVATION_NONE 0u
#define ACTIVATION_SILU 1u
#define ACTIVATION_GELU_TANH 2u
#define ACTIVATION_GELU_QUICK 3u
#define ACTIVATION_RELU 4u

/* Weights and activations are cut into blocks of 256 columns, and those into 8 sub-blocks. */
#define BLOCK_COLS 256u
#define SUB_COLS 32u
#define SUBS 8u
#define GPU_TILE_ROWS 16u
#define FETCHED_QUADS 36u /* room in a thread for two of the largest integer block */
#define TENSOR_MOST_STAGES 8u
#define TENSOR_BARRIER_QUADS (2u * TENSOR_MOST_STAGES) /* at the start of shared memory */
#define TENSOR_HELPER_WARPS 2u /* one for the weights and one for the activations */

#define MATRIX_LANES 32u     /* of a subgroup that multiplies matrices, */
#define MATRIX_LANE_QUADS 4u /* and its shared memory for each */

/* Words in one token's staged block on a GPU. The padding spreads tokens over memory banks. */
#define STAGED_Q8_WORDS 92u
#define STAGED_HALF_WORDS 152u
#define STAGED_FLOAT_WORDS 280u

/* A Q8_1 block: 32 codes and one word of F16 scale and sum, in either order. */
#define Q8_1_BYTES 36u
#define Q8_1_CODES_AT(type) ((type) == ELEMENT_Q8_1 ? 4u : 0u)
#define Q8_1_SCALE_AT(type) ((type) == ELEMENT_Q8_1 ? 0u : 32u)

#define ELEMENT_BYTES(type) ((type) == ELEMENT_F32 ? 4u : 2u)
#define DIVIDE_UP(count, unit) (((count) + (unit) - 1u) / (unit))

#endif
