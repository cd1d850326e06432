/* Most projections have aligned F32 arrays, whole blocks and no bias. A kernel built with USUAL
 * knows that and the rest of the call's kind, which leaves it a third of the code to fetch. */
#undef PARAM
#define IS_USUAL(bit) ((USUAL & (bit)) != 0u)
#define USUAL_FLAGS                                                                                \
    (FLAG_X_ALIGNED | FLAG_Y_ALIGNED | (IS_USUAL(USUAL_GATED) ? FLAG_GATED : 0u) |                 \
     (IS_USUAL(USUAL_ADD_Y) ? FLAG_ADD_Y : 0u))
#define USUAL_PARAM(index)                                                                         \
    ((index) == P_FLAGS                           ? USUAL_FLAGS                                    \
     : (index) == P_X_TYPE || (index) == P_Y_TYPE ? ELEMENT_F32                                    \
     : (index) == P_GAIN_TYPE  ? (IS_USUAL(USUAL_NORM) ? ELEMENT_F32 : ELEMENT_NONE)               \
     : (index) == P_BIAS_TYPE  ? ELEMENT_NONE                                                      \
     : (index) == P_ACTIVATION ? (IS_USUAL(USUAL_GATED) ? ACTIVATION_SILU : ACTIVATION_NONE)       \
                               : LAUNCH_PARAM(index))
#define PARAM(index) (USUAL != 0u ? USUAL_PARAM(index) : LAUNCH_PARAM(index))
