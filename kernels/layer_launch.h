/* What a launch hands to the kernels between projections, beside the first ten parameters. */
#ifndef QG_LAYER_LAUNCH_H
#define QG_LAYER_LAUNCH_H

/* Elementwise operations. */
#define SLOT_OTHER SLOT_GAIN
#define E_OTHER_TYPE 10
#define E_OTHER_STRIDE 11
#define FLAG_SUM 1u

/* RoPE and attention. Heads are P_ROWS, and their size P_COLS. RoPE has q in SLOT_Y and k in
 * SLOT_X. */
#define SLOT_V SLOT_GAIN
#define SLOT_TURNS SLOT_STAGED /* two words for each pair: see math/rotation.h */
#define SLOT_KEYS SLOT_WEIGHTS
#define SLOT_VALUES SLOT_SECOND
#define SLOT_POSITIONS SLOT_BIAS
#define SLOT_SEQUENCES SLOT_EXTRA
#define A_KV_HEADS 10
#define A_CAPACITY 11 /* 0 where there is no cache */
#define A_SEQUENCES 12
#define A_FIRST_SEQUENCE 13  /* the launch sees the cache from this one, */
#define A_BOUND_SEQUENCES 14 /* and this many */
#define A_KEY_STRIDE 15
#define A_VALUE_STRIDE 16
#define A_FIRST_TOKEN 17
#define A_V_TYPE 18
#define A_V_STRIDE 19
#define A_PAIRS 20      /* that turn */
#define A_ITEM_HEADS 21 /* that a thread of RoPE takes, or a work item of attention */
#define A_SCALE 22
#define A_PARTS 23        /* that the scratch area has room for, for each head */
#define A_PART_GROUPS 24  /* work-groups that share them */
#define A_TOKEN_GROUPS 25 /* work-groups for each token */
#define A_PREFETCH_ROOM                                                                            \
    26 /* bytes of keys and values, up to which attention leaves memory idle                       \
        */
#define MOST_GROUPS (1u << 19)
#define FLAG_HAS_SEQUENCES 1u
#define FLAG_HALVES 2u

/* A GPU cuts a token's keys into parts by their number alone. A part's result is its weighted sum
 * of values, then its largest score and its sum of weights. */
#define MOST_PARTS 32u
#define PART_STEP 64u
#define PART_RESULT_BYTES(head_size) (4u * (head_size) + 16u)
#define MOST_ITEM_HEADS 4u
#define ATTENTION_SHARED_WORDS(threads, heads, head_room)                                          \
    ((heads) * ((head_room) + 10u * (threads)) + 3u * (threads) + 4u)

/* Sampling. The vocabulary is P_COLS, in P_BLOCKS sections. The scratch area has a token's logits
 * as ordered_bits(), and then each section's largest. */
#define SLOT_STREAMS SLOT_GAIN
#define SLOT_HISTORY SLOT_EXTRA
#define S_WINDOW 10
#define S_HISTORY_STRIDE 11
#define S_PENALTY 12
#define S_GAIN 13 /* from a difference of logits to a distance; 0 for the first maximum */
#define S_TOP_K 14
#define S_TOP_P 15 /* 0 keeps all */
#define S_SEED 16  /* two words */
#define FLAG_HAS_POSITIONS 1u
#define FLAG_HAS_STREAMS 2u
#define FLAG_ADVANCES 4u
#define SECTION_IDS 512u
#define SAMPLE_TOKEN_BYTES(sections) (4u * (SECTION_IDS + 4u) * (sections))
#define DISTANCE_UNIT 33554432.0f /* a factor of e in probability */
#define SAMPLE_SHARED_WORDS 3120u

#endif
