/* Where weights lie on a GPU. A tile is one block of 16 rows; a row of tiles is consecutive.
 * Inside, the rows take turns with four words each, so that one 16-byte load serves a thread and
 * 16 threads read 256 bytes on end. Words left over close the tile, row after row. */
#include "portable/elements.h"

#define TILE_QUADS (BLOCK_WORDS * GPU_TILE_ROWS / 4u)
#define WHOLE_QUADS (BLOCK_WORDS / 4u)
#define SPARE_WORDS (BLOCK_WORDS % 4u)

/* The word of a tile that holds word `index` of a row's block. */
FN uint tile_word(uint row, uint index)
{
    uint run_words = SPARE_WORDS == 0u || index / 4u < WHOLE_QUADS ? 4u : SPARE_WORDS;
    return index / 4u * 4u * GPU_TILE_ROWS + row * run_words + index % 4u;
}

FN address tile_at(context cx, uint row, uint block_index)
{
    return (to_address(row / GPU_TILE_ROWS) * PARAM(P_BLOCKS) + block_index) * (TILE_QUADS * 16u);
}

/* These three read a row's block from the tile at byte `at`. */
FN word packed_word(context cx, bool second, address at, uint row, uint index)
{
    address word_address = at + 4u * tile_word(row % GPU_TILE_ROWS, index);
    return second ? LOAD32(SLOT_SECOND, word_address) : LOAD32(SLOT_WEIGHTS, word_address);
}

FN quad whole_quad(context cx, bool second, address at, uint row, uint index)
{
    address quad_at = at + row % GPU_TILE_ROWS * 16u + index * (GPU_TILE_ROWS * 16u);
    return second ? LOAD_PACKED(SLOT_SECOND, quad_at) : LOAD_PACKED(SLOT_WEIGHTS, quad_at);
}

FN quad packed_quad(context cx, bool second, address at, uint row, uint index)
{
    uint last = BLOCK_WORDS - 1u;

    return index < WHOLE_QUADS
               ? whole_quad(cx, second, at, row, index)
               : make_quad(packed_word(cx, second, at, row, min(4u * index, last)),
                           packed_word(cx, second, at, row, min(4u * index + 1u, last)),
                           packed_word(cx, second, at, row, last), 0u);
}

#ifdef DENSE_BYTES
#define QUAD_COLS (16u / DENSE_BYTES)

/* Columns past the last read it again and give 0, so that no load waits for a branch. */
FN word in_place_element(context cx, bool second, uint row, uint col)
{
    address stride = PARAM(P_WEIGHT_STRIDE);
    uint present = min(col, PARAM(P_COLS) - 1u);
    address at = LAYOUT == LAYOUT_ROWS ? row * stride + present * DENSE_BYTES
                                       : present * stride + row * DENSE_BYTES;
    word bits = DENSE_BYTES == 4u ? (second ? LOAD32(SLOT_SECOND, at) : LOAD32(SLOT_WEIGHTS, at))
                                  : (second ? LOAD16(SLOT_SECOND, at) : LOAD16(SLOT_WEIGHTS, at));
    return col == present ? bits : 0u;
}

/* The quad that packing would have made of the caller's weights from column `col`. */
FN quad in_place_quad(context cx, bool second, uint row, uint col)
{
    word words[4];

    if (LAYOUT == LAYOUT_ROWS && has_flag(cx, FLAG_WEIGHTS_ALIGNED) &&
        col + QUAD_COLS <= PARAM(P_COLS)) {
        address at = to_address(row) * PARAM(P_WEIGHT_STRIDE) + col * DENSE_BYTES;
        return second ? LOAD128(SLOT_SECOND, at) : LOAD128(SLOT_WEIGHTS, at);
    }
    UNROLL
    for (uint i = 0u; i < 4u; i++) {
        words[i] = in_place_element(cx, second, row, col + i * (4u / DENSE_BYTES));
        if (DENSE_BYTES == 2u)
            words[i] |= in_place_element(cx, second, row, col + 2u * i + 1u) << 16u;
    }
    return make_quad(words[0], words[1], words[2], words[3]);
}
#endif
