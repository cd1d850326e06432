/* Orders that both the host's packers and the decoding kernels follow. */
#ifndef QG_FORMATS_ORDER_H
#define QG_FORMATS_ORDER_H

/* The column of a block that nibble `nibble` of word `index` holds, for split_nibbles(). */
#define SPLIT_NIBBLE_COL(index, nibble)                                                            \
    ((index) / 4u * 32u + (index) % 4u * 4u + (nibble) / 2u + (nibble) % 2u * 16u)

/* Bits 4i to 4i + 3 of a word, as bit i of each byte. */
#define DEALT_NIBBLE(bits, i)                                                                      \
    ((((((bits) >> (4u * (i))) & 15u) * 0x00204081u) & 0x01010101u) << (i))
#define DEALT_BYTE(bits, i) (DEALT_NIBBLE(bits, i) | DEALT_NIBBLE(bits, (i) + 1u))
#define DEALT_BITS(bits)                                                                           \
    (DEALT_BYTE(bits, 0u) | DEALT_BYTE(bits, 2u) | DEALT_BYTE(bits, 4u) | DEALT_BYTE(bits, 6u))

#endif
