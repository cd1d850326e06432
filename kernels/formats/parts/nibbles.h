/* Four quants a word, one to a byte. */
#include "math/bits.h"

#ifndef PICK_BITS /* a prelude may know better than its compiler */
#define PICK_BITS(mask, if_set, otherwise) ((otherwise) ^ (((otherwise) ^ (if_set)) & (mask)))
#endif

FN word moved(word bytes, uint from, uint to)
{
    return from >= to ? bytes >> (from - to) : bytes << (to - from);
}

FN uint byte_mask(uint bits, uint shift)
{
    return IN_REGISTER((((1u << bits) - 1u) << shift) * 0x01010101u);
}

FN word nibbles(word bytes, uint upper, uint shift)
{
    return moved(bytes, 4u * upper, shift) & byte_mask(4u, shift);
}

/* Nibbles under `count` more bits, which start at bit `from` of each byte of `tops`. */
FN word topped_nibbles(word bytes, uint upper, word tops, uint from, uint count, uint shift)
{
    return PICK_BITS(0x0F0F0F0Fu << shift, moved(bytes, 4u * upper, shift),
                     moved(tops, from, 4u + shift)) &
           byte_mask(4u + count, shift);
}

/* ggml's blocks of 32: four words hold columns 0-15 in low nibbles and 16-31 in high ones. */
FN word split_nibbles(block b, uint sub, uint i, uint shift)
{
    return nibbles(word_at(b, 4u * sub + i % 4u), i / 4u, shift);
}

/* Entry `index` of an array of F16 that starts at word `first`. */
FN real half_at(block b, uint first, uint index)
{
    return half_value(word_at(b, first + index / 2u), index % 2u);
}
