/* Staging for the float precision: the codes are the F32 values. */
#include "portable/activations.h"
#define STAGED_WORDS STAGED_FLOAT_WORDS
#define CODE_BYTES 4
#define sub_code_total(codes) 0.0f /* the float product adds offsets to the weights */

FN real encode_part(real values[PART_COLS], OUT word codes[PART_COLS])
{
    UNROLL
    for (uint i = 0u; i < PART_COLS; i++)
        codes[i] = as_word(values[i]);
    return 1.0f;
}

#include "portable/staged.h"
