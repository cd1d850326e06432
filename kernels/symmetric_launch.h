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
#define Q_SOURCE_TYPE 23  /* ELEMENT_NONE for largest magnitudes */
#define Q_DEPTH 24        /* a thread takes RUN_COLS along axis 0, this many times along axis 1 */
#define Q_TEAM 25         /* neighbouring threads that share a scale */

#define RUN_COLS 16u

/* A mode is these bits, and the types above them. */
#define MODE_SET 1u
#define MODE_SCALE_EACH 2u /* a run's elements may differ in scale */
#define MODE_ACROSS 4u     /* codes are packed along axis 1 */
#define MODE_ONE_PASS 8u   /* a team covers its block, and computes the scale itself */
#define MODE_WORDS 16u     /* a unit has four bytes */
#define MODE_TYPES(value, scale_type) ((value) << 8u | (scale_type) << 5u)
#define MODE_VALUE(mode) ((mode) >> 8u)
#define MODE_SCALE_TYPE(mode) ((mode) >> 5u & 7u)

/* Beside FLAG_X_ALIGNED. */
#define FLAG_CODES_ALIGNED 1u /* contiguous along axis 0, and as aligned as a run's bytes */
#define FLAG_CLEAR 2u

#endif
