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

/* Run-time parameters, 32 bits each. Strides are in bytes. */
#define P_ROWS 0
#define P_COLS 1
#define P_BLOCKS 2 /* blocks in a packed row */
#define P_TOKENS 3
#define P_X_TYPE 4
#define P_X_STRIDE 5
#define P_GAIN_TYPE 6
#define P_EPS 7
#define P_Y_TYPE 8
#define P_Y_STRIDE 9
#define P_BIAS_TYPE 10
#define P_ACTIVATION 11
#define P_FLAGS 12
#define P_WEIGHT_STRIDE 13 /* of weights that are used in place */
#define P_GROUP_TILES 14   /* row tiles that one work-group owns */
#define P_GROUP_TOKENS 15  /* tokens that one work-group owns */
#define P_SLICES 16        /* blocks of a row that a work-group takes in one round */
#define P_STAGES 17        /* rounds in flight */
#define P_STAGE_QUADS 18   /* shared memory: the size of one round, */
#define P_FUSED_AT 19      /* where activations that the product staged itself lie, */
#define P_PARTIALS_AT 20   /* and where the slices' sums meet */
#define P_FULL_GROUPS 21   /* work-groups after these own one tile, or gated pair, fewer */
#define P_EXTRA_STRIDE 22
#define P_RELEASE_BLOCKS 23 /* requested when the next kernel may start */
#define P_COUNT 27

#define FLAG_GATED 1u
#define FLAG_ADD_Y 2u
#define FLAG_TIMES_EXTRA 4u
#define FLAG_GATHER 8u           /* a staged column's source is named by the column map */
#define FLAG_X_ALIGNED 16u       /* rows of x, and the gain, start on 16 bytes */
#define FLAG_Y_ALIGNED 32u       /* so do the rows of y */
#define FLAG_WEIGHTS_ALIGNED 64u /* and of weights that are used in place */

/* Compile-time constants, numbered as Vulkan's specialization constants are. */
#define C_THREADS 0
#define C_SHARED_QUADS 1
#define C_TILES 2  /* row tiles that one thread or warp multiplies */
#define C_TOKENS 3 /* tokens that it keeps in registers */
#define C_LAYOUT 4
#define C_FUSED 5 /* the product stages its own activations */
#define C_COUNT 6

#define LAYOUT_PACKED 0u
#define LAYOUT_ROWS 1u    /* the caller's [rows][cols] */
#define LAYOUT_COLUMNS 2u /* the caller's [cols][rows] */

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
#define FETCHED_QUADS 34u     /* room in a thread for two rows of the largest integer block */
#define TENSOR_MOST_STAGES 8u /* each has a quad of barriers at the start of shared memory */

/* Words in one token's staged block on a GPU. The padding spreads tokens over memory banks. */
#define STAGED_Q8_WORDS 92u
#define STAGED_HALF_WORDS 152u
#define STAGED_FLOAT_WORDS 280u

/* A Q8_1 block: 32 codes and one word of F16 scale and sum, in either order. */
#define Q8_1_BYTES 36u
#define Q8_1_CODES_AT(type) ((type) == ELEMENT_Q8_1 ? 4u : 0u)
#define Q8_1_SCALE_AT(type) ((type) == ELEMENT_Q8_1 ? 0u : 32u)

#define ELEMENT_BYTES(type) ((type) == ELEMENT_F32 ? 4u : 2u)
#define DIVIDE_UP(count, unit) (((count) + (unit)-1u) / (unit))

#endif
