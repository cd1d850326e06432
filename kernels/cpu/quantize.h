/* The symmetric quantizer in vectors, where x and the codes lie on end along axis 0 and blocks
 * there are whole spans. A work item is up to Q_TEAM_COLS of one row. */
#include "math/symmetric.h"
#include "symmetric_launch.h"

#define SPAN_COLS QG_CPU_SPAN_COLS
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

FN word larger_of_type(word a, word b, uint type)
{
    return type == ELEMENT_F32 ? larger(a, b) : larger_halves(a, b);
}

/* Lanes that hold the largest magnitude between them, as bits of the type: two 16-bit ones to a
 * lane. */
FN word spans_largest(const char *x, uint type, size_t first, size_t count, bool prefetches)
{
    const size_t vectors = SPAN_VECTORS * ELEMENT_BYTES(type) / 4;
    word largest = {0};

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

#define FOR_FIXED_TYPE(type, call)                                                                 \
    ((type) == ELEMENT_F32   ? call(ELEMENT_F32)                                                   \
     : (type) == ELEMENT_F16 ? call(ELEMENT_F16)                                                   \
                             : call(ELEMENT_BF16))

static uint finite_largest(const char *x, uint type, size_t first, size_t count)
{
#define QUICK_LARGEST(fixed) widen_largest(spans_largest(x, fixed, first, count, true), fixed)
    uint largest = largest_lane(FOR_FIXED_TYPE(type, QUICK_LARGEST))[0];
    word finite = {0};

    if (largest < F32_INFINITY)
        return largest;
    for (size_t i = 0; i < count * SPAN_VECTORS; i++)
        finite = larger(finite, finite_magnitude(span_vector(x, type, first, i)));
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
                         finite_largest(s.x, PARAM(P_X_TYPE), span, count));
        }
    }
}

/* Ends with block i's in lane i. Lanes past the last block hold a tame value. */
FN word blocks_largest(const char *x, uint type, uint first, uint blocks, uint block_spans)
{
    word largest[LANES];

    UNROLL
    for (uint i = 0; i < LANES; i++)
        largest[i] =
            i < blocks ? spans_largest(x, type, first + (size_t)i * block_spans, block_spans, false)
                       : splat_word(type == ELEMENT_F32 ? 0x3F800000u : 0x3F80u);
    UNROLL
    for (uint step = 1; step < LANES; step *= 2) {
        UNROLL
        for (uint i = 0; i < LANES; i += 2 * step)
            largest[i] = larger_of_type(alternate_lanes(largest[i], largest[i + step], 0),
                                        alternate_lanes(largest[i], largest[i + step], 1), type);
    }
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
    store_scales(target, stride, bits, blocks, type);
    return coding_scale(given, bits, type);
}

/* The coding scales for what SLOT_SOURCE holds, given in the low bits of each lane. */
static real source_scales(const qg_cpu_args *args, word bits)
{
    uint type = PARAM(Q_SOURCE_TYPE);
    uint stored = MODE_SCALE_TYPE(PARAM(P_MODE));
    real given = type == ELEMENT_NONE  ? computed_scale(bits, MODE_VALUE(PARAM(P_MODE)))
                 : type == ELEMENT_F32 ? as_real(bits)
                                       : widen(bits, 0, type);
    return coding_scale(given, scale_bits(given, stored), stored);
}

FN uint source_bytes(const qg_cpu_args *args)
{
    return PARAM(Q_SOURCE_TYPE) <= ELEMENT_F32 ? 4 : 2;
}

/* Some blocks of `block_spans` spans each, the first at span `first`. */
typedef struct chunk {
    size_t first;
    size_t blocks;
    size_t block_spans;
    bool are_powers; /* of two, so that the first quotient is exact */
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
FN real code_chunk(stretch s, const chunk *c, uint type, uint value, bool is_quick, bool are_powers)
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
                real quotient = are_powers ? x * inverse : quick_quotient(x, scale, inverse);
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

#define CODE_QUICKLY(type)                                                                         \
    (fixed_value >= VALUE_E4M3 && c->are_powers                                                    \
         ? code_chunk(*s, c, type, fixed_value, true, true)                                        \
         : code_chunk(*s, c, type, fixed_value, true, false))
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
        code_chunk(*s, c, type, value, false, false);
}

void KERNEL_NAME(quantize_spans)(const qg_cpu_args *args, uint first, uint end)
{
    for (uint item = first; item < end; item++) {
        stretch s = find_stretch(args, item);
        chunk c;
        for (uint span = 0; span < s.spans;) {
            size_t at = 0;
            c.first = span;
            c.are_powers = MODE_SCALE_TYPE(PARAM(P_MODE)) == SCALE_UE8M0;
            c.block_spans = find_block(args, &s, span, &at);
            c.blocks = PARAM(P_MODE) & MODE_ONE_PASS ? s.spans / c.block_spans : 1;
            if (!(PARAM(P_MODE) & MODE_ONE_PASS))
                c.scales[0] = source_scales(
                    args, splat_word(get_bytes(args->slots[SLOT_SOURCE] + at, source_bytes(args))));
            for (size_t i = 0; i < c.blocks && PARAM(P_MODE) & MODE_ONE_PASS; i += LANES)
                c.scales[i / LANES] = compute_scales(
                    args, &s, i * c.block_spans, fewer(LANES, c.blocks - i), c.block_spans,
                    args->slots[SLOT_SCALES] + at + i * PARAM(Q_SCALE_STRIDE));
            code_safely(&s, &c, PARAM(P_X_TYPE), MODE_VALUE(PARAM(P_MODE)));
            span += c.blocks * c.block_spans;
        }
    }
}
