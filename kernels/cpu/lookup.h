/* signed_lookup() of prelude/scalar.h, for layers that can shuffle bytes within each 16. */
#define HAS_SIGNED_LOOKUP

FN word signed_lookup(word bytes, uint upper, uint low, uint high, uint bias, uint shift)
{
    uint entries[4] = {low, high, 0u - low, 0u - high};
    word table;

    UNROLL
    for (uint i = 0; i < LANES; i++)
        table[i] = (bias * 0x01010101u + entries[i % 4]) << shift;
    return shuffle_bytes(table, (bytes >> (4 * upper)) & 0x0F0F0F0Fu);
}
