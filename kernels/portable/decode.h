/* Kernel: rows of weights to floats, a block to a work-group. The rows are those that SLOT_X names,
 * where P_X_TYPE is set, and otherwise all in order. Weights may be in any layout, so the block's
 * words are first gathered in shared memory. */
#include "formats/parts/order.h"
#include "portable/elements.h"

STRUCT(block)
{
    context cx;
    uint row;
    uint index;
};
#include "formats/parts/decoder.h"
#include "portable/tiles.h"

FN word word_at(block b, uint index)
{
    context cx = b.cx;
    return SHARED32(index);
}

#ifdef DENSE_BYTES
FN void gather_public(context cx, block b)
{
    for (uint i = THREAD_ID; i < BLOCK_WORDS / 4u; i += THREADS)
        SHARED128(i) = in_place_quad(cx, false, b.row, b.index * BLOCK_COLS + i * QUAD_COLS);
}
#else
#define PUBLIC_BLOCKS(cols) over_power_of_two(cols, PARAM(P_PUBLIC_COLS))

/* Where byte `index` of a field comes from, once api/packing.c has set its pieces on end. */
FN address field_byte_at(context cx, block b, word field, uint index)
{
    uint piece = small_quotient(index, FIELD_BYTES(field));
    uint public_block =
        min(PUBLIC_BLOCKS(b.index * BLOCK_COLS) + piece, PUBLIC_BLOCKS(PARAM(P_COLS)) - 1u);

    return to_address(b.row) * PARAM(P_WEIGHT_STRIDE) +
           (public_block * PARAM(P_PUBLIC_BYTES) + FIELD_AT(field) + index -
            piece * FIELD_BYTES(field));
}

FN word field_word(context cx, block b, word field, uint index)
{
    word bits = 0u;

    UNROLL
    for (uint i = 0u; i < 4u; i++)
        bits |= LOAD8(SLOT_WEIGHTS, field_byte_at(cx, b, field, 4u * index + i)) << (8u * i);
    return IS_BIT_PLANE(field) ? DEALT_BITS(bits) : bits;
}

/* What api/packing_int4.c does, for groups of 32. */
FN word plane_word(context cx, block b, uint index)
{
    uint last = PARAM(P_COLS) - 1u;
    word bits = 0u;

    ROLLED
    for (uint i = 0u; i < (index < 32u ? 8u : 2u); i++) {
        if (index < 32u) {
            uint col = min(b.index * BLOCK_COLS + SPLIT_NIBBLE_COL(index, i), last);
            bits |= ((LOAD8(SLOT_WEIGHTS, to_address(col / 2u) * PARAM(P_WEIGHT_STRIDE) + b.row) >>
                      (col % 2u * 4u)) &
                     15u)
                    << (4u * i);
        } else {
            uint group = min(b.index * SUBS + 2u * (index - 32u) + i, last / SUB_COLS);
            bits |= LOAD16(SLOT_SECOND, to_address(group) * PARAM(P_EXTRA_STRIDE) + 2u * b.row)
                    << (16u * i);
        }
    }
    return bits;
}

FN void gather_public(context cx, block b)
{
    uint first = 0u;

    if (LAYOUT == LAYOUT_PLANES) {
        for (uint index = THREAD_ID; index < BLOCK_WORDS; index += THREADS)
            SHARED32(index) = plane_word(cx, b, index);
        return;
    }
    ROLLED
    for (uint i = 0u; i < 4u; i++) {
        word field = quad_word(make_quad(PARAM(P_FIELDS), PARAM(P_FIELDS + 1), PARAM(P_FIELDS + 2),
                                         PARAM(P_FIELDS + 3)),
                               i);
        uint words = DIVIDE_UP(PUBLIC_BLOCKS(BLOCK_COLS) * FIELD_BYTES(field), 4u);
        for (uint index = THREAD_ID; index < words; index += THREADS)
            SHARED32(first + index) = field_word(cx, b, field, index);
        first += words;
    }
}
#endif

FN void decode_four(context cx, block b, address row_at, uint four)
{
    uint first = b.index * BLOCK_COLS + 4u * four;
    real values[4];

    UNROLL
    for (uint j = 0u; j < 4u; j++) {
        word bits =
            b.row < PARAM(P_ROWS) ? as_word(block_value(b, four / 8u, four % 8u * 4u + j)) : 0u;
        values[j] = as_real(bits == 0x80000000u ? 0u : bits);
    }
    if (!has_flag(cx, FLAG_GATHER)) {
        store_four(cx, row_at, first, PARAM(P_COLS), values);
        return;
    }
    UNROLL
    for (uint j = 0u; j < 4u; j++) {
        uint col = LOAD32(SLOT_EXTRA, 4u * (first + j));
        if (col < PARAM(P_COLS))
            store_y(cx, row_at, col, values[j]);
    }
}

FN void run(context cx)
{
    uint token = GROUP_ID / PARAM(P_BLOCKS);
    block b;

    await_inputs();
    release_successor();
    b.cx = cx;
    b.row =
        PARAM(P_X_TYPE) == ELEMENT_NONE ? token : LOAD32(SLOT_X, 4u * token) - PARAM(P_FIRST_ROW);
    b.index = GROUP_ID - token * PARAM(P_BLOCKS);
    bool is_here = b.row < PARAM(P_ROWS);
    if (is_here && LAYOUT != LAYOUT_PACKED)
        gather_public(cx, b);
    for (uint index = THREAD_ID; is_here && LAYOUT == LAYOUT_PACKED && index < BLOCK_WORDS;
         index += THREADS)
        SHARED32(index) = packed_word(cx, false, tile_at(cx, b.row, b.index), b.row, index);
    group_barrier();
    if (!is_here && PARAM(P_FIRST_ROW) != 0u) /* the first shard has written zeros */
        return;
    for (uint four = THREAD_ID; four < BLOCK_COLS / 4u; four += THREADS)
        decode_four(cx, b, to_address(token) * PARAM(P_Y_STRIDE), four);
}
