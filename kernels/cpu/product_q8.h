/* The CPU product of integer weights and int8 codes. */
#define PIECES (SUBS * SUB_SCALES)

typedef struct unpacked_scales {
    real scales[PIECES][ITEM_TILES];
    real offsets[HAS_OFFSET ? SUBS : 1][ITEM_TILES];
} unpacked_scales;

typedef struct unpacked_q8 {
    word quants[BLOCK_COLS / 4][ITEM_TILES];
    unpacked_scales factors;
} unpacked_q8;

FN void unpack_scales(const pass *p, size_t index, unpacked_scales *restrict target)
{
    UNROLL
    for (uint i = 0; i < ITEM_TILES * PIECES; i++) {
        block b = later_block(p->tiles[i / PIECES], index);
        target->scales[i % PIECES][i / PIECES] = block_scale(b, i % PIECES);
#if HAS_OFFSET
        target->offsets[i % PIECES][i / PIECES] = block_offset(b, i % PIECES);
#endif
    }
}

static void unpack_q8(const pass *given, size_t index)
{
    const pass p = *given;
    unpacked_q8 *restrict target = (unpacked_q8 *)p.unpacked + index;

    unpack_scales(&p, index, &target->factors);
    for (uint tile = 0; tile < ITEM_TILES; tile++) {
        block b = later_block(p.tiles[tile], index);
        UNROLL
        for (uint i = 0; i < 8; i++) {
            UNROLL
            for (uint sub = 0; sub < SUBS; sub++)
                target->quants[8 * sub + i][tile] = block_quants(b, sub, i, 0);
        }
    }
}

/* What a block's sums start from: the pass's tiles, or more and more of them decoded. */
typedef enum source { FROM_PACKED, FROM_UNPACKED_SCALES, FROM_UNPACKED } source;

FN void multiply_piece(const pass *p, size_t index, size_t piece, uint tokens, source from,
                       const unpacked_q8 *unpacked, item_sums sums)
{
    size_t sub = piece / SUB_SCALES;
    const qg_cpu_staged_q8 *staged[Q8_TOKENS];
    dot_sum dots[Q8_TOKENS][ITEM_TILES];

    UNROLL
    for (uint token = 0; token < tokens; token++) {
        staged[token] = (const qg_cpu_staged_q8 *)(p->staged + token * p->token_bytes) + index;
        const int32_t *code_sums = &staged[token]->half_code_sums[piece * SCALE_COLS / 16];
        uint code_sum = (uint)(SCALE_COLS == 32 ? code_sums[0] + code_sums[1] : code_sums[0]);
        UNROLL
        for (uint tile = 0; tile < ITEM_TILES; tile++)
            dots[token][tile] = (dot_sum){.total = splat_word(0u - QUANT_BIAS * code_sum)};
    }
    UNROLL
    for (uint step = 0; step < SCALE_WORDS; step++) {
        size_t at = piece * SCALE_WORDS + step;
        word quants[ITEM_TILES];
        UNROLL
        for (uint tile = 0; tile < ITEM_TILES; tile++)
            quants[tile] = from == FROM_UNPACKED ? unpacked->quants[at][tile]
                                                 : block_quants(later_block(p->tiles[tile], index),
                                                                (uint)sub, at % 8, 0);
        UNROLL
        for (uint token = 0; token < tokens; token++) {
            word codes = splat_word(staged[token]->codes[at]);
            UNROLL
            for (uint tile = 0; tile < ITEM_TILES; tile++)
                dot_step(&dots[token][tile], quants[tile], codes, QUANT_BITS, step, SCALE_WORDS);
        }
    }
    UNROLL
    for (uint tile = 0; tile < ITEM_TILES; tile++) {
        block b = later_block(p->tiles[tile], index);
        real scale = from != FROM_PACKED ? unpacked->factors.scales[piece][tile]
                                         : block_scale(b, (uint)piece);
        UNROLL
        for (uint token = 0; token < tokens; token++) {
            real *sum = &sums[token][tile];
            *sum = multiply_add(integer_value(dots[token][tile].total) * scale,
                                splat_real(staged[token]->scales[sub]), *sum);
#if HAS_OFFSET
            *sum = multiply_add(from != FROM_PACKED ? unpacked->factors.offsets[sub][tile]
                                                    : block_offset(b, (uint)sub),
                                splat_real(staged[token]->sums[sub]), *sum);
#endif
        }
    }
}

FN void multiply_sub(const pass *p, size_t index, size_t sub, size_t offset, uint tokens,
                     source from, const unpacked_q8 *unpacked, item_sums sums)
{
    UNROLL
    for (uint i = 0; i < SUB_SCALES; i++) {
        prefetch_upcoming(p, offset, i, SUB_SCALES, tokens);
        multiply_piece(p, index, sub * SUB_SCALES + i, tokens, from, unpacked, sums);
        if (tokens < 3)
            KEEP_ORDER(sums[0], offset);
    }
}

FN void multiply_rolled(const pass *p, size_t index, uint tokens, source from,
                        const unpacked_q8 *unpacked, item_sums sums)
{
    ROLLED
    for (size_t sub = 0; sub < SUBS; sub++)
        multiply_sub(p, index, sub, (index * SUBS + sub) * p->upcoming_step, tokens, from, unpacked,
                     sums);
}

/* Where registers are few, a whole block of many tokens spills them and outgrows the cache of
 * decoded instructions. Its scales then go to memory first, and a short loop does the rest. */
FN void multiply_packed_q8(const pass *p, size_t index, uint tokens, item_sums sums)
{
    size_t offset = index * SUBS * p->upcoming_step;
    unpacked_q8 partial;

    if (tokens > UNROLLED_TOKENS) {
        unpack_scales(p, index, &partial.factors);
        multiply_rolled(p, index, tokens, FROM_UNPACKED_SCALES, &partial, sums);
        return;
    }
    UNROLL
    for (uint sub = 0; sub < SUBS; sub++) {
        multiply_sub(p, index, sub, offset, tokens, FROM_PACKED, nullptr, sums);
        offset += p->upcoming_step;
        if (tokens < 3)
            KEEP_ORDER(sums[0], offset);
    }
}

FN void multiply_unpacked_q8(const pass *p, size_t index, uint tokens, item_sums sums)
{
    multiply_rolled(p, index, tokens, FROM_UNPACKED, (const unpacked_q8 *)p->unpacked + index,
                    sums);
}

/* Bytes need no unpacking, and nibbles so little that it pays only from the third sweep. */
#define UNPACKS_QUANTS (QUANT_BITS < 8)
#define MOST_PACKED_TOKENS ((QUANT_BITS == 4 ? 2 : 1) * Q8_TOKENS)

DEFINE_PASSES(packed_q8, Q8_TOKENS)
DEFINE_PASSES(unpacked_q8, UNPACKS_QUANTS ? Q8_TOKENS : 0)

void KERNEL_NAME(product_q8)(const qg_cpu_args *args, uint first, uint end)
{
    static const precision plan = {
        .block_bytes = sizeof(qg_cpu_staged_q8),
        .packed = &packed_q8_passes,
        .unpacked = UNPACKS_QUANTS ? &unpacked_q8_passes : nullptr,
        .most_packed_tokens = MOST_PACKED_TOKENS,
        .unpacked_bytes = sizeof(unpacked_q8),
        .unpack = unpack_q8,
    };
    run_items(args, &plan, first, end);
}
