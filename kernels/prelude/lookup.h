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

/* Each byte of indices, 0 to 7, picks a byte of the table low:high. */
FN word lookup8(word indices, uint low, uint high)
{
    return blend_bytes(indices >> 2u, lookup4(indices, low), lookup4(indices, high));
}
