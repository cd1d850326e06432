/* Logits as integers that order as they do. NaN ranks below every number. */
#include "math/bits.h"

FN word logit_rank(real logit)
{
    word magnitude = magnitude_bits(logit);
    word rank = pick_below(magnitude, 1u, splat_word(0x80000000u), ordered_bits(logit));

    return pick_below(magnitude, F32_INFINITY + 1u, rank, splat_word(0u));
}

FN real penalised(real logit, real penalty)
{
    return as_real(pick_below(as_word(logit) - 1u, F32_INFINITY - 1u,
                              as_word(exact_divide(logit, penalty)), as_word(logit * penalty)));
}
