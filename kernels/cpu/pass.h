/* A pass of the CPU products: one sweep over some blocks of a work item, for as many tokens as the
 * registers hold. */
typedef struct block {
    const word *words;
    uint scaling;
} block;
#define BLOCK_SCALING (b.scaling)
#include "formats/parts/decoder.h"

#define MOST_TOKENS 8u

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

/* These tie two sums to a place in the code. Otherwise GCC puts their arithmetic off and spills its
 * operands, or gathers the prefetches at `offset` into one burst. */
#ifdef VECTOR_OPERAND
#define SETTLE(pair) __asm__("" : VECTOR_OPERAND((pair)[0]), VECTOR_OPERAND((pair)[1]))
#define KEEP_ORDER(pair, offset)                                                                   \
    __asm__("" : VECTOR_OPERAND((pair)[0]), VECTOR_OPERAND((pair)[1]), "+r"(offset))
#else
#define SETTLE(pair) (void)0
#define KEEP_ORDER(pair, offset) (void)0
#endif

typedef real item_sums[MOST_TOKENS][ITEM_TILES];

typedef struct pass {
    block tiles[ITEM_TILES];
    const char *upcoming[ITEM_TILES]; /* weights to prefetch meanwhile */
    size_t upcoming_step;             /* bytes for each sub-block */
    const char *staged;
    size_t token_bytes;
    uint blocks;
    void *unpacked; /* room for the same blocks, decoded */
} pass;

#define MOST_SUB_BYTES (block_words((block){nullptr, SCALING(SCALE_F32, 3)}) * sizeof(word) / SUBS)

/* Part `part` of the `parts` of a sub-block's share. Spread out, the requests never fill the queue.
 * Few tokens leave too little work to hide even the second-level cache, so their next block comes
 * to the first. */
FN void prefetch_upcoming(const pass *p, size_t offset, uint part, uint parts, uint tokens)
{
    const size_t lines = DIVIDE_UP(MOST_SUB_BYTES, 64);
    const size_t end = (part + 1) * lines * ITEM_TILES / parts;

    UNROLL
    for (size_t i = part * lines * ITEM_TILES / parts; i < end; i++) {
        size_t at = offset + i / ITEM_TILES * 64;
        prefetch(p->upcoming[i % ITEM_TILES] + at);
        if (tokens < 4)
            __builtin_prefetch((const char *)later_block(p->tiles[i % ITEM_TILES], 1).words + at);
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

#define DEFINE_PASS(kind, tokens, most)                                                            \
    static void pass_##kind##_##tokens(const pass *p, real totals[][ITEM_TILES])                   \
    {                                                                                              \
        if ((tokens) <= (most))                                                                    \
            run_pass(p, multiply_##kind, tokens, totals);                                          \
    }

#define DEFINE_PASSES(kind, most)                                                                  \
    DEFINE_PASS(kind, 1, most)                                                                     \
    DEFINE_PASS(kind, 2, most)                                                                     \
    DEFINE_PASS(kind, 3, most)                                                                     \
    DEFINE_PASS(kind, 4, most)                                                                     \
    DEFINE_PASS(kind, 8, most)                                                                     \
    static const pass_set kind##_passes = {most,                                                   \
                                           {nullptr, pass_##kind##_1, pass_##kind##_2,             \
                                            pass_##kind##_3, pass_##kind##_4,                      \
                                            [8] = pass_##kind##_8}};

typedef struct pass_set {
    uint most_tokens;
    pass_function *by_tokens[MOST_TOKENS + 1]; /* with gaps */
} pass_set;
