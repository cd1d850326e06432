/* A product's work items: which weights and tokens each takes. */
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
            LAYER_NAME(find_factors)(args, plan->block_bytes, &b, factors);
        }
        b.items = args->constants[C_LAYOUT] != LAYOUT_COLUMNS
                      ? 1
                      : fewer(fewer(end - index, row_items - row_item), BUNDLE_TOTALS / b.tokens);
        b.rows[0] = row_item * LANES;
        b.rows[1] = b.rows[0] + (output_tiles - 1) * row_items * LANES;
        multiply_bundle(args, plan, &b);
        LAYER_NAME(finish_bundle)(args, &b, output_tiles, factors);
    }
}
