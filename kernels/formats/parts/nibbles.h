/* Four quants a word, one to a byte. */
#include "math/bits.h"

FN word nibbles(word bytes, uint upper)
{
    return (bytes >> (4u * upper)) & 0x0F0F0F0Fu;
}

/* ggml's blocks of 32: four words hold columns 0-15 in low nibbles and 16-31 in high ones. */
FN word split_nibbles(block b, uint sub, uint i)
{
    return nibbles(word_at(b, 4u * sub + i % 4u), i / 4u);
}

/* Bit `bit` of each byte, moved to where a quant's fifth bit goes. */
FN word fifth_bits(word bytes, uint bit)
{
    return ((bytes >> bit) & 0x01010101u) << 4u;
}

/* Entry `index` of an array of F16 that starts at word `first`. */
FN real half_at(block b, uint first, uint index)
{
    return half_value(word_at(b, first + index / 2u), index % 2u);
}
