/* Kernel: weights of any format times F32 activations. A thread decodes each weight once for
 * TOKENS tokens; its work-group has no more than that. */
#include "portable/staged_float.h"
#include "portable/work.h"

STRUCT(block)
{
    context cx;
    uint tile;
    bool second;
    uint row;
    uint first_col;
    address at;
};
#include "formats/parts/decoder.h"
#include "portable/tiles.h"

#ifdef DENSE_BYTES
#define SUB_QUADS (SUB_COLS / QUAD_COLS)

FN word word_at(block b, uint index)
{
    return quad_word(FETCHED(b.cx, b.tile * SUB_QUADS + index / 4u), index % 4u);
}

/* Float sub-blocks are all alike, so each is fetched and then decoded as if it were the first. */
#define FETCHED_SUB(sub) 0u
FN void fetch_sub(block b, uint sub)
{
    UNROLL
    for (uint i = 0u; i < SUB_QUADS; i++)
        FETCHED(b.cx, b.tile * SUB_QUADS + i) =
            LAYOUT == LAYOUT_PACKED ? whole_quad(b.cx, b.second, b.at, b.row, sub * SUB_QUADS + i)
                                    : in_place_quad(b.cx, b.second, b.row,
                                                    b.first_col + sub * SUB_COLS + i * QUAD_COLS);
}
#else
#define FETCHED_SUB(sub) (sub)

FN void fetch_sub(block b, uint sub)
{
}

FN word word_at(block b, uint index)
{
    if (SPARE_WORDS != 0u)
        return packed_word(b.cx, b.second, b.at, b.row, index);
    return quad_word(whole_quad(b.cx, b.second, b.at, b.row, index / 4u), index % 4u);
}
#endif

#define fetch_block(cx, w, block_index)
#define take_block(cx)
#define FETCHES_AHEAD (TOKENS > 2u) /* with fewer, the multiplying hides no load */

FN void multiply_block(context cx, work w, uint block_index)
{
    block rows[TILES];
    real sums[TILES * TOKENS];

    UNROLL
    for (uint tile = 0u; tile < TILES; tile++) {
        rows[tile].cx = cx;
        rows[tile].tile = tile;
        rows[tile].second = is_second(cx, w, tile);
        rows[tile].row = tile_row(cx, w, tile);
        rows[tile].first_col = block_index * BLOCK_COLS;
        rows[tile].at = tile_at(cx, rows[tile].row, block_index);
        if (FETCHES_AHEAD)
            fetch_sub(rows[tile], 0u);
    }
    UNROLL
    for (uint i = 0u; i < TILES * TOKENS; i++)
        sums[i] = 0.0f;

    ROLLED
    for (uint sub = 0u; sub < SUBS; sub++) {
        real weights[TILES * SUB_COLS];
        UNROLL
        for (uint tile = 0u; tile < TILES; tile++) {
            if (!FETCHES_AHEAD)
                fetch_sub(rows[tile], sub);
            UNROLL
            for (uint col = 0u; col < SUB_COLS; col++)
                weights[tile * SUB_COLS + col] = block_value(rows[tile], FETCHED_SUB(sub), col);
            if (FETCHES_AHEAD && sub + 1u < SUBS)
                fetch_sub(rows[tile], sub + 1u);
        }
        UNROLL
        for (uint token = 0u; token < TOKENS; token++) {
            uint at = w.staged_at +
                      (FUSED != 0u ? min(token, w.tokens - 1u) : token) * STAGED_QUADS +
                      sub * (SUB_COLS / 4u);
            UNROLL
            for (uint col = 0u; col < SUB_COLS; col++) {
                real value = staged_value(cx, at, col);
                UNROLL
                for (uint tile = 0u; tile < TILES; tile++)
                    sums[token * TILES + tile] = multiply_add(weights[tile * SUB_COLS + col], value,
                                                              sums[token * TILES + tile]);
            }
        }
    }
    UNROLL
    for (uint i = 0u; i < TILES * TOKENS; i++)
        store_sum(cx, w, i / TILES, i % TILES, sums[i]);
}

#include "portable/product.h"
