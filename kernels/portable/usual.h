/* Most projections have aligned F32 arrays, whole blocks and no bias. A kernel built with USUAL
 * knows that and the rest of the call's kind, which leaves it a third of the code to fetch. */
#undef PARAM
#define IS_USUAL(bit) ((USUAL & (bit)) != 0u)
#define USUAL_PARAMS                                                                               \
    (1u << P_FLAGS | 1u << P_X_TYPE | 1u << P_Y_TYPE | 1u << P_GAIN_TYPE | 1u << P_BIAS_TYPE |     \
     1u << P_ACTIVATION)
#define USUAL_FLAGS                                                                                \
    (FLAG_X_ALIGNED | FLAG_Y_ALIGNED | (IS_USUAL(USUAL_GATED) ? FLAG_GATED : 0u) |                 \
     (IS_USUAL(USUAL_ADD_Y) ? FLAG_ADD_Y : 0u))

FN uint usual_param(uint index, uint given)
{
    return USUAL == 0u             ? given
           : index == P_FLAGS      ? USUAL_FLAGS
           : index == P_GAIN_TYPE  ? (IS_USUAL(USUAL_NORM) ? ELEMENT_F32 : ELEMENT_NONE)
           : index == P_BIAS_TYPE  ? ELEMENT_NONE
           : index == P_ACTIVATION ? (IS_USUAL(USUAL_GATED) ? ACTIVATION_SILU : ACTIVATION_NONE)
                                   : ELEMENT_F32;
}

#define PARAM(index)                                                                               \
    ((1u << (index) & USUAL_PARAMS) != 0u ? usual_param(index, LAUNCH_PARAM(index))                \
                                          : LAUNCH_PARAM(index))
