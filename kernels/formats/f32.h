/* F32: one column a word. */
#define BLOCK_WORDS 256u
#define DENSE_BYTES 4u
#define DENSE_TYPE ELEMENT_F32

FN real block_value(block b, uint sub, uint col)
{
    return as_real(word_at(b, 32u * sub + col));
}
