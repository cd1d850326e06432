/* The bytes of a word, for machines with no byte permute. */

FN word byte_of(word bytes, uint index)
{
    return (bytes >> (8u * index)) & 255u;
}

FN real scaled_byte(real factor, word bytes, uint index)
{
    return factor * integer_value(byte_of(bytes, index));
}

FN real scaled_signed_byte(real factor, word bytes, uint index)
{
    return factor * integer_value(shift_signed(bytes << (24u - 8u * index), 24u));
}
