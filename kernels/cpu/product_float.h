/* The CPU product of any weights and float activations, and decoding. */

#ifdef DENSE_BYTES
#define UNPACKS_FLOATS false
#define PACKED_FLOAT_TOKENS FLOAT_TOKENS
#else
#define UNPACKS_FLOATS true
#define PACKED_FLOAT_TOKENS 4u /* a wider pass for each format would add much code */
#endif

/* For columns in order. A scale whose type is not known here would be decoded for each. */
FN real next_weight(block b, uint sub, uint col, [[maybe_unused]] real *scale)
{
#ifdef DENSE_BYTES
    if (DENSE_TYPE == ELEMENT_F16) /* packed a column at a time */
        return load_f16((const uint16_t *)b.words + ((size_t)sub * SUB_COLS + col) * LANES);
    return block_value(b, sub, col);
#else
    if (col % SCALE_COLS == 0)
        *scale = block_scale(b, sub * SUB_SCALES + col / SCALE_COLS);
    return scaled_value(b, sub, col, *scale);
#endif
}

static void decode_sub(const word *words, uint scaling, uint sub, real values[restrict SUB_COLS])
{
    real scale = {};

    UNROLL
    for (uint col = 0; col < SUB_COLS; col++)
        values[col] = next_weight((block){words, scaling}, sub, col, &scale);
}

void KERNEL_NAME(decode)(const qg_cpu_args *args, uint first, uint end)
{
#ifdef DENSE_BYTES
    LAYER_NAME(decode_dense)(args, first, end, DENSE_TYPE);
#else
    LAYER_NAME(decode_blocks)(
        args, first, end, block_words((block){.scaling = args->constants[C_SCALING]}), decode_sub);
#endif
}

static void unpack_float(const pass *p, size_t index)
{
    unpacked_float *target = (unpacked_float *)p->unpacked + index;

    for (uint tile = 0; tile < ITEM_TILES; tile++) {
        block b = later_block(p->tiles[tile], index);
        for (size_t sub = 0; sub < SUBS; sub++)
            decode_sub(b.words, b.scaling, (uint)sub, &(*target)[tile][sub * SUB_COLS]);
    }
}

FN void add_column(const pass *p, size_t col, uint tokens, const real weights[ITEM_TILES],
                   item_sums sums)
{
    UNROLL
    for (uint token = 0; token < tokens; token++) {
        real value = splat_real(((const float *)(p->staged + token * p->token_bytes))[col]);
        UNROLL
        for (uint tile = 0; tile < ITEM_TILES; tile++)
            sums[token][tile] = multiply_add(weights[tile], value, sums[token][tile]);
        SETTLE(sums[token]);
    }
}

FN void multiply_packed_float(const pass *p, size_t index, uint tokens, item_sums sums)
{
    for (size_t sub = 0; sub < SUBS; sub++) {
        real scales[ITEM_TILES];
        prefetch_upcoming(p, (index * SUBS + sub) * p->upcoming_step, 0, 1, tokens);
        UNROLL
        for (uint col = 0; col < SUB_COLS; col++) {
            real weights[ITEM_TILES];
            UNROLL
            for (uint tile = 0; tile < ITEM_TILES; tile++)
                weights[tile] =
                    next_weight(later_block(p->tiles[tile], index), (uint)sub, col, &scales[tile]);
            add_column(p, index * BLOCK_COLS + sub * SUB_COLS + col, tokens, weights, sums);
        }
    }
}

FN void multiply_unpacked_float(const pass *p, size_t index, uint tokens, item_sums sums)
{
    const real(*tiles)[BLOCK_COLS] = ((const unpacked_float *)p->unpacked)[index];

    for (size_t sub = 0; sub < SUBS; sub++) {
        prefetch_upcoming(p, (index * SUBS + sub) * p->upcoming_step, 0, 1, tokens);
        for (size_t first = sub * SUB_COLS; first < (sub + 1) * SUB_COLS; first += 4) {
            UNROLL
            for (size_t col = first; col < first + 4; col++)
                add_column(p, index * BLOCK_COLS + col, tokens,
                           (real[]){tiles[0][col], tiles[1][col]}, sums);
        }
    }
}

DEFINE_PASSES(packed_float, PACKED_FLOAT_TOKENS)
DEFINE_PASSES(unpacked_float, UNPACKS_FLOATS ? FLOAT_TOKENS : 0)

void KERNEL_NAME(product_float)(const qg_cpu_args *args, uint first, uint end)
{
    static const precision plan = {
        .block_bytes = sizeof(qg_cpu_staged_float),
        .packed = &packed_float_passes,
        .unpacked = UNPACKS_FLOATS ? &unpacked_float_passes : nullptr,
        .most_packed_tokens = PACKED_FLOAT_TOKENS,
        .unpacked_bytes = sizeof(unpacked_float),
        .unpack = unpack_float,
    };
    run_items(args, &plan, first, end);
}
