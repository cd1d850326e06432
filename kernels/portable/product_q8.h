/* Kernel: integer weights times int8 activations, four products an instruction where the device
 * has a packed dot product. A thread holds its blocks in registers, and unpacks them once for every
 * few tokens. */
#include "portable/held_blocks.h"

#define MOST_PASS_TOKENS 4u
#define PASS_TOKENS (TOKENS < MOST_PASS_TOKENS ? TOKENS : MOST_PASS_TOKENS)
#define MOST_SUMS (2u * MOST_PASS_TOKENS)

/* The columns under one scale, for PASS_TOKENS tokens whose staged blocks are at the quads `at`. */
FN void multiply_piece(context cx, uint piece, uint at[MOST_PASS_TOKENS], OUT real sums[MOST_SUMS])
{
    uint sub = piece / SUB_SCALES;
    word quants[TILES * SCALE_WORDS];
    real scales[TILES];
    real offsets[TILES];

    UNROLL
    for (uint tile = 0u; tile < TILES; tile++) {
        block b = held_block(cx, tile);
        UNROLL
        for (uint i = 0u; i < SCALE_WORDS; i++)
            quants[tile * SCALE_WORDS + i] = signed_quants(b, sub, piece * SCALE_WORDS % 8u + i);
        scales[tile] = block_scale(b, piece);
#if HAS_OFFSET
        offsets[tile] = block_offset(b, sub);
#endif
    }
    UNROLL
    for (uint token = 0u; token < PASS_TOKENS; token++) {
        quad first = SHARED128(at[token] + piece * SCALE_WORDS / 4u);
        quad last = SHARED128(at[token] + (piece + 1u) * SCALE_WORDS / 4u - 1u);
        UNROLL
        for (uint tile = 0u; tile < TILES; tile++) {
            int total = 0;
            UNROLL
            for (uint i = 0u; i < SCALE_WORDS; i++)
                total = dot4(quants[tile * SCALE_WORDS + i],
                             quad_word(i < 4u ? first : last, i % 4u), total);
            EXACT real scaled = to_real(total) * scales[tile];
            real sum = multiply_add(scaled, staged_value(cx, at[token], STAGED_SCALES + sub),
                                    sums[token * TILES + tile]);
#if HAS_OFFSET
            sum = multiply_add(offsets[tile], staged_value(cx, at[token], STAGED_SUMS + sub), sum);
#endif
            sums[token * TILES + tile] = sum;
        }
    }
}

FN void multiply_block(context cx, work w, uint block_index)
{
    ROLLED
    for (uint first = 0u; first < (TOKENS > PASS_TOKENS ? w.tokens : 1u); first += PASS_TOKENS) {
        uint at[MOST_PASS_TOKENS];
        real sums[MOST_SUMS];
        UNROLL
        for (uint i = 0u; i < PASS_TOKENS * TILES; i++) {
            at[i / TILES] = w.staged_at + (FUSED != 0u ? min(first + i / TILES, w.tokens - 1u)
                                                       : first + i / TILES) *
                                              STAGED_QUADS;
            sums[i] = 0.0f;
        }
        UNROLL
        for (uint piece = 0u; piece < SUBS * SUB_SCALES; piece++)
            multiply_piece(cx, piece, at, sums);
        UNROLL
        for (uint i = 0u; i < PASS_TOKENS * TILES; i++)
            store_sum(cx, w, first + i / TILES, i % TILES, sums[i] * (1.0f / SIGNED_GAIN));
    }
}

#include "portable/product.h"
