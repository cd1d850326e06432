/* The symmetric quantizer in vectors, where x and the codes lie on end along axis 0 and blocks
 * there are whole spans. A work item is up to QG_CPU_QUANTIZE_COLS of one row. */
#include "math/symmetric.h"
#include "symmetric_launch.h"

#define SPAN_COLS 32u
#define SPAN_VECTORS (SPAN_COLS / LANES)
#define PREFETCH_BYTES 16384u
#define MOST_BLOCKS (QG_CPU_QUANTIZE_COLS / SPAN_COLS)

typedef struct stretch {
    const char *x;
    char *codes;
    size_t scales_at; /* of the row's first block */
    uint first_col;
    uint spans;
} stretch;

FN stretch find_stretch(const qg_cpu_args *args, uint item)
{
    uint row_items = DIVIDE_UP(PARAM(Q_SHAPE), QG_CPU_QUANTIZE_COLS);
    size_t index[3] = {(size_t)(item % row_items) * QG_CPU_QUANTIZE_COLS,
                       item / row_items % PARAM(Q_SHAPE + 1),
                       item / row_items / PARAM(Q_SHAPE + 1)};
    stretch s = {args->slots[SLOT_X] + index[0] * PARAM(Q_X_STRIDE),
                 args->slots[SLOT_CODES] + index[0] * VALUE_BITS(MODE_VALUE(PARAM(P_MODE))) / 8, 0,
                 (uint)index[0],
                 fewer(PARAM(Q_SHAPE) - (uint)index[0], QG_CPU_QUANTIZE_COLS) / SPAN_COLS};

    for (uint axis = 1; axis < 3; axis++) {
        s.x += index[axis] * PARAM(Q_X_STRIDE + axis);
        s.codes += index[axis] * PARAM(Q_CODE_STRIDE + axis);
        s.scales_at += (index[axis] + PARAM(Q_PHASE + axis)) / PARAM(Q_BLOCK + axis) *
                       PARAM(Q_SCALE_STRIDE + axis);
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

FN real span_vector(const char *x, uint type, size_t span, size_t i)
{
    return load_vector(x + (span * SPAN_COLS + i * LANES) * ELEMENT_BYTES(type), type);
}

FN void prefetch_span(const char *x, uint type, size_t span)
{
    const char *upcoming = x + span * SPAN_COLS * ELEMENT_BYTES(type) + PREFETCH_BYTES;

    __builtin_prefetch(upcoming);
    if (type == ELEMENT_F32)
        __builtin_prefetch(upcoming + 64);
}

/* Lanes that hold the largest magnitude between them: of all values, or of the finite ones. */
FN word spans_largest(const char *x, uint type, size_t first, size_t count, bool is_careful,
                      bool prefetches)
{
    word largest = {0};

    for (size_t span = first; span < first + count; span++) {
        if (prefetches)
            prefetch_span(x, type, span);
        UNROLL
        for (size_t i = 0; i < SPAN_VECTORS; i++) {
            real values = span_vector(x, type, span, i);
            largest =
                larger(largest, is_careful ? finite_magnitude(values) : magnitude_bits(values));
        }
    }
    return largest;
}

#define FOR_FIXED_TYPE(type, call)                                                                 \
    ((type) == ELEMENT_F32   ? call(ELEMENT_F32)                                                   \
     : (type) == ELEMENT_F16 ? call(ELEMENT_F16)                                                   \
                             : call(ELEMENT_BF16))

static uint finite_largest(const char *x, uint type, size_t first, size_t count)
{
#define QUICK_LARGEST(fixed) spans_largest(x, fixed, first, count, false, true)
    uint largest = largest_lane(FOR_FIXED_TYPE(type, QUICK_LARGEST))[0];
    return largest < F32_INFINITY
               ? largest
               : largest_lane(spans_largest(x, type, first, count, true, false))[0];
}

void KERNEL_NAME(find_largest_spans)(const qg_cpu_args *args, uint first, uint end)
{
    for (uint item = first; item < end; item++) {
        stretch s = find_stretch(args, item);
        for (uint span = 0, count = 0; span < s.spans; span += count) {
            size_t at = 0;
            count = find_block(args, &s, span, &at);
            qg_cpu_raise((uint32_t *)(args->slots[SLOT_SOURCE] + at),
                         finite_largest(s.x, PARAM(P_X_TYPE), span, count));
        }
    }
}

/* Ends with block i's in lane i. Lanes past the last block hold 1. */
FN word blocks_largest(const char *x, uint type, uint first, uint blocks, uint block_spans)
{
    word largest[LANES];

    UNROLL
    for (uint i = 0; i < LANES; i++)
        largest[i] = i < blocks ? spans_largest(x, type, first + (size_t)i * block_spans,
                                                block_spans, false, false)
                                : splat_word(0x3F800000u);
    UNROLL
    for (uint step = 1; step < LANES; step *= 2) {
        UNROLL
        for (uint i = 0; i < LANES; i += 2 * step)
            largest[i] = larger(alternate_lanes(largest[i], largest[i + step], 0),
                                alternate_lanes(largest[i], largest[i + step], 1));
    }
    return largest[0];
}

/* Stores the scales of up to LANES blocks from span `first`, and returns their coding scales. */
static real compute_scales(const qg_cpu_args *args, const stretch *s, uint first, uint blocks,
                           uint block_spans, char *target)
{
#define BLOCKS_LARGEST(fixed)                                                                      \
    (block_spans == 1 && blocks == LANES                                                           \
         ? blocks_largest(s->x, fixed, first, LANES, 1)                                            \
         : blocks_largest(s->x, fixed, first, blocks, block_spans))
    uint type = MODE_SCALE_TYPE(PARAM(P_MODE));
    size_t stride = PARAM(Q_SCALE_STRIDE);
    word largest = FOR_FIXED_TYPE(PARAM(P_X_TYPE), BLOCKS_LARGEST);

    for (uint i = 0, is_wild = largest_lane(largest)[0] >= F32_INFINITY; i < blocks && is_wild; i++)
        largest[i] = finite_largest(s->x, PARAM(P_X_TYPE), first + i * block_spans, block_spans);
    real given = computed_scale(largest, MODE_VALUE(PARAM(P_MODE)));
    word bits = scale_bits(given, type);
    if (blocks == LANES && stride == 1)
        store_bytes(target, bits);
    else if (blocks == LANES && stride == 2 && SCALE_BYTES(type) == 2)
        store_halves(target, bits);
    else
        for (uint i = 0; i < blocks; i++)
            put_bytes(target + i * stride, bits[i], SCALE_BYTES(type));
    return coding_scale(given, bits, type);
}

static float read_scale(const qg_cpu_args *args, size_t at)
{
    uint type = PARAM(Q_SOURCE_TYPE);
    real given = load_elements(args->slots[SLOT_SOURCE] + at,
                               type == ELEMENT_NONE ? ELEMENT_F32 : type, 0, 1);

    if (type == ELEMENT_NONE)
        given = computed_scale(as_word(given), MODE_VALUE(PARAM(P_MODE)));
    return coding_scale(given, scale_bits(given, MODE_SCALE_TYPE(PARAM(P_MODE))),
                        MODE_SCALE_TYPE(PARAM(P_MODE)))[0];
}

/* Some blocks of `block_spans` spans each, the first at span `first`. */
typedef struct chunk {
    size_t first;
    size_t blocks;
    size_t block_spans;
    real scales[MOST_BLOCKS / LANES];
    real inverses[MOST_BLOCKS / LANES];
} chunk;

/* Codes merge in pairs until each lane holds a byte. */
FN void store_span(char *row, size_t span, word codes[SPAN_VECTORS], uint bits)
{
    char *target = row + span * SPAN_COLS * bits / 8;
    char bytes[LANES];

    UNROLL
    for (uint width = 2; width < 8; width *= 2) {
        if (width < bits)
            continue;
        UNROLL
        for (size_t i = 0; i < SPAN_VECTORS / 2; i++)
            codes[i] = (alternate_lanes(codes[2 * i], codes[2 * i + 1], 0) & ((1u << width) - 1)) |
                       alternate_lanes(codes[2 * i], codes[2 * i + 1], 1) << width;
    }
    UNROLL
    for (size_t i = 0; i < SPAN_VECTORS; i++)
        if (i < SPAN_VECTORS * bits / 8)
            store_bytes(target + i * LANES, codes[i]);
    if (SPAN_VECTORS * bits < 8) {
        store_bytes(bytes, codes[0]);
        memcpy(target, bytes, SPAN_COLS * bits / 8);
    }
}

/* The quick way holds for tame scales and values. It returns NaN in some lane if a value was not.
 */
FN real code_chunk(stretch s, const chunk *c, uint type, uint value, bool is_quick)
{
    real checks[SPAN_VECTORS] = {0};
    const size_t blocks = c->blocks;
    const size_t block_spans = c->block_spans;

    for (size_t block = 0, span = c->first; block < blocks; block++) {
        real scale = splat_real(((const float *)c->scales)[block]);
        real inverse = splat_real(((const float *)c->inverses)[block]);
        for (size_t end = span + block_spans; span < end; span++) {
            word codes[SPAN_VECTORS];
            prefetch_span(s.x, type, span);
            UNROLL
            for (size_t i = 0; i < SPAN_VECTORS; i++) {
                real x = span_vector(s.x, type, span, i);
                real quotient = quick_quotient(x, scale, inverse);
                checks[i] += quotient;
                codes[i] = is_quick ? value_code(quotient, value) : any_value_code(x, scale, value);
            }
            store_span(s.codes, span, codes, VALUE_BITS(value));
        }
    }
    UNROLL
    for (size_t i = 1; i < SPAN_VECTORS; i++)
        checks[0] += checks[i];
    return checks[0];
}

#define CODE_QUICKLY(type) code_chunk(*s, c, type, fixed_value, true)
#define CASE_OF_VALUE(fixed)                                                                       \
    case fixed: {                                                                                  \
        const uint fixed_value = fixed;                                                            \
        return FOR_FIXED_TYPE(type, CODE_QUICKLY);                                                 \
    }

static real code_quickly(const stretch *s, const chunk *c, uint type, uint value)
{
    switch (value) {
#ifndef HAS_NO_FMA
        CASE_OF_VALUE(0)
        CASE_OF_VALUE(1)
        CASE_OF_VALUE(2)
        CASE_OF_VALUE(3)
        CASE_OF_VALUE(4)
        CASE_OF_VALUE(5)
        CASE_OF_VALUE(VALUE_E4M3)
        CASE_OF_VALUE(VALUE_E5M2)
        CASE_OF_VALUE(VALUE_E2M1)
#endif
    default:
        (void)s, (void)c, (void)type;
        return splat_real(NAN);
    }
}

static void code_safely(const stretch *s, chunk *c, uint type, uint value)
{
    word offsets = {0};

    for (size_t i = 0; i < DIVIDE_UP(c->blocks, LANES); i++) {
        offsets = larger(offsets, as_word(c->scales[i]) - (0x3F800000u - QUICK_RANGE));
        c->inverses[i] = 1.0f / c->scales[i];
    }
    if (largest_lane(offsets)[0] >= 2 * QUICK_RANGE ||
        largest_lane(magnitude_bits(code_quickly(s, c, type, value)))[0] >= F32_INFINITY)
        code_chunk(*s, c, type, value, false);
}

void KERNEL_NAME(quantize_spans)(const qg_cpu_args *args, uint first, uint end)
{
    for (uint item = first; item < end; item++) {
        stretch s = find_stretch(args, item);
        chunk c;
        for (uint span = 0; span < s.spans;) {
            size_t at = 0;
            c.first = span;
            c.block_spans = find_block(args, &s, span, &at);
            c.blocks = PARAM(P_MODE) & MODE_ONE_PASS ? s.spans / c.block_spans : 1;
            if (!(PARAM(P_MODE) & MODE_ONE_PASS))
                c.scales[0] = splat_real(read_scale(args, at));
            for (size_t i = 0; i < c.blocks && PARAM(P_MODE) & MODE_ONE_PASS; i += LANES)
                c.scales[i / LANES] = compute_scales(
                    args, &s, i * c.block_spans, fewer(LANES, c.blocks - i), c.block_spans,
                    args->slots[SLOT_SCALES] + at + i * PARAM(Q_SCALE_STRIDE));
            code_safely(&s, &c, PARAM(P_X_TYPE), MODE_VALUE(PARAM(P_MODE)));
            span += c.blocks * c.block_spans;
        }
    }
}
