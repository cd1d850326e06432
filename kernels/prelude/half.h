/* F16 to F32 for machines with no instruction for it. */

FN real half_value(word bits, uint index)
{
    word part = bits >> (16 * index);
    word magnitude = part & 0x7FFFu;
    word subnormal = as_word(integer_value(magnitude) * 0x1p-24f);
    word normal = (magnitude << 13) + pick_less(magnitude, splat_word(0x7C00),
                                                splat_word(0x38000000), splat_word(0x70000000));
    return as_real(pick_less(magnitude, splat_word(0x400), subnormal, normal) | (part & 0x8000u)
                                                                                    << 16);
}
#define half_weight half_value
