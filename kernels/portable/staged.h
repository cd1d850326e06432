/* Activations as a product reads them, in an array [block][token] of STAGED_WORDS words:
 *
 *     codes    the block's 256 values of x * gain, CODE_BYTES each
 *     scales   for each sub-block, the factor that turns its codes into values
 *     sums     for each sub-block, the sum of those values
 *     squares  for each sub-block, the sum of x squared
 *
 * The including file defines STAGED_WORDS, CODE_BYTES and encode_part(). */

#define PART_CODE_WORDS (PART_WORDS * CODE_BYTES)
#define STAGED_SCALES (64u * CODE_BYTES)
#define STAGED_SUMS (STAGED_SCALES + SUBS)
#define STAGED_SQUARES (STAGED_SUMS + SUBS)
#define STAGED_QUADS (STAGED_WORDS / 4u)
#define BLOCK_PARTS (SUBS * SUB_LANES)

FN void store_staged(context cx, bool to_shared, uint index, word value)
{
    if (to_shared)
        SHARED32(index) = value;
    else
        STORE32(SLOT_STAGED, index * 4u, value);
}

/* Stages part `part` of a token's block at word `at`. A block's threads call this together. */
FN void stage_part(context cx, uint token, uint block_index, uint part, bool to_shared, uint at)
{
    word codes[PART_CODE_WORDS];
    real scale = 1.0f;
    real code_sum = 0.0f;
    real squares = 0.0f;
    uint first = block_index * BLOCK_COLS + part * PART_COLS;

#if CODE_BYTES == 1
    if (PARAM(P_X_TYPE) >= ELEMENT_Q8_1) {
        copy_part(cx, token, first, codes);
        scale = copied_scale(cx, token, first);
        code_sum = sub_code_sum(codes);
    } else
#endif
    {
        real values[PART_COLS];
        squares = load_part(cx, token, first, values);
        scale = encode_part(values, codes);
        code_sum = sub_code_total(codes);
    }

    UNROLL
    for (uint i = 0u; i < PART_CODE_WORDS; i++)
        store_staged(cx, to_shared, at + part * PART_CODE_WORDS + i, codes[i]);
    if (part % SUB_LANES == 0u) {
        uint sub = part / SUB_LANES;
        store_staged(cx, to_shared, at + STAGED_SCALES + sub, as_word(scale));
        store_staged(cx, to_shared, at + STAGED_SUMS + sub, as_word(scale * code_sum));
        store_staged(cx, to_shared, at + STAGED_SQUARES + sub, as_word(squares));
    }
}

/* Stages a range of tokens and blocks into shared memory, `pitch` tokens to a block. */
FN void stage_to_shared(context cx, uint threads, uint first_token, uint tokens, uint pitch,
                        uint first_block, uint blocks, uint at)
{
    ROLLED
    for (uint item = THREAD_ID; item < blocks * tokens * BLOCK_PARTS; item += threads) {
        uint index = TOKENS == 1u ? item / BLOCK_PARTS : small_quotient(item / BLOCK_PARTS, tokens);
        uint token = item / BLOCK_PARTS - index * tokens;
        stage_part(cx, first_token + token, first_block + index, item % BLOCK_PARTS, true,
                   at + (index * pitch + token) * STAGED_WORDS);
    }
}

/* The sum of x squared over the staged block at quad `at` of shared memory. */
FN real block_squares(context cx, uint at)
{
    EXACT real sum = quad_sum(SHARED128(at + STAGED_SQUARES / 4u)) +
                     quad_sum(SHARED128(at + STAGED_SQUARES / 4u + 1u));
    return sum;
}

/* The same from the scratch area. */
FN real stored_squares(context cx, uint block_index, uint token)
{
    uint at = 4u * ((block_index * PARAM(P_TOKENS) + token) * STAGED_WORDS + STAGED_SQUARES);
    EXACT real sum = quad_sum(LOAD128(SLOT_STAGED, at)) + quad_sum(LOAD128(SLOT_STAGED, at + 16u));
    return sum;
}

/* Word `index` of the staged block at quad `at`. Neighbouring words share one load. */
FN real staged_value(context cx, uint at, uint index)
{
    return as_real(quad_word(SHARED128(at + index / 4u), index % 4u));
}
