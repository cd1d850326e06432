/* A byte table for machines with no byte shuffle. */

FN word blend_bytes(word choices, word if_clear, word if_set)
{
    word ones = choices & 0x01010101u;
    word mask = (ones << 8u) - ones;
    return (if_clear & ~mask) | (if_set & mask);
}

FN word lookup4(word indices, uint table)
{
    word first = splat_word((table & 255u) * 0x01010101u);
    word second = splat_word(((table >> 8u) & 255u) * 0x01010101u);
    word third = splat_word(((table >> 16u) & 255u) * 0x01010101u);
    word fourth = splat_word((table >> 24u) * 0x01010101u);
    return blend_bytes(indices >> 1u, blend_bytes(indices, first, second),
                       blend_bytes(indices, third, fourth));
}

/* The low or upper nibble of each byte is a sign and an index into the table low:high. Gives
 * bias + or - that entry, where bias is a power of two above every entry. */
FN word signed_lookup(word bytes, uint upper, uint low, uint high, uint bias)
{
    word codes = bytes >> (4u * upper);
    word positive =
        blend_bytes(codes >> 2u, lookup4(codes, low), lookup4(codes, high)) + bias * 0x01010101u;
    word negative = (codes >> 3u) & 0x01010101u;
    return (positive ^ (negative * (2u * bias - 1u))) + negative;
}
