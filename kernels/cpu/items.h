/* A product's work items: which weights and tokens each takes, and how its sums reach y. */
#ifdef DENSE_BYTES
#include "cpu/in_place.h"
#endif

typedef struct precision {
    size_t block_bytes; /* of staged activations */
    uint most_tokens;
    pass_function *passes[MOST_TOKENS + 1]; /* by token count, with gaps */
} precision;

typedef struct item {
    uint rows[ITEM_TILES]; /* the first of each tile */
    uint first_token;
    uint tokens;
    real totals[QG_CPU_ITEM_TOKENS][ITEM_TILES];
} item;

/* Sweeps once for every few tokens. Each sweep prefetches its share of the next item's weights. */
static void run_passes(const precision *plan, pass *p, size_t ahead, item *it)
{
    uint passes = DIVIDE_UP(it->tokens, plan->most_tokens);
    size_t block_bytes = block_words(p->tiles[0]) * sizeof(word);

    p->upcoming_step = block_bytes / SUBS / passes;
    if (passes == 1)
        ahead = block_bytes + PREFETCH_NEAR;
    for (uint tile = 0; tile < ITEM_TILES; tile++)
        p->upcoming[tile] = (const char *)p->tiles[tile].words + ahead;
    for (uint token = 0; token < it->tokens;) {
        uint count = fewer(it->tokens - token, plan->most_tokens);
        while (!plan->passes[count])
            count--;
        if (count > 2 && it->tokens - token == count + 1 && plan->passes[count - 1])
            count--; /* a lone token would wait on its own sums */
        plan->passes[count](p, &it->totals[token]);
        token += count;
        p->staged += count * p->token_bytes;
        for (uint tile = 0; tile < ITEM_TILES; tile++)
            p->upcoming[tile] += p->upcoming_step * SUBS * p->blocks;
    }
}

static void multiply_item(const qg_cpu_args *args, const precision *plan, item *it)
{
    uint blocks = PARAM(P_BLOCKS);
    const char *matrices[ITEM_TILES] = {args->slots[SLOT_WEIGHTS], args->slots[SLOT_SECOND]};
    pass p = {.token_bytes = plan->block_bytes * blocks, .blocks = blocks};
    const char *staged = args->slots[SLOT_STAGED] + it->first_token * p.token_bytes;

    memset(it->totals, 0, it->tokens * sizeof it->totals[0]);
#ifdef DENSE_BYTES
    if (args->constants[C_LAYOUT] != LAYOUT_PACKED) {
        word tiles[ITEM_TILES][BLOCK_WORDS];
        for (size_t index = 0; index < blocks; index++) {
            for (uint tile = 0; tile < ITEM_TILES; tile++) {
                (args->constants[C_LAYOUT] == LAYOUT_ROWS ? tile_from_rows : tile_from_columns)(
                    args, matrices[tile], it->rows[tile], index, tiles[tile]);
                p.tiles[tile].words = tiles[tile];
            }
            p.staged = staged + index * plan->block_bytes;
            p.blocks = 1;
            run_passes(plan, &p, 0, it);
        }
        return;
    }
#endif
    for (uint tile = 0; tile < ITEM_TILES; tile++) {
        size_t tile_row = fewer(it->rows[tile], PARAM(P_ROWS) - 1) / LANES;
        p.tiles[tile] = later_block(
            (block){(const word *)matrices[tile], args->constants[C_SCALING]}, tile_row * blocks);
    }
    p.staged = staged;
    run_passes(plan, &p, blocks * block_words(p.tiles[0]) * sizeof(word), it);
}

static void find_factors(const qg_cpu_args *args, const precision *plan, const item *it,
                         float *factors)
{
    size_t blocks = PARAM(P_BLOCKS);
    const float *squares =
        (const float *)(args->slots[SLOT_STAGED] + plan->block_bytes * PARAM(P_TOKENS) * blocks);

    for (uint token = 0; token < it->tokens; token++) {
        factors[token] = 1;
        if (PARAM(P_GAIN_TYPE) == ELEMENT_NONE)
            continue;
        float sum = 0;
        for (size_t i = 0; i < blocks; i++)
            sum += squares[(it->first_token + token) * blocks + i];
        factors[token] = norm_factor(splat_real(sum), splat_real((float)PARAM(P_COLS)),
                                     as_real(splat_word(PARAM(P_EPS))))[0];
    }
}

/* `up` counts only in a gated product. */
FN void finish_outputs(const qg_cpu_args *args, size_t token, uint row, real value, real up)
{
    uint rows = PARAM(P_ROWS);
    char *y = args->slots[SLOT_Y] + token * PARAM(P_Y_STRIDE);

    if (PARAM(P_BIAS_TYPE) != ELEMENT_NONE)
        value += load_elements(args->slots[SLOT_BIAS], PARAM(P_BIAS_TYPE), row, rows);
    if (PARAM(P_ACTIVATION) != ACTIVATION_NONE)
        value = activate(value, PARAM(P_ACTIVATION));
    if (has_flag(args, FLAG_GATED))
        value *= up;
    if (has_flag(args, FLAG_TIMES_EXTRA))
        value *= load_elements(args->slots[SLOT_EXTRA] + token * PARAM(P_EXTRA_STRIDE), ELEMENT_F32,
                               row, rows);
    if (has_flag(args, FLAG_ADD_Y))
        value += load_elements(y, PARAM(P_Y_TYPE), row, rows);
    store_elements(y, PARAM(P_Y_TYPE), row, rows, value);
}

static void run_items(const qg_cpu_args *args, const precision *plan, uint first, uint end)
{
    uint output_tiles = has_flag(args, FLAG_GATED) ? 1 : ITEM_TILES;
    uint row_items = DIVIDE_UP(PARAM(P_ROWS), output_tiles * LANES);
    float factors[QG_CPU_ITEM_TOKENS];
    item it;

    for (uint index = first; index < end; index++) {
        if (index == first || index % row_items == 0) {
            it.first_token = index / row_items * PARAM(P_GROUP_TOKENS);
            it.tokens = fewer(PARAM(P_GROUP_TOKENS), PARAM(P_TOKENS) - it.first_token);
            find_factors(args, plan, &it, factors);
        }
        it.rows[0] = index % row_items * LANES;
        it.rows[1] = it.rows[0] + (output_tiles - 1) * row_items * LANES;
        multiply_item(args, plan, &it);
        for (uint tile = 0; tile < output_tiles && it.rows[tile] < PARAM(P_ROWS); tile++) {
            for (uint token = 0; token < it.tokens; token++)
                finish_outputs(args, it.first_token + token, it.rows[tile],
                               it.totals[token][tile] * factors[token],
                               it.totals[token][1] * factors[token]);
        }
    }
}
