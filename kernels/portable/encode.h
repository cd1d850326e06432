/* Kernel: rows of x to a public block format, 256 columns to a thread. */
#include "portable/elements.h"

STRUCT(place)
{
    context cx;
    uint row;
    uint first_col;
};
#define block_source place
#define block_target place

/* Columns past the row's end are 0. */
FN void load_sub(place from, uint sub, OUT real values[SUB_COLS])
{
    context cx = from.cx;
    uint first = from.first_col + sub * SUB_COLS;

    UNROLL
    for (uint i = 0u; i < SUB_COLS; i++) {
        real value = LOAD_ELEMENT(SLOT_X, to_address(from.row) * PARAM(P_X_STRIDE),
                                  min(first + i, PARAM(P_COLS) - 1u), PARAM(P_X_TYPE));
        values[i] = first + i < PARAM(P_COLS) ? value : 0.0f;
    }
}

/* Writes nothing for a sub-block past the row's end. FLAG_Y_ALIGNED promises whole words. */
FN void put(place to, uint sub, uint offset, word value, uint bytes)
{
    context cx = to.cx;
    address at = to_address(to.row) * PARAM(P_Y_STRIDE) +
                 to.first_col / BLOCK_COLS * PARAM(P_PUBLIC_BYTES) + offset;

    if (to.first_col + sub * SUB_COLS >= PARAM(P_COLS))
        return;
    if (bytes == 4u && has_flag(cx, FLAG_Y_ALIGNED)) {
        STORE32(SLOT_Y, at, value);
    } else {
        ROLLED
        for (uint i = 0u; i < bytes; i++)
            STORE8(SLOT_Y, at + i, value >> (8u * i));
    }
}

FN void put_int4(place to, uint sub, word scale, word quants[8])
{
    context cx = to.cx;
    uint first = to.first_col + sub * SUB_COLS;

    if (first < PARAM(P_COLS))
        STORE16(SLOT_EXTRA, to_address(first / SUB_COLS) * PARAM(P_EXTRA_STRIDE) + 2u * to.row,
                scale);
    UNROLL
    for (uint i = 0u; i < SUB_COLS; i += 2u) {
        word pair = quants[i / 4u] >> (8u * (i % 4u));
        if (first + i < PARAM(P_COLS))
            STORE8(SLOT_Y, to_address((first + i) / 2u) * PARAM(P_Y_STRIDE) + to.row,
                   pair | (pair >> 4u));
    }
}

#include "math/encoders.h"

FN void run(context cx)
{
    uint item = GROUP_ID * THREADS + THREAD_ID;
    place at;

    at.cx = cx;
    at.row = item / PARAM(P_BLOCKS);
    at.first_col = item % PARAM(P_BLOCKS) * BLOCK_COLS;
    await_inputs();
    if (at.row < PARAM(P_ROWS))
        encode_block(at, at, MODE);
}
