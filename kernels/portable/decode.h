/* Kernel: rows of weights to floats, four columns to a thread. The rows are those that SLOT_X
 * names, where P_X_TYPE is set, and otherwise all in order. Weights may be in any layout. */
#include "formats/parts/order.h"
#include "portable/elements.h"

STRUCT(block)
{
    context cx;
    uint row;
    uint index;
};
#include "formats/parts/decoder.h"

/* Packed for a family whose tiles have P_TILE_ROWS rows, taking turns with P_RUN_WORDS words. */
FN word tiled_word(context cx, block b, uint index)
{
    uint rows = PARAM(P_TILE_ROWS);
    uint first = index / PARAM(P_RUN_WORDS) * PARAM(P_RUN_WORDS);
    uint run_words = min(PARAM(P_RUN_WORDS), BLOCK_WORDS - first);
    address tile = to_address(b.row / rows) * PARAM(P_BLOCKS) + b.index;

    return LOAD32(SLOT_WEIGHTS, 4u * (tile * rows * BLOCK_WORDS + first * rows +
                                      b.row % rows * run_words + index - first));
}

#ifdef DENSE_BYTES
FN word word_at(block b, uint index)
{
    context cx = b.cx;
    address stride = PARAM(P_WEIGHT_STRIDE);
    word bits = 0u;

    if (LAYOUT == LAYOUT_PACKED)
        return tiled_word(cx, b, index);
    for (uint i = 0u; i < 4u / DENSE_BYTES; i++) {
        uint col = min(b.index * BLOCK_COLS + index * (4u / DENSE_BYTES) + i, PARAM(P_COLS) - 1u);
        address at = LAYOUT == LAYOUT_ROWS ? b.row * stride + col * DENSE_BYTES
                                           : col * stride + b.row * DENSE_BYTES;
        bits |= LOAD_BYTES(SLOT_WEIGHTS, at, DENSE_BYTES) << (16u * i);
    }
    return bits;
}
#else
/* What api/packing.c does, for one word. */
FN word field_word(context cx, block b, uint index)
{
    uint room = BLOCK_COLS / PARAM(P_PUBLIC_COLS);
    uint last = PARAM(P_COLS) / PARAM(P_PUBLIC_COLS) - 1u;
    uint start = 4u * index;
    word field = PARAM(P_FIELDS);
    word bits = 0u;

    UNROLL
    for (uint next = 1u; next < 4u; next++) {
        uint bytes = room * ((field >> 8u) & 255u);
        if (start >= bytes && field == PARAM(P_FIELDS + next - 1u)) {
            start -= bytes;
            field = PARAM(P_FIELDS + next);
        }
    }
    ROLLED
    for (uint i = 0u; i < 4u; i++) {
        uint bytes = (field >> 8u) & 255u;
        uint public_block = min(b.index * room + (start + i) / bytes, last);
        bits |= LOAD8(SLOT_WEIGHTS, to_address(b.row) * PARAM(P_WEIGHT_STRIDE) +
                                        public_block * PARAM(P_PUBLIC_BYTES) + (field & 255u) +
                                        (start + i) % bytes)
                << (8u * i);
    }
    word dealt = 0u;
    UNROLL
    for (uint i = 0u; i < 8u; i++)
        dealt |= DEALT_NIBBLE(bits, i);
    return field >> 16u != 0u ? dealt : bits;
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

FN word word_at(block b, uint index)
{
    return LAYOUT == LAYOUT_PACKED   ? tiled_word(b.cx, b, index)
           : LAYOUT == LAYOUT_BLOCKS ? field_word(b.cx, b, index)
                                     : plane_word(b.cx, b, index);
}
#endif

FN void run(context cx)
{
    uint row_items = PARAM(P_BLOCKS) * (BLOCK_COLS / 4u);
    uint item = GROUP_ID * THREADS + THREAD_ID;
    uint token = item / row_items;
    uint first = item % row_items * 4u;
    block b;

    await_inputs();
    release_successor();
    if (token >= PARAM(P_TOKENS))
        return;
    b.cx = cx;
    b.row =
        PARAM(P_X_TYPE) == ELEMENT_NONE ? token : LOAD32(SLOT_X, 4u * token) - PARAM(P_FIRST_ROW);
    b.index = first / BLOCK_COLS;
    bool is_here = b.row < PARAM(P_ROWS);
    if (!is_here && PARAM(P_FIRST_ROW) != 0u) /* the first shard has written zeros */
        return;
    ROLLED
    for (uint packed = first; packed < first + 4u; packed++) {
        uint col = has_flag(cx, FLAG_GATHER) ? LOAD32(SLOT_EXTRA, 4u * packed) : packed;
        if (col < PARAM(P_COLS)) {
            real value =
                is_here ? block_value(b, packed / SUB_COLS % SUBS, packed % SUB_COLS) : 0.0f;
            store_y(cx, to_address(token) * PARAM(P_Y_STRIDE), col,
                    magnitude_bits(value) == 0u ? 0.0f : value);
        }
    }
}
