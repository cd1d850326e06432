/* F16: two columns a word. */
#define BLOCK_WORDS 128u
#define DENSE_BYTES 2u
#define DENSE_TYPE ELEMENT_F16

FN real block_value(block b, uint sub, uint col)
{
    return half_weight(word_at(b, 16u * sub + col / 2u), col % 2u);
}
