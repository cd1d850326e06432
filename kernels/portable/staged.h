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

#define TO_SCRATCH 0u
#define TO_SHARED 1u
#define TO_NOWHERE 2u

/* Word `index` of the staged block at quad `at`. */
FN void store_staged(context cx, uint target, uint at, uint index, word value)
{
    if (target == TO_SHARED)
        SHARED_WORD(at + index / 4u, index % 4u) = value;
    else if (target == TO_SCRATCH)
        STORE32(SLOT_STAGED, 16u * at + 4u * index, value);
}

/* Stages what take_part() gave of a token's block, from column `first`, at quad `at`. A block's
 * threads call this together. */
FN void stage_part(context cx, uint token, uint first, real values[PART_COLS], real squares,
                   uint target, uint at)
{
    word codes[PART_CODE_WORDS];
    real scale = 1.0f;
    real code_sum = 0.0f;
    uint part = first / PART_COLS % BLOCK_PARTS;

#if CODE_BYTES == 1
    if (PARAM(P_X_TYPE) >= ELEMENT_Q8_1) {
        copy_part(cx, token, first, codes);
        scale = copied_scale(cx, token, first);
        code_sum = sub_code_sum(codes);
    } else
#endif
    {
        scale = encode_part(values, codes);
        code_sum = sub_code_total(codes);
    }

    UNROLL
    for (uint i = 0u; i < PART_CODE_WORDS; i++)
        store_staged(cx, target, at, part * PART_CODE_WORDS + i, codes[i]);
    if (part % SUB_LANES == 0u) {
        uint sub = part / SUB_LANES;
        store_staged(cx, target, at + STAGED_SCALES / 4u, sub, as_word(scale));
        store_staged(cx, target, at + STAGED_SUMS / 4u, sub, as_word(scale * code_sum));
        store_staged(cx, target, at + STAGED_SQUARES / 4u, sub, as_word(squares));
    }
}

/* In a real step the gain comes from memory, and a whole launch would wait for it. */
FN void prefetch_gain(context cx)
{
#ifdef PREFETCH
    if (GROUP_ID == 0u && THREAD_ID == 0u && PARAM(P_GAIN_TYPE) != ELEMENT_NONE &&
        has_flag(cx, FLAG_X_ALIGNED))
        PREFETCH(SLOT_GAIN, 0u, PARAM(P_COLS) * ELEMENT_BYTES(PARAM(P_GAIN_TYPE)) / 16u * 16u);
#endif
}

/* Some tokens that a work-group stages into shared memory, a part to each item. */
STRUCT(staging)
{
    uint first_token;
    uint tokens;
};

#define STAGING_ITEMS(s) (PARAM(P_BLOCKS) * (s).tokens * BLOCK_PARTS)
#define ITEM_TOKEN(s, item) ((item) / BLOCK_PARTS - item_block(s, item) * (s).tokens)
#define ITEM_COL(s, item) (item_block(s, item) * BLOCK_COLS + (item) % BLOCK_PARTS * PART_COLS)

/* NVIDIA's shuffles are quick only where a whole warp takes part, so spare threads of the last one
 * repeat an item. */
#define BUSY_ITEMS(s) (DIVIDE_UP(STAGING_ITEMS(s), 32u) * 32u)

FN uint item_block(staging s, uint item)
{
    return TOKENS == 1u ? item / BLOCK_PARTS : small_quotient(item / BLOCK_PARTS, s.tokens);
}

FN void request_item(context cx, staging s, uint index, OUT quad loaded[PART_QUADS])
{
    uint item = min(index, STAGING_ITEMS(s) - 1u);

    request_part(cx, s.first_token + ITEM_TOKEN(s, item), ITEM_COL(s, item), loaded);
}

/* A block has room for P_GROUP_TOKENS, from quad `at`. */
FN void stage_item(context cx, staging s, uint index, quad loaded[PART_QUADS], uint at)
{
    uint item = min(index, STAGING_ITEMS(s) - 1u);
    uint token = ITEM_TOKEN(s, item);
    real values[PART_COLS];
    real squares = take_part(cx, s.first_token + token, ITEM_COL(s, item), loaded, values);

    stage_part(cx, s.first_token + token, ITEM_COL(s, item), values, squares,
               index == item ? TO_SHARED : TO_NOWHERE,
               at + (item_block(s, item) * PARAM(P_GROUP_TOKENS) + token) * STAGED_QUADS);
}

FN void stage_items(context cx, staging s, uint first, uint step, uint at)
{
    ROLLED
    for (uint index = first; index < BUSY_ITEMS(s); index += step) {
        quad loaded[PART_QUADS];
        request_item(cx, s, index, loaded);
        stage_item(cx, s, index, loaded, at);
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
