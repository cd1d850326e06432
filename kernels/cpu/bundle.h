/* The work items that a product has in hand, and outputs.h, which no format shapes. */
#define ITEM_TILES QG_CPU_ITEM_TILES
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

void LAYER_NAME(find_factors)(const qg_cpu_args *args, size_t block_bytes, const bundle *b,
                              float *factors);
void LAYER_NAME(finish_bundle)(const qg_cpu_args *args, const bundle *b, uint output_tiles,
                               const float *factors);
