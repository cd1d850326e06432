/* The header of Q4_K and Q5_K, at word HEADER: F16 d and dmin, then eight 6-bit scales and eight
 * 6-bit minima. The last four of each are split between the third word and the top bits of the
 * first four. */

FN real scaled_six_bits(real factor, block b, uint is_minimum, uint sub)
{
    word first = word_at(b, HEADER + 1u + is_minimum);
    word last = nibbles(word_at(b, HEADER + 3u), is_minimum, 0u) | ((first >> 2u) & 0x30303030u);
    return scaled_byte(factor, sub < 4u ? first & 0x3F3F3F3Fu : last, sub % 4u);
}

FN real block_scale(block b, uint sub)
{
    return scaled_six_bits(half_at(b, HEADER, 0u), b, 0u, sub);
}

FN real block_offset(block b, uint sub)
{
    return scaled_six_bits(-half_at(b, HEADER, 1u), b, 1u, sub);
}
