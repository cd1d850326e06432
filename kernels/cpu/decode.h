/* The part of decoding that no format shapes: gathering blocks, a lane each, from weights in any
 * layout, and writing their values. portable/decode.h says which rows a launch takes. */
#include "formats/parts/order.h"

#define MOST_BLOCK_WORDS BLOCK_COLS

typedef struct source_block {
    size_t row;
    uint index;
} source_block;

static void gather_fields(const qg_cpu_args *args, source_block b, uint32_t *words)
{
    uint room = BLOCK_COLS / PARAM(P_PUBLIC_COLS);
    uint present = fewer(room, PARAM(P_COLS) / PARAM(P_PUBLIC_COLS) - b.index * room);
    size_t pitch = PARAM(P_PUBLIC_BYTES);
    const char *source =
        args->slots[SLOT_WEIGHTS] + b.row * PARAM(P_WEIGHT_STRIDE) + b.index * pitch * room;

    for (uint i = 0; i < 4 && FIELD_BYTES(PARAM(P_FIELDS + i)) != 0; i++) {
        uint field = PARAM(P_FIELDS + i);
        size_t bytes = FIELD_BYTES(field);
        for (size_t piece = 0; piece < present; piece++)
            memcpy((char *)words + piece * bytes, source + piece * pitch + FIELD_AT(field), bytes);
        for (uint piece = 0; piece < present && IS_BIT_PLANE(field); piece++)
            words[piece] = DEALT_BITS(words[piece]);
        words += room * bytes / 4;
    }
}

static void gather_planes(const qg_cpu_args *args, source_block b, uint32_t *words)
{
    uint last = PARAM(P_COLS) - 1;

    memset(words, 0, BLOCK_COLS / 2);
    for (uint i = 0; i < BLOCK_COLS; i++) {
        size_t col = fewer(b.index * BLOCK_COLS + SPLIT_NIBBLE_COL(i / 8, i % 8), last);
        uint pair =
            get_bytes(args->slots[SLOT_WEIGHTS] + col / 2 * PARAM(P_WEIGHT_STRIDE) + b.row, 1);
        words[i / 8] |= (pair >> col % 2 * 4 & 15) << i % 8 * 4;
    }
    for (size_t sub = 0; sub < SUBS; sub++) {
        size_t group = fewer(b.index * SUBS + (uint)sub, last / SUB_COLS);
        memcpy((char *)words + BLOCK_COLS / 2 + 2 * sub,
               args->slots[SLOT_SECOND] + group * PARAM(P_EXTRA_STRIDE) + 2 * b.row, 2);
    }
}

static void gather_dense(const qg_cpu_args *args, source_block b, uint bytes, uint32_t *words)
{
    bool by_rows = args->constants[C_LAYOUT] == LAYOUT_ROWS;
    size_t step = by_rows ? bytes : PARAM(P_WEIGHT_STRIDE);
    const char *source = args->slots[SLOT_WEIGHTS] +
                         b.row * (by_rows ? PARAM(P_WEIGHT_STRIDE) : bytes) +
                         b.index * step * BLOCK_COLS;

    for (size_t col = 0; col < fewer(BLOCK_COLS, PARAM(P_COLS) - b.index * BLOCK_COLS); col++)
        put_bytes((char *)words + col * bytes, get_bytes(source + col * step, bytes), bytes);
}

static void gather_lane(const qg_cpu_args *args, source_block b, size_t block_words, uint lane,
                        word *lanes)
{
    uint layout = args->constants[C_LAYOUT];
    uint32_t words[MOST_BLOCK_WORDS];
    const uint32_t *source = words;

    if (layout == LAYOUT_PACKED)
        source = (const uint32_t *)args->slots[SLOT_WEIGHTS] +
                 (b.row / LANES * PARAM(P_BLOCKS) + b.index) * block_words * LANES + b.row % LANES;
    else if (layout == LAYOUT_BLOCKS)
        gather_fields(args, b, words);
    else if (layout == LAYOUT_PLANES)
        gather_planes(args, b, words);
    else
        gather_dense(args, b, 4 * (uint)block_words / BLOCK_COLS, words);
    for (size_t i = 0, step = layout == LAYOUT_PACKED ? LANES : 1; i < block_words; i++)
        ((uint32_t *)lanes)[i * LANES + lane] = source[i * step];
}

static void write_block(const qg_cpu_args *args, size_t token, uint index, const real *values)
{
    char *row = args->slots[SLOT_Y] + token * PARAM(P_Y_STRIDE);

    if (!has_flag(args, FLAG_GATHER)) {
        store_run(row, PARAM(P_Y_TYPE), index * BLOCK_COLS, PARAM(P_COLS), BLOCK_VECTORS, values);
        return;
    }
    for (uint i = 0; i < BLOCK_COLS; i++) {
        uint col = ((const uint32_t *)args->slots[SLOT_EXTRA])[index * BLOCK_COLS + i];
        if (col < PARAM(P_COLS))
            store_elements(row, PARAM(P_Y_TYPE), col, col + 1,
                           splat_real(((const float *)values)[i]));
    }
}

FN void decode_lanes(const qg_cpu_args *args, const word *words, qg_sub_decoder *decode,
                     real blocks[LANES][BLOCK_VECTORS])
{
    for (uint sub = 0; sub < SUBS; sub++) {
        real values[SUB_COLS];
        decode(words, args->constants[C_SCALING], sub, values);
        for (uint v = 0; v < SUB_VECTORS; v++) {
            word square[LANES];
            UNROLL
            for (uint i = 0; i < LANES; i++) /* adding zero drops a zero's sign */
                square[i] = as_word(values[v * LANES + i] + 0.0f);
            transpose(square);
            UNROLL
            for (uint lane = 0; lane < LANES; lane++)
                blocks[lane][sub * SUB_VECTORS + v] = as_real(square[lane]);
        }
    }
}

void LAYER_NAME(decode_blocks)(const qg_cpu_args *args, uint first, uint end, size_t block_words,
                               qg_sub_decoder *decode)
{
    static const real zeros[BLOCK_VECTORS];
    uint row_blocks = PARAM(P_BLOCKS);
    uint past = fewer(end * QG_CPU_CODEC_BLOCKS, PARAM(P_TOKENS) * row_blocks);
    word words[MOST_BLOCK_WORDS];
    real blocks[LANES][BLOCK_VECTORS];
    source_block sources[LANES];

    memset(words, 0, block_words * sizeof *words);
    for (uint start = first * QG_CPU_CODEC_BLOCKS; start < past; start += LANES) {
        uint lanes = fewer(LANES, past - start);
        for (uint lane = 0; lane < lanes; lane++) {
            size_t token = (start + lane) / row_blocks;
            sources[lane] = (source_block){PARAM(P_X_TYPE) == ELEMENT_NONE
                                               ? token
                                               : get_bytes(args->slots[SLOT_X] + 4 * token, 4) -
                                                     PARAM(P_FIRST_ROW),
                                           (start + lane) % row_blocks};
            if (sources[lane].row < PARAM(P_ROWS))
                gather_lane(args, sources[lane], block_words, lane, words);
        }
        decode_lanes(args, words, decode, blocks);
        for (uint lane = 0; lane < lanes; lane++) {
            bool is_here = sources[lane].row < PARAM(P_ROWS);
            if (is_here || PARAM(P_FIRST_ROW) == 0)
                write_block(args, (start + lane) / row_blocks, sources[lane].index,
                            is_here ? blocks[lane] : zeros);
        }
    }
}
