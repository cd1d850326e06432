/* Kernel: rows of x to a public block format. Each lane encodes 256 columns of its own. */

typedef struct lane_blocks {
    const qg_cpu_args *args;
    uint lanes;
    size_t rows[LANES];
    uint first_cols[LANES];
} lane_blocks;
typedef const lane_blocks *block_source;
typedef const lane_blocks *block_target;

#define STRUCT(name)                                                                               \
    typedef struct name name;                                                                      \
    struct name

static void load_sub(block_source from, uint sub, real values[SUB_COLS])
{
    const qg_cpu_args *args = from->args;

    for (uint first = 0; first < SUB_COLS; first += LANES) {
        word square[LANES] = {};
        for (uint lane = 0; lane < from->lanes; lane++)
            square[lane] = as_word(load_elements(
                args->slots[SLOT_X] + from->rows[lane] * PARAM(P_X_STRIDE), PARAM(P_X_TYPE),
                from->first_cols[lane] + sub * SUB_COLS + first, PARAM(P_COLS)));
        transpose(square);
        memcpy(&values[first], square, sizeof square);
    }
}

/* Writes nothing for a sub-block past the row's end. */
static void put(block_target to, uint sub, uint offset, word value, uint bytes)
{
    const qg_cpu_args *args = to->args;

    for (uint lane = 0; lane < to->lanes; lane++) {
        size_t at = to->rows[lane] * PARAM(P_Y_STRIDE) +
                    (size_t)(to->first_cols[lane] / BLOCK_COLS) * PARAM(P_PUBLIC_BYTES) + offset;
        if (to->first_cols[lane] + sub * SUB_COLS < PARAM(P_COLS))
            put_bytes(args->slots[SLOT_Y] + at, value[lane], bytes);
    }
}

static void put_int4(block_target to, uint sub, word scale, const word quants[8])
{
    const qg_cpu_args *args = to->args;

    for (uint lane = 0; lane < to->lanes; lane++) {
        size_t first = to->first_cols[lane] + sub * SUB_COLS;
        if (first < PARAM(P_COLS))
            put_bytes(args->slots[SLOT_EXTRA] + first / SUB_COLS * PARAM(P_EXTRA_STRIDE) +
                          2 * to->rows[lane],
                      scale[lane], 2);
        for (uint i = 0; i < SUB_COLS && first + i < PARAM(P_COLS); i += 2) {
            uint pair = quants[i / 4][lane] >> (8 * (i % 4));
            put_bytes(args->slots[SLOT_Y] + (first + i) / 2 * PARAM(P_Y_STRIDE) + to->rows[lane],
                      pair | pair >> 4, 1);
        }
    }
}

/* The searches are long loops over vectors in memory, which gain nothing from being unrolled or
 * from being copied into each caller. */
#pragma push_macro("FN")
#pragma push_macro("UNROLL")
#undef FN
#undef UNROLL
#define FN static inline
#define UNROLL
#include "math/encoders.h"
#pragma pop_macro("FN")
#pragma pop_macro("UNROLL")

void KERNEL_NAME(encode)(const qg_cpu_args *args, uint first, uint end)
{
    uint last = fewer(end * QG_CPU_CODEC_BLOCKS, PARAM(P_ROWS) * PARAM(P_BLOCKS));

    for (uint index = first * QG_CPU_CODEC_BLOCKS; index < last; index += LANES) {
        lane_blocks blocks = {args, fewer(LANES, last - index)};
        for (uint lane = 0; lane < blocks.lanes; lane++) {
            blocks.rows[lane] = (index + lane) / PARAM(P_BLOCKS);
            blocks.first_cols[lane] = (index + lane) % PARAM(P_BLOCKS) * BLOCK_COLS;
        }
        encode_block(&blocks, &blocks, PARAM(P_MODE));
    }
}
