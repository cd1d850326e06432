/* The symmetric quantizer in vectors, where x and the codes lie on end along axis 0 and blocks
 * there are whole spans. A work item is up to Q_TEAM_COLS of one row. */
#include "cpu/coding.h"
#include "symmetric_launch.h"

typedef struct stretch {
    const char *x;
    char *codes;
    size_t scales_at; /* of the row's first block */
    uint first_col;
    uint spans;
} stretch;

/* Gives the item's first element, and returns its columns. */
FN uint find_item(const qg_cpu_args *args, uint item, size_t index[3])
{
    uint row_items = DIVIDE_UP(PARAM(Q_SHAPE), PARAM(Q_TEAM_COLS));
    uint bands = DIVIDE_UP(PARAM(Q_SHAPE + 1), PARAM(Q_DEPTH));

    index[0] = item % row_items * PARAM(Q_TEAM_COLS);
    index[1] = item / row_items % bands * PARAM(Q_DEPTH);
    index[2] = item / row_items / bands;
    return fewer(PARAM(Q_SHAPE) - (uint)index[0], PARAM(Q_TEAM_COLS));
}

FN size_t scale_step(const qg_cpu_args *args, uint axis, size_t index)
{
    return ((uint)index + PARAM(Q_PHASE + axis)) / PARAM(Q_BLOCK + axis) *
           (size_t)PARAM(Q_SCALE_STRIDE + axis);
}

FN stretch find_stretch(const qg_cpu_args *args, uint item)
{
    size_t index[3];
    uint cols = find_item(args, item, index);
    stretch s = {args->slots[SLOT_X] + index[0] * PARAM(Q_X_STRIDE),
                 args->slots[SLOT_CODES] + index[0] * VALUE_BITS(MODE_VALUE(PARAM(P_MODE))) / 8, 0,
                 (uint)index[0], cols / SPAN_COLS};

    for (uint axis = 1; axis < 3; axis++) {
        s.x += index[axis] * PARAM(Q_X_STRIDE + axis);
        s.codes += index[axis] * PARAM(Q_CODE_STRIDE + axis);
        s.scales_at += scale_step(args, axis, index[axis]);
    }
    return s;
}

/* The spans of the block that holds a span, from that one on. */
FN uint find_block(const qg_cpu_args *args, const stretch *s, uint span, size_t *scale_at)
{
    uint col = s->first_col + span * SPAN_COLS + PARAM(Q_PHASE);

    *scale_at = s->scales_at + (size_t)(col / PARAM(Q_BLOCK)) * PARAM(Q_SCALE_STRIDE);
    return fewer(DIVIDE_UP(PARAM(Q_BLOCK) - col % PARAM(Q_BLOCK), SPAN_COLS), s->spans - span);
}

FN word larger_of_type(word a, word b, uint type)
{
    return type == ELEMENT_F32 ? larger(a, b) : larger_halves(a, b);
}

/* Lanes that hold the largest magnitude between them, as bits of the type: two 16-bit ones to a
 * lane. */
FN word spans_largest(const char *x, uint type, size_t first, size_t count, bool prefetches)
{
    const size_t vectors = SPAN_VECTORS * ELEMENT_BYTES(type) / 4;
    word largest = {};

    for (size_t span = first; span < first + count; span++) {
        if (prefetches)
            prefetch_span(x, type, span);
        UNROLL
        for (size_t i = 0; i < vectors; i++) {
            word bits = load_word(x + span * SPAN_COLS * ELEMENT_BYTES(type) + i * sizeof(word));
            largest = larger_of_type(
                largest, bits & (type == ELEMENT_F32 ? 0x7FFFFFFFu : 0x7FFF7FFFu), type);
        }
    }
    return largest;
}

FN word widen_largest(word largest, uint type)
{
    return type == ELEMENT_F32 ? largest
                               : as_word(widen(larger_halves(largest, largest >> 16), 0, type));
}

static word any_largest(const char *x, uint type, size_t spans, bool prefetches)
{
#define ANY_LARGEST(fixed) widen_largest(spans_largest(x, fixed, 0, spans, prefetches), fixed)
    return FOR_FIXED_TYPE(type, ANY_LARGEST);
}

static uint finite_largest(const char *x, uint type, size_t spans)
{
    uint largest = largest_lane(any_largest(x, type, spans, true))[0];
    word finite = {};

    if (largest < F32_INFINITY)
        return largest;
    for (size_t i = 0; i < spans * SPAN_VECTORS; i++)
        finite = larger(finite, finite_magnitude(span_vector(x, type, 0, i)));
    return largest_lane(finite)[0];
}

void KERNEL_NAME(find_largest_spans)(const qg_cpu_args *args, uint first, uint end)
{
    for (uint item = first; item < end; item++) {
        stretch s = find_stretch(args, item);
        for (uint span = 0, count = 0; span < s.spans; span += count) {
            size_t at = 0;
            count = find_block(args, &s, span, &at);
            qg_cpu_raise((uint32_t *)(args->slots[SLOT_SOURCE] + at),
                         finite_largest(s.x + (size_t)span * SPAN_COLS * PARAM(Q_X_STRIDE),
                                        PARAM(P_X_TYPE), count));
        }
    }
}

/* Ends with block i's in lane i. Lanes past the last block hold a tame value. */
FN word blocks_largest(const char *x, uint type, uint blocks, uint block_spans)
{
    word largest[LANES];

    /* A share of the next chunk, or memory would idle until the coding. */
    for (size_t span = 0; span < (size_t)blocks * block_spans; span += 4)
        prefetch_span(x, type, span);
    UNROLL
    for (uint i = 0; i < LANES; i++)
        largest[i] = i < blocks
                         ? spans_largest(x, type, (size_t)i * block_spans, block_spans, false)
                         : splat_word(type == ELEMENT_F32 ? 0x3F800000u : 0x3F80u);
    fold_lanes(largest, LANES, type == ELEMENT_F32 ? FOLD_LARGEST : FOLD_LARGEST_HALVES);
    return widen_largest(largest[0], type);
}

FN void store_scales(char *target, size_t stride, word bits, uint count, uint type)
{
    if (count == LANES && stride == 1)
        store_bytes(target, bits);
    else if (count == LANES && stride == 2 && SCALE_BYTES(type) == 2)
        store_halves(target, bits);
    else
        for (uint i = 0; i < count; i++)
            put_bytes(target + i * stride, bits[i], SCALE_BYTES(type));
}

FN void derive_scales(chunk *c, const word *largest, uint value, uint type, char *target,
                      size_t stride)
{
    const size_t count = c->blocks;

    for (size_t first = 0; first < count; first += LANES) {
        real given = computed_scale(largest[first / LANES], value);
        word bits = scale_bits(given, type);
        store_scales(target + first * stride, stride, bits, fewer(LANES, count - first), type);
        c->scales[first / LANES] = coding_scale(given, bits, type);
    }
}

/* Finds the chunk's coding scales, and stores its scales. Each stage is a long chain, so it runs
 * for all blocks before the next. */
static __attribute__((noinline)) void compute_scales(const qg_cpu_args *args, chunk *c,
                                                     char *target)
{
#define BLOCKS_LARGEST(fixed)                                                                      \
    (blocks < LANES || c->block_spans > 2 ? blocks_largest(x, fixed, blocks, c->block_spans)       \
     : c->block_spans == 1                ? blocks_largest(x, fixed, LANES, 1)                     \
                                          : blocks_largest(x, fixed, LANES, 2))
    const uint mode = PARAM(P_MODE);
    const size_t stride = PARAM(Q_SCALE_STRIDE);
    const size_t count = c->blocks;
    size_t block_bytes = c->block_spans * SPAN_COLS * PARAM(Q_X_STRIDE);
    word largest[MOST_BLOCKS / LANES];
    word overall = {};

    for (size_t first = 0; first < count; first += LANES) {
        uint blocks = fewer(LANES, count - first);
        const char *x = c->x + first * block_bytes;
        largest[first / LANES] = FOR_FIXED_TYPE(PARAM(P_X_TYPE), BLOCKS_LARGEST);
        overall = larger(overall, largest[first / LANES]);
    }
    c->largest = overall;
    if (__builtin_expect(largest_lane(overall)[0] >= F32_INFINITY, 0)) {
        for (size_t i = 0; i < count; i++)
            largest[i / LANES][i % LANES] =
                finite_largest(c->x + i * block_bytes, PARAM(P_X_TYPE), c->block_spans);
    }
    /* UE8M0's blocks are the shortest, so its scales matter most. */
    if (MODE_SCALE_TYPE(mode) == SCALE_UE8M0)
        derive_scales(c, largest, MODE_VALUE(mode), SCALE_UE8M0, target, stride);
    else
        derive_scales(c, largest, MODE_VALUE(mode), MODE_SCALE_TYPE(mode), target, stride);
}

/* The coding scales for what SLOT_SOURCE holds, given in the low bits of each lane. */
static real source_scales(const qg_cpu_args *args, word bits)
{
    uint stored = MODE_SCALE_TYPE(PARAM(P_MODE));
    real given = given_scale(bits, MODE_SOURCE_TYPE(PARAM(P_MODE)), MODE_VALUE(PARAM(P_MODE)));
    return coding_scale(given, scale_bits(given, stored), stored);
}

FN uint source_bytes(const qg_cpu_args *args)
{
    return MODE_SOURCE_TYPE(PARAM(P_MODE)) <= ELEMENT_F32 ? 4 : 2;
}

static void find_scales(const qg_cpu_args *args, chunk *c, size_t at)
{
    size_t stride = PARAM(Q_SCALE_STRIDE);

    if (PARAM(P_MODE) & MODE_ONE_PASS) {
        compute_scales(args, c, args->slots[SLOT_SCALES] + at);
        return;
    }
    c->largest = any_largest(c->x, PARAM(P_X_TYPE), c->blocks * c->block_spans, false);
    for (size_t first = 0; first < c->blocks; first += LANES) {
        word bits = {};
        for (uint lane = 0; lane < LANES; lane++)
            bits[lane] = get_bytes(args->slots[SLOT_SOURCE] + at +
                                       fewer(first + lane, c->blocks - 1) * stride,
                                   source_bytes(args));
        c->scales[first / LANES] = source_scales(args, bits);
    }
}

void KERNEL_NAME(quantize_spans)(const qg_cpu_args *args, uint first, uint end)
{
    const uint value = MODE_VALUE(PARAM(P_MODE));

    chunk c;

    c.scale_type = MODE_SCALE_TYPE(PARAM(P_MODE));
    for (uint item = first; item < end; item++) {
        stretch s = find_stretch(args, item);
        for (size_t span = 0; span < s.spans; span += c.blocks * c.block_spans) {
            size_t at = 0;
            c.x = s.x + span * SPAN_COLS * PARAM(Q_X_STRIDE);
            c.codes = s.codes + span * SPAN_COLS * VALUE_BITS(value) / 8;
            c.block_spans = find_block(args, &s, span, &at);
            c.blocks =
                c.block_spans * SPAN_COLS == PARAM(Q_BLOCK) ? (s.spans - span) / c.block_spans : 1;
            find_scales(args, &c, at);
            code_blocks(&c, PARAM(P_X_TYPE), value);
        }
    }
}
