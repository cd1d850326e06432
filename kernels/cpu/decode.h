/* The part of decoding that no format shapes: gathering blocks, a lane each, from weights in any
 * layout, and writing their values. portable/decode.h says which rows a launch takes. */
#include "formats/parts/order.h"

#define MOST_BLOCK_WORDS BLOCK_COLS

typedef struct source_block {
    size_t row;
    uint index;
    size_t token; /* of y */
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

static source_block find_source(const qg_cpu_args *args, uint target)
{
    size_t token = target / PARAM(P_BLOCKS);
    size_t row = PARAM(P_X_TYPE) == ELEMENT_NONE
                     ? token
                     : get_bytes(args->slots[SLOT_X] + 4 * token, 4) - PARAM(P_FIRST_ROW);

    return (source_block){row, target % PARAM(P_BLOCKS), token};
}

/* A tile's rows take turns with `run` bytes each. */
FN const char *packed_source(const qg_cpu_args *args, source_block b, size_t block_bytes,
                             size_t run)
{
    return args->slots[SLOT_WEIGHTS] +
           (b.row / LANES * PARAM(P_BLOCKS) + b.index) * block_bytes * LANES + b.row % LANES * run;
}

FN void copy_runs(char *target, const char *source, size_t count, size_t run, size_t step)
{
    UNROLL
    for (size_t i = 0; i < count; i++)
        memcpy(target + i * run, source + i * step, run);
}

/* Returns the block's elements on end, in `room` if they do not lie so. */
static const char *gather_dense(const qg_cpu_args *args, source_block b, uint type, size_t cols,
                                char *room)
{
    uint layout = args->constants[C_LAYOUT];
    size_t bytes = ELEMENT_BYTES(type);
    size_t first_col = (size_t)b.index * BLOCK_COLS;
    size_t stride = PARAM(P_WEIGHT_STRIDE);

    if (layout == LAYOUT_ROWS)
        return args->slots[SLOT_WEIGHTS] + b.row * stride + first_col * bytes;

    bool is_packed = layout == LAYOUT_PACKED;
    size_t run = is_packed && type == ELEMENT_BF16 ? 4 : bytes;
    const char *source = is_packed ? packed_source(args, b, bytes * BLOCK_COLS, run)
                                   : args->slots[SLOT_WEIGHTS] + first_col * stride + b.row * bytes;
    size_t step = is_packed ? run * LANES : stride;
    if (run == 2) /* a constant makes these single moves */
        copy_runs(room, source, cols, 2, step);
    else
        copy_runs(room, source, DIVIDE_UP(cols * bytes, 4), 4, step);
    return room;
}

static void gather_lane(const qg_cpu_args *args, source_block b, size_t block_words, uint lane,
                        word *lanes)
{
    uint layout = args->constants[C_LAYOUT];
    uint32_t words[MOST_BLOCK_WORDS];
    const uint32_t *source = words;

    if (layout == LAYOUT_PACKED)
        source = (const uint32_t *)packed_source(args, b, 4 * block_words, 4);
    else if (layout == LAYOUT_BLOCKS)
        gather_fields(args, b, words);
    else
        gather_planes(args, b, words);
    for (size_t i = 0, step = layout == LAYOUT_PACKED ? LANES : 1; i < block_words; i++)
        ((uint32_t *)lanes)[i * LANES + lane] = source[i * step];
}

/* A row that this shard lacks is zeros in the first, and left alone in the others. */
static void write_block(const qg_cpu_args *args, source_block b, const real *values)
{
    static const real zeros[BLOCK_VECTORS];
    char *row = args->slots[SLOT_Y] + b.token * PARAM(P_Y_STRIDE);

    if (b.row >= PARAM(P_ROWS)) {
        if (PARAM(P_FIRST_ROW) != 0)
            return;
        values = zeros;
    }
    if (!has_flag(args, FLAG_GATHER)) {
        store_run(row, PARAM(P_Y_TYPE), b.index * BLOCK_COLS, PARAM(P_COLS), BLOCK_VECTORS, values);
        return;
    }
    for (uint i = 0; i < BLOCK_COLS; i++) {
        uint col = ((const uint32_t *)args->slots[SLOT_EXTRA])[b.index * BLOCK_COLS + i];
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

FN uint blocks_before(const qg_cpu_args *args, uint item)
{
    return fewer(item * QG_CPU_CODEC_BLOCKS, PARAM(P_TOKENS) * PARAM(P_BLOCKS));
}

void LAYER_NAME(decode_blocks)(const qg_cpu_args *args, uint first, uint end, size_t block_words,
                               qg_sub_decoder *decode)
{
    uint past = blocks_before(args, end);
    word words[MOST_BLOCK_WORDS];
    real blocks[LANES][BLOCK_VECTORS];
    source_block sources[LANES];

    memset(words, 0, block_words * sizeof *words);
    for (uint start = blocks_before(args, first); start < past; start += LANES) {
        uint lanes = fewer(LANES, past - start);
        for (uint lane = 0; lane < lanes; lane++) {
            sources[lane] = find_source(args, start + lane);
            if (sources[lane].row < PARAM(P_ROWS))
                gather_lane(args, sources[lane], block_words, lane, words);
        }
        decode_lanes(args, words, decode, blocks);
        for (uint lane = 0; lane < lanes; lane++)
            write_block(args, sources[lane], blocks[lane]);
    }
}

void LAYER_NAME(decode_dense)(const qg_cpu_args *args, uint first, uint end, uint type)
{
    real values[BLOCK_VECTORS] = {};
    char room[sizeof values];

    for (uint target = blocks_before(args, first); target < blocks_before(args, end); target++) {
        source_block b = find_source(args, target);
        uint cols = fewer(BLOCK_COLS, PARAM(P_COLS) - b.index * BLOCK_COLS);
        if (b.row < PARAM(P_ROWS))
            load_run(gather_dense(args, b, type, cols, room), type, 0, cols, BLOCK_VECTORS, values);
        for (uint i = 0; i < BLOCK_VECTORS; i++)
            values[i] += 0.0f;
        write_block(args, b, values);
    }
}
