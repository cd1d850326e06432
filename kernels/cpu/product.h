/* The CPU products, built once for each format and vector layer. A tile is one block of LANES rows,
 * a vector for each word, and a row of tiles is consecutive. A work item takes two rows of tiles,
 * one from each half of the matrix or from each matrix of a gated product, through a range of
 * tokens. Successive items thus read two unbroken streams.
 *
 * A row's sum runs over its columns in order, whatever the batch and the thread count. */
#include "cpu/elements.h"
#include "math/activation.h"

typedef struct block {
    const word *words;
    uint scaling;
} block;
#define BLOCK_SCALING (b.scaling)
#include "formats/parts/decoder.h"

#define ITEM_TILES QG_CPU_ITEM_TILES
#define MOST_TOKENS 8u

/* Where one sweep is all that an item takes: bytes beyond the block in hand, whose scales come last
 * and are read first. */
#define PREFETCH_NEAR 3072u

FN word word_at(block b, uint index)
{
    return b.words[index];
}

FN size_t block_words([[maybe_unused]] block b)
{
    return BLOCK_WORDS;
}

FN block later_block(block b, size_t count)
{
    return (block){b.words + count * block_words(b), b.scaling};
}

typedef real item_sums[MOST_TOKENS][ITEM_TILES];

/* One sweep over some blocks of an item's weights, for a few tokens. */
typedef struct pass {
    block tiles[ITEM_TILES];
    const char *upcoming[ITEM_TILES]; /* weights to prefetch meanwhile */
    size_t upcoming_step;             /* bytes for each sub-block */
    const char *staged;
    size_t token_bytes;
    uint blocks;
} pass;

#define MOST_SUB_BYTES (block_words((block){nullptr, SCALING(SCALE_F32, 3)}) * sizeof(word) / SUBS)

/* Part `part` of the `parts` of a sub-block's share. Spread out, the requests never fill the queue.
 */
FN void prefetch_upcoming(const pass *p, size_t offset, uint part, uint parts, uint tokens)
{
    const size_t lines = DIVIDE_UP(MOST_SUB_BYTES, 64);
    const size_t end = (part + 1) * lines * ITEM_TILES / parts;

    UNROLL
    for (size_t i = part * lines * ITEM_TILES / parts; i < end; i++) {
        const char *line = p->upcoming[i % ITEM_TILES] + offset + i / ITEM_TILES * 64;
        if (tokens < 4)
            __builtin_prefetch(line, 0, 3);
        else /* it may be a whole item early, and must not crowd the first-level cache */
            __builtin_prefetch(line, 0, 2);
    }
}

#ifdef HAS_QUANTS
#define PIECES (SUBS * SUB_SCALES)

typedef struct decoded_scales {
    real scales[PIECES];
    real offsets[SUBS];
} decoded_scales;

/* `decoded` is optional, and has an entry for each tile. */
FN void multiply_piece_q8(const pass *p, size_t index, uint piece, uint tokens,
                          const decoded_scales *decoded, item_sums sums)
{
    uint sub = piece / SUB_SCALES;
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
        uint at = piece * SCALE_WORDS + step;
        word quants[ITEM_TILES];
        UNROLL
        for (uint tile = 0; tile < ITEM_TILES; tile++)
            quants[tile] = block_quants(later_block(p->tiles[tile], index), sub, at % 8, 0);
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
        real scale = decoded ? decoded[tile].scales[piece] : block_scale(b, piece);
        UNROLL
        for (uint token = 0; token < tokens; token++) {
            real *sum = &sums[token][tile];
            *sum = multiply_add(integer_value(dots[token][tile].total) * scale,
                                splat_real(staged[token]->scales[sub]), *sum);
#if HAS_OFFSET
            *sum = multiply_add(decoded ? decoded[tile].offsets[sub] : block_offset(b, sub),
                                splat_real(staged[token]->sums[sub]), *sum);
#endif
        }
    }
}

FN void multiply_pieces(const pass *p, size_t index, uint first, uint count, uint tokens,
                        const decoded_scales *decoded, item_sums sums)
{
    size_t offset = (index * SUBS + first / SUB_SCALES) * p->upcoming_step;

    UNROLL
    for (uint i = 0; i < count; i++) {
        prefetch_upcoming(p, offset, i % SUB_SCALES, SUB_SCALES, tokens);
        multiply_piece_q8(p, index, first + i, tokens, decoded, sums);
        if ((i + 1) % SUB_SCALES == 0)
            offset += p->upcoming_step;
        if (tokens < 3)
            KEEP_ORDER(sums[0][0], sums[0][1], offset);
    }
}

/* Where registers are few, a whole block of many tokens spills them and outgrows the cache of
 * decoded instructions. Its scales then go to memory first, and a short loop does the rest. */
FN void multiply_block_q8(const pass *p, size_t index, uint tokens, item_sums sums)
{
    decoded_scales decoded[ITEM_TILES];

    if (tokens <= UNROLLED_TOKENS) {
        multiply_pieces(p, index, 0, PIECES, tokens, nullptr, sums);
        return;
    }
    UNROLL
    for (uint i = 0; i < ITEM_TILES * PIECES; i++) {
        block b = later_block(p->tiles[i / PIECES], index);
        decoded[i / PIECES].scales[i % PIECES] = block_scale(b, i % PIECES);
#if HAS_OFFSET
        decoded[i / PIECES].offsets[i % PIECES] = block_offset(b, i % PIECES);
#endif
    }
    ROLLED
    for (uint sub = 0; sub < SUBS; sub++)
        multiply_pieces(p, index, sub * SUB_SCALES, SUB_SCALES, tokens, decoded, sums);
}
#endif

/* For columns in order. A scale whose type is not known here would be decoded for each. */
FN real next_weight(block b, uint sub, uint col, [[maybe_unused]] real *scale)
{
#ifdef DENSE_BYTES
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
    LAYER_NAME(decode_blocks)(
        args, first, end, block_words((block){.scaling = args->constants[C_SCALING]}), decode_sub);
}

FN void multiply_block_float(const pass *p, size_t index, uint tokens, item_sums sums)
{
    for (uint sub = 0; sub < SUBS; sub++) {
        real scales[ITEM_TILES];
        prefetch_upcoming(p, (index * SUBS + sub) * p->upcoming_step, 0, 1, tokens);
        UNROLL
        for (uint col = 0; col < SUB_COLS; col++) {
            real weights[ITEM_TILES];
            UNROLL
            for (uint tile = 0; tile < ITEM_TILES; tile++)
                weights[tile] =
                    next_weight(later_block(p->tiles[tile], index), sub, col, &scales[tile]);
            UNROLL
            for (uint token = 0; token < tokens; token++) {
                const float *values = (const float *)(p->staged + token * p->token_bytes) +
                                      index * BLOCK_COLS + (size_t)sub * SUB_COLS;
                UNROLL
                for (uint tile = 0; tile < ITEM_TILES; tile++)
                    sums[token][tile] =
                        multiply_add(weights[tile], splat_real(values[col]), sums[token][tile]);
            }
        }
    }
}

typedef void block_function(const pass *p, size_t index, uint tokens, item_sums sums);
typedef void pass_function(const pass *p, real totals[][ITEM_TILES]);

/* Each block's sum starts from zero, which keeps the rounding error of a long row small. */
FN void run_pass(const pass *given, block_function *multiply, uint tokens,
                 real totals[][ITEM_TILES])
{
    const pass p = *given;

    for (size_t index = 0; index < p.blocks; index++) {
        item_sums sums;
        UNROLL
        for (uint i = 0; i < tokens * ITEM_TILES; i++)
            sums[i / ITEM_TILES][i % ITEM_TILES] = splat_real(0);
        multiply(&p, index, tokens, sums);
        UNROLL
        for (uint i = 0; i < tokens * ITEM_TILES; i++)
            totals[i / ITEM_TILES][i % ITEM_TILES] += sums[i / ITEM_TILES][i % ITEM_TILES];
    }
}

#define DEFINE_PASS(precision, tokens, most)                                                       \
    static void pass_##precision##_##tokens(const pass *p, real totals[][ITEM_TILES])              \
    {                                                                                              \
        if ((tokens) <= (most))                                                                    \
            run_pass(p, multiply_block_##precision, tokens, totals);                               \
    }

#include "cpu/items.h"

DEFINE_PASS(float, 1, FLOAT_TOKENS)
DEFINE_PASS(float, 2, FLOAT_TOKENS)
DEFINE_PASS(float, 3, FLOAT_TOKENS)
DEFINE_PASS(float, 4, FLOAT_TOKENS)
DEFINE_PASS(float, 8, FLOAT_TOKENS)

void KERNEL_NAME(product_float)(const qg_cpu_args *args, uint first, uint end)
{
    static const precision plan = {
        sizeof(qg_cpu_staged_float),
        FLOAT_TOKENS,
        {nullptr, pass_float_1, pass_float_2, pass_float_3, pass_float_4, [8] = pass_float_8},
    };
    run_items(args, &plan, first, end);
}

#ifdef HAS_QUANTS
DEFINE_PASS(q8, 1, Q8_TOKENS)
DEFINE_PASS(q8, 2, Q8_TOKENS)
DEFINE_PASS(q8, 3, Q8_TOKENS)
DEFINE_PASS(q8, 4, Q8_TOKENS)

void KERNEL_NAME(product_q8)(const qg_cpu_args *args, uint first, uint end)
{
    static const precision plan = {
        sizeof(qg_cpu_staged_q8),
        Q8_TOKENS,
        {nullptr, pass_q8_1, pass_q8_2, pass_q8_3, pass_q8_4},
    };
    run_items(args, &plan, first, end);
}
#endif
