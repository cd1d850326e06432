/* What a launch hands to the symmetric quantizer's kernels, which see three axes: 0 is the one
 * along which x lies closest, and codes are packed along 0 or 1. */
#ifndef QG_SYMMETRIC_LAUNCH_H
#define QG_SYMMETRIC_LAUNCH_H

#define SLOT_CODES SLOT_WEIGHTS
#define SLOT_SCALES SLOT_SECOND
#define SLOT_SOURCE SLOT_GAIN /* of scales: the caller's, or each block's largest magnitude */

/* Each of these is three parameters. */
#define Q_SHAPE 4
#define Q_BLOCK 7
#define Q_PHASE 10 /* how far into its block the first element is */
#define Q_X_STRIDE 13
#define Q_CODE_STRIDE 16
#define Q_SCALE_STRIDE 19 /* of the source where that is bound, otherwise of the scales */
#define Q_RUNS 22         /* threads along axis 0 */

#define Q_DEPTH 24     /* rows that a thread takes, a patch at a time */
#define Q_TEAM_COLS 25 /* columns that a team covers */
#define Q_GROUPS 26

/* A thread holds a patch of columns (axis 0) by rows (axis 1). A team is neighbouring threads that
 * share their scales. All three sizes are powers of two. */
#define MOST_PATCH_VALUES 64u
#define MOST_PATCH_SCALES 16u

/* A mode is these bits, and the fields above them. */
#define MODE_SET 1u
#define MODE_SCALE_COLS 2u  /* a patch's columns differ in scale, */
#define MODE_SCALE_ROWS 4u  /* or its rows do */
#define MODE_ACROSS 8u      /* codes are packed along axis 1 */
#define MODE_ONE_PASS 16u   /* a team covers its blocks, and computes the scales itself */
#define MODE_WORDS 32u      /* a unit has four bytes */
#define MODE_WHOLE 64u      /* every patch is aligned and inside the tensor */
#define MODE_FLAT 128u      /* axes 1 and 2 have one element */
#define MODE_SHIFTS 0x8000u /* Q_BLOCK holds logarithms, and no axis has a phase */
#define MODE_TYPES(value, scale_type, source_type)                                                 \
    ((value) << 8u | (scale_type) << 12u | (source_type) << 18u)
#define MODE_PATCH(x_type, log2_cols, log2_rows, log2_team)                                        \
    ((x_type) << 16u | (log2_cols) << 20u | (log2_rows) << 24u | (log2_team) << 28u)
#define MODE_FIELD(mode, index) ((mode) >> (8u + 4u * (index)) & 15u)
#define MODE_VALUE(mode) MODE_FIELD(mode, 0u)
#define MODE_SCALE_TYPE(mode) (MODE_FIELD(mode, 1u) % 8u)
#define MODE_SOURCE_TYPE(mode)                                                                     \
    (MODE_FIELD(mode, 2u) / 4u) /* ELEMENT_NONE for largest magnitudes                             \
                                 */

/* Beside FLAG_X_ALIGNED. */
#define FLAG_CODES_ALIGNED 1u /* contiguous along axis 0, with each row of a patch aligned */
#define FLAG_CLEAR 2u

#endif
