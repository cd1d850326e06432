/* Blocks of integer weights that a thread holds in registers. */
#if HAS_SHUFFLE
#define SUB_LANES 2u /* a work-group has few threads to stage with */
#endif
#include "portable/staged_q8.h"
#include "portable/work.h"

STRUCT(block)
{
    context cx;
    uint first_quad;
};
#include "formats/parts/decoder.h"
#include "portable/tiles.h"
#define BLOCK_QUADS DIVIDE_UP(BLOCK_WORDS, 4u)

FN word word_at(block b, uint index)
{
    return quad_word(FETCHED(b.cx, b.first_quad + index / 4u), index % 4u);
}

/* Starts every load at once, so that they are under way while activations are staged. */
FN void fetch_block(context cx, work w, uint block_index)
{
    UNROLL
    for (uint tile = 0u; tile < TILES; tile++) {
        uint row = tile_row(cx, w, tile);
        address at = tile_at(cx, row, block_index);
        UNROLL
        for (uint k = 0u; k < BLOCK_QUADS; k++) {
            uint i =
                (k + 2u * QUANT_BITS) % BLOCK_QUADS; /* scales lie last, and are needed first */
            FETCHED(cx, (tile + AHEAD) * BLOCK_QUADS + i) =
                packed_quad(cx, is_second(cx, w, tile), at, row, i);
        }
    }
}

/* With AHEAD, blocks arrive in a second set of registers. */
FN void take_block(context cx)
{
    UNROLL
    for (uint i = 0u; i < BLOCK_QUADS; i++)
        FETCHED(cx, i) = FETCHED(cx, AHEAD * BLOCK_QUADS + i);
}

FN block held_block(context cx, uint tile)
{
    block b;
    b.cx = cx;
    b.first_quad = tile * BLOCK_QUADS;
    return b;
}
