/* A product's work items: which weights and tokens each takes, and how its sums reach y. */

#define BUNDLE_TOTALS (4 * QG_CPU_ITEM_TOKENS)

/* Neighbouring items. Only transposed weights in place have several taken at once. */
typedef struct bundle {
    const char *matrices[ITEM_TILES];
    uint rows[ITEM_TILES]; /* the first of each tile of the first item */
    uint items;
    uint first_token;
    uint tokens;
    real totals[BUNDLE_TOTALS][ITEM_TILES]; /* [item][token] */
} bundle;

#ifdef DENSE_BYTES
#include "cpu/in_place.h"
#endif

static void multiply_bundle(const qg_cpu_args *args, const precision *plan, bundle *b)
{
    uint blocks = PARAM(P_BLOCKS);
    pass p = {.token_bytes = plan->block_bytes * blocks, .blocks = blocks};

    p.staged = args->slots[SLOT_STAGED] + b->first_token * p.token_bytes;
    memset(b->totals, 0, (size_t)b->items * b->tokens * sizeof b->totals[0]);
#ifdef DENSE_BYTES
    if (args->constants[C_LAYOUT] == LAYOUT_ROWS) {
        multiply_rows(args, plan, p, b);
        return;
    }
    if (args->constants[C_LAYOUT] == LAYOUT_COLUMNS) {
        multiply_columns(args, &p, b);
        return;
    }
#endif
    for (uint tile = 0; tile < ITEM_TILES; tile++) {
        size_t tile_row = fewer(b->rows[tile], PARAM(P_ROWS) - 1) / LANES;
        p.tiles[tile] =
            later_block((block){(const word *)b->matrices[tile], args->constants[C_SCALING]},
                        tile_row * blocks);
    }
    multiply_blocks(plan, p, b->tokens, b->totals);
}

static void find_factors(const qg_cpu_args *args, const precision *plan, const bundle *b,
                         float *factors)
{
    size_t blocks = PARAM(P_BLOCKS);
    const float *squares =
        (const float *)(args->slots[SLOT_STAGED] + plan->block_bytes * PARAM(P_TOKENS) * blocks);

    for (uint token = 0; token < b->tokens; token++) {
        factors[token] = 1;
        if (PARAM(P_GAIN_TYPE) == ELEMENT_NONE)
            continue;
        float sum = 0;
        for (size_t i = 0; i < blocks; i++)
            sum += squares[(b->first_token + token) * blocks + i];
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

static void finish_bundle(const qg_cpu_args *args, const bundle *b, uint output_tiles,
                          const float *factors)
{
    for (uint item = 0; item < b->items; item++) {
        const real(*totals)[ITEM_TILES] = &b->totals[(size_t)item * b->tokens];
        for (uint tile = 0; tile < output_tiles; tile++) {
            uint row = b->rows[tile] + item * LANES;
            for (uint token = 0; token < b->tokens && row < PARAM(P_ROWS); token++)
                finish_outputs(args, b->first_token + token, row,
                               totals[token][tile] * factors[token],
                               totals[token][1] * factors[token]);
        }
    }
}

static void run_items(const qg_cpu_args *args, const precision *plan, uint first, uint end)
{
    uint output_tiles = has_flag(args, FLAG_GATED) ? 1 : ITEM_TILES;
    uint row_items = DIVIDE_UP(PARAM(P_ROWS), output_tiles * LANES);
    float factors[QG_CPU_ITEM_TOKENS];
    bundle b;

    b.matrices[0] = args->slots[SLOT_WEIGHTS];
    b.matrices[1] = args->slots[SLOT_SECOND];
    for (uint index = first; index < end; index += b.items) {
        uint row_item = index % row_items;
        if (index == first || row_item == 0) {
            b.first_token = index / row_items * PARAM(P_GROUP_TOKENS);
            b.tokens = fewer(PARAM(P_GROUP_TOKENS), PARAM(P_TOKENS) - b.first_token);
            find_factors(args, plan, &b, factors);
        }
        b.items = args->constants[C_LAYOUT] != LAYOUT_COLUMNS
                      ? 1
                      : fewer(fewer(end - index, row_items - row_item), BUNDLE_TOTALS / b.tokens);
        b.rows[0] = row_item * LANES;
        b.rows[1] = b.rows[0] + (output_tiles - 1) * row_items * LANES;
        multiply_bundle(args, plan, &b);
        finish_bundle(args, &b, output_tiles, factors);
    }
}
