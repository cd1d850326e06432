/* From a chunk's values and scales to its packed codes. */
#include "math/symmetric.h"

#define SPAN_COLS QG_CPU_SPAN_COLS
#define SPAN_VECTORS (SPAN_COLS / LANES)
#define RUN_COLS (4u * LANES) /* whose codes fill a vector of bytes */
#define PREFETCH_BYTES 16384u
#define MOST_BLOCKS (QG_CPU_QUANTIZE_COLS / SPAN_COLS)

/* Some blocks of `block_spans` spans each. */
typedef struct chunk {
    const char *x;
    char *codes;
    size_t blocks;
    size_t block_spans;
    uint scale_type;
    word largest; /* of the values' magnitudes, in some lane */
    real scales[MOST_BLOCKS / LANES];
    real inverses[MOST_BLOCKS / LANES];
} chunk;

FN real span_vector(const char *x, uint type, size_t span, size_t i)
{
    return load_vector(x + (span * SPAN_COLS + i * LANES) * ELEMENT_BYTES(type), type);
}

FN void prefetch_span(const char *x, uint type, size_t span)
{
    const char *upcoming = x + span * SPAN_COLS * ELEMENT_BYTES(type) + PREFETCH_BYTES;

    prefetch(upcoming);
    if (type == ELEMENT_F32)
        prefetch(upcoming + 64);
}

#define FOR_FIXED_TYPE(type, call)                                                                 \
    ((type) == ELEMENT_F32   ? call(ELEMENT_F32)                                                   \
     : (type) == ELEMENT_F16 ? call(ELEMENT_F16)                                                   \
                             : call(ELEMENT_BF16))

/* From a vector's codes, one in each byte, to `bits` for each. */
FN void pack_vector(char *target, word four, uint bits)
{
    typedef uint16_t pairs __attribute__((vector_size(4 * LANES)));
    typedef uint8_t bytes __attribute__((vector_size(2 * LANES)));

    if (bits == 8) {
        memcpy(target, &four, sizeof four);
    } else if (bits == 4) {
        bytes packed = __builtin_convertvector(
            (pairs)blend((integer)splat_word(0xF000Fu), four, four >> 4), bytes);
        memcpy(target, &packed, sizeof packed);
    } else {
        four &= 0x03030303u;
        four |= four >> 6;
        store_bytes(target, four | four >> 12);
    }
}

/* `codes` has a byte for each, in whole vectors. */
static void pack_codes(char *target, const word *codes, size_t count, uint bits)
{
    size_t whole = count / RUN_COLS;
    word last;

    for (size_t run = 0; run < whole; run++)
        pack_vector(target + run * RUN_COLS * bits / 8, codes[run], bits);
    if (count % RUN_COLS == 0)
        return;
    pack_vector((char *)&last, codes[whole], bits);
    memcpy(target + whole * RUN_COLS * bits / 8, &last, count % RUN_COLS * bits / 8);
}

static void code_any_values(const chunk *c, uint type, uint value)
{
    word bytes[QG_CPU_MOST_BLOCK / RUN_COLS];
    size_t span = 0;

    for (size_t block = 0; block < c->blocks; block++) {
        real scale = splat_real(((const float *)c->scales)[block]);
        for (; span < (block + 1) * c->block_spans; span++) {
            prefetch_span(c->x, type, span);
            for (size_t i = 0; i < SPAN_VECTORS; i++)
                store_bytes((char *)bytes + span * SPAN_COLS + i * LANES,
                            any_value_code(span_vector(c->x, type, span, i), scale, value));
        }
    }
    pack_codes(c->codes, bytes, span * SPAN_COLS, VALUE_BITS(value));
}

#ifdef HAS_NO_FMA
#define code_blocks code_any_values
#else
#define STEP_RUNS 2u /* a run is a long chain, and one alone leaves the core waiting */
#define STEP_COLS (STEP_RUNS * RUN_COLS)
#define STEP_SPANS (STEP_COLS / SPAN_COLS)

/* A quotient of two numbers of 11 bits is a tie, or 2^-12 from one. Adding this rounds away the
 * reciprocal's smaller error, and leaves the low four bits of a code as they were. */
#define SNAP_ORIGIN 96.0f

/* Whether one multiplication by the inverse gives the codes that a division would. */
FN bool needs_no_division(uint type, uint value, uint scale_type)
{
    if (value >= VALUE_E4M3)
        return scale_type == SCALE_UE8M0;
    return VALUE_BITS(value) <= 4 && type != ELEMENT_F32 && scale_type != SCALE_F32;
}

/* value_code() for a run, as bytes. Integers leave their lower bound until they are that narrow,
 * and their quotients are `origin` too large. */
FN word run_codes(const real quotients[4], uint value, float origin)
{
    word codes[4];

    UNROLL
    for (size_t i = 0; i < 4; i++)
        codes[i] =
            value <= VALUE_Q2S
                ? nearest_integer(real_min(quotients[i], splat_real(origin + value_top(value))))
                : value_code(quotients[i], value);
    return value <= VALUE_Q2S ? at_least_bytes(saturated_bytes(codes),
                                               (int8_t)(origin - to_real(value_depth(value))))
                              : saturated_bytes(codes);
}

/* The same for E2M1, whose signs take fewer instructions as bytes. */
FN word e2m1_run_codes(const real quotients[4])
{
    word magnitudes[4];
    word signs[4];

    UNROLL
    for (size_t i = 0; i < 4; i++) {
        magnitudes[i] =
            e2m1_bits(capped_magnitude(quotients[i], splat_real(value_top(VALUE_E2M1)))) -
            e2m1_bits(splat_real(0.0f));
        signs[i] = as_word(quotients[i]);
    }
    return saturated_bytes(magnitudes) | (saturated_bytes(signs) >> 4 & 0x08080808u);
}

/* For tame scales and values: `count` spans from `first`, in whole steps. */
FN void code_quickly(const chunk *c, size_t first, size_t count, uint type, uint value,
                     bool divides)
{
    /* Blocks are too short for a loop of their own, so a span's is found in fixed point. */
    const size_t block_step = DIVIDE_UP((size_t)1 << 32, c->block_spans);
    const float origin = divides || value >= VALUE_E4M3 ? 0.0f : SNAP_ORIGIN;
    const size_t run_bytes = RUN_COLS * VALUE_BITS(value) / 8;
    const char *x = c->x + first * SPAN_COLS * ELEMENT_BYTES(type);
    char *codes = c->codes + first * SPAN_COLS * VALUE_BITS(value) / 8;

    for (size_t place = first * block_step, end = (first + count) * block_step; place < end;) {
        real quotients[4 * STEP_RUNS];
        word bytes[STEP_RUNS];
        UNROLL
        for (size_t span = 0; span < STEP_SPANS; span++, place += block_step) {
            real scale = splat_real(((const float *)c->scales)[place >> 32]);
            real inverse = splat_real(((const float *)c->inverses)[place >> 32]);
            prefetch_span(x, type, span);
            UNROLL
            for (size_t i = 0; i < SPAN_VECTORS; i++) {
                real given = span_vector(x, type, span, i);
                quotients[span * SPAN_VECTORS + i] =
                    divides               ? quick_quotient(given, scale, inverse)
                    : value >= VALUE_E4M3 ? given * inverse
                                          : multiply_add(given, inverse, splat_real(origin));
            }
        }
        UNROLL
        for (size_t run = 0; run < STEP_RUNS; run++)
            bytes[run] = value == VALUE_E2M1 ? e2m1_run_codes(quotients + 4 * run)
                                             : run_codes(quotients + 4 * run, value, origin);
        UNROLL
        for (size_t run = 0; run < STEP_RUNS; run++, codes += run_bytes)
            pack_vector(codes, bytes[run], VALUE_BITS(value));
        x += STEP_COLS * ELEMENT_BYTES(type);
    }
}

#define CODE_QUICKLY(type)                                                                         \
    (needs_no_division(type, fixed_value, c->scale_type)                                           \
         ? code_quickly(c, first, count, type, fixed_value, false)                                 \
         : code_quickly(c, first, count, type, fixed_value, true))
#define CASE_OF_VALUE(fixed)                                                                       \
    case fixed: {                                                                                  \
        const uint fixed_value = fixed;                                                            \
        FOR_FIXED_TYPE(type, CODE_QUICKLY);                                                        \
        break;                                                                                     \
    }

static __attribute__((noinline)) void code_steps(const chunk *c, size_t first, size_t count,
                                                 uint type, uint value)
{
    switch (value) {
        CASE_OF_VALUE(0)
        CASE_OF_VALUE(1)
        CASE_OF_VALUE(2)
        CASE_OF_VALUE(3)
        CASE_OF_VALUE(4)
        CASE_OF_VALUE(5)
        CASE_OF_VALUE(VALUE_E4M3)
        CASE_OF_VALUE(VALUE_E5M2)
    default:
        CASE_OF_VALUE(VALUE_E2M1)
    }
}

static void code_blocks(chunk *c, uint type, uint value)
{
    size_t spans = c->blocks * c->block_spans;
    word offsets = {};

    for (size_t i = 0; i < DIVIDE_UP(c->blocks, LANES); i++) {
        offsets = larger(offsets, as_word(c->scales[i]) - (0x3F800000u - QUICK_RANGE));
        c->inverses[i] = 1.0f / c->scales[i];
    }
    if (spans < STEP_SPANS || largest_lane(offsets)[0] >= 2 * QUICK_RANGE ||
        largest_lane(c->largest)[0] >= 0x3F800000u + 2 * QUICK_RANGE) {
        code_any_values(c, type, value);
        return;
    }
    code_steps(c, 0, spans / STEP_SPANS * STEP_SPANS, type, value);
    if (spans % STEP_SPANS != 0) /* the last step moves back over the one before it */
        code_steps(c, spans - STEP_SPANS, STEP_SPANS, type, value);
}
#endif
