/* BF16: two columns a word. */
#include "math/bits.h"
#define BLOCK_WORDS 128u
#define DENSE_BYTES 2u
#define DENSE_TYPE ELEMENT_BF16

FN real block_value(block b, uint sub, uint col)
{
    return bfloat_value(word_at(b, 16u * sub + col / 2u), col % 2u);
}
