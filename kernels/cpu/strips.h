/* The symmetric quantizer in vectors, where each column may have a scale or a unit of its own. A
 * work item is a strip: up to Q_TEAM_COLS columns by Q_DEPTH rows. */

#define STRIP_VECTORS (QG_CPU_STRIP_COLS / LANES)

typedef struct strip {
    size_t index[3];
    uint vectors;
    uint end_row;
    uint value;
    uint bits;
    uint unit_bytes;
    uint unit_rows;
} strip;

static strip find_strip(const qg_cpu_args *args, uint item)
{
    uint mode = PARAM(P_MODE);
    strip s = {.value = MODE_VALUE(mode),
               .bits = VALUE_BITS(MODE_VALUE(mode)),
               .unit_bytes = mode & MODE_WORDS ? 4 : 1};

    s.vectors = find_item(args, item, s.index) / LANES;
    s.end_row = fewer((uint)s.index[1] + PARAM(Q_DEPTH), PARAM(Q_SHAPE + 1));
    s.unit_rows = mode & MODE_ACROSS ? 8 * s.unit_bytes / s.bits : 1;
    return s;
}

FN char *values_row(const qg_cpu_args *args, uint slot, const strip *s, size_t row)
{
    return args->slots[slot] + s->index[0] * PARAM(Q_X_STRIDE) + row * PARAM(Q_X_STRIDE + 1) +
           s->index[2] * PARAM(Q_X_STRIDE + 2);
}

FN char *codes_row(const qg_cpu_args *args, const strip *s, size_t row)
{
    return args->slots[SLOT_CODES] + s->index[0] * s->unit_rows * s->bits / 8 +
           row / s->unit_rows * PARAM(Q_CODE_STRIDE + 1) + s->index[2] * PARAM(Q_CODE_STRIDE + 2);
}

FN char *scales_row(const qg_cpu_args *args, uint slot, const strip *s, size_t row)
{
    return args->slots[slot] + scale_step(args, 1, row) + scale_step(args, 2, s->index[2]);
}

FN bool starts_scales(const qg_cpu_args *args, const strip *s, size_t row)
{
    return row == s->index[1] || ((uint)row + PARAM(Q_PHASE + 1)) % PARAM(Q_BLOCK + 1) == 0;
}

/* The scale of each of the strip's columns. Vectors that lie in one block share the work. */
static void load_scales(const qg_cpu_args *args, const strip *s, const char *row, uint bytes,
                        real (*decode)(const qg_cpu_args *, word), real *scales)
{
    uint extent = PARAM(Q_BLOCK);
    uint left = extent - ((uint)s->index[0] + PARAM(Q_PHASE)) % extent; /* of the block */
    const char *at = row + scale_step(args, 0, s->index[0]);

    for (uint v = 0; v < s->vectors;) {
        word bits = splat_word(get_bytes(at, bytes));
        uint count = fewer(left / LANES, s->vectors - v);
        for (uint lane = 0; lane < LANES && count == 0; lane++) {
            if (left == 0) {
                left = extent;
                at += PARAM(Q_SCALE_STRIDE);
            }
            bits[lane] = get_bytes(at, bytes);
            left--;
        }
        left -= count * LANES;
        if (left == 0) {
            left = extent;
            at += PARAM(Q_SCALE_STRIDE);
        }
        scales[v++] = decode(args, bits);
        for (; count > 1; count--, v++)
            scales[v] = scales[v - 1];
    }
}

/* For blocks of one column, whose first row this is. */
static void compute_column_scales(const qg_cpu_args *args, const strip *s, size_t first_row,
                                  real *scales)
{
    uint type = MODE_SCALE_TYPE(PARAM(P_MODE));
    size_t stride = PARAM(Q_SCALE_STRIDE);
    char *target = scales_row(args, SLOT_SCALES, s, first_row) + s->index[0] * stride;

    memset(scales, 0, s->vectors * sizeof *scales);
    for (size_t row = first_row; row < fewer((uint)first_row + PARAM(Q_BLOCK + 1), s->end_row);
         row++) {
        const char *x = values_row(args, SLOT_X, s, row);
        for (uint v = 0; v < s->vectors; v++)
            scales[v] = as_real(larger(as_word(scales[v]),
                                       finite_magnitude(span_vector(x, PARAM(P_X_TYPE), 0, v))));
    }
    for (size_t v = 0; v < s->vectors; v++) {
        real given = computed_scale(as_word(scales[v]), s->value);
        word bits = scale_bits(given, type);
        store_scales(target + v * LANES * stride, stride, bits, LANES, type);
        scales[v] = coding_scale(given, bits, type);
    }
}

/* `units` gathers the rows of codes that are packed across. */
static void store_row(const qg_cpu_args *args, const strip *s, size_t row, const word *codes,
                      word *units)
{
    char *target = codes_row(args, s, row);
    uint slot = row % s->unit_rows;

    if (s->unit_rows == 1) {
        for (size_t v = 0; v < s->vectors; v++)
            store_bytes((char *)units + v * LANES, codes[v]);
        pack_codes(target, units, s->vectors * LANES, s->bits);
        return;
    }
    for (uint v = 0; v < s->vectors; v++)
        units[v] = (slot == 0 ? splat_word(0) : units[v]) | (codes[v] & ((1u << s->bits) - 1))
                                                                << (slot * s->bits);
    if (slot + 1 < s->unit_rows && row + 1 < s->end_row)
        return;
    if (s->unit_bytes == 4)
        memcpy(target, units, s->vectors * sizeof *units);
    for (size_t v = 0; v < s->vectors && s->unit_bytes == 1; v++)
        store_bytes(target + v * LANES, units[v]);
}

void KERNEL_NAME(quantize_strips)(const qg_cpu_args *args, uint first, uint end)
{
    real scales[STRIP_VECTORS];
    word codes[STRIP_VECTORS];
    word units[STRIP_VECTORS];

    for (uint item = first; item < end; item++) {
        const strip s = find_strip(args, item);
        const uint type = PARAM(P_X_TYPE);
        for (size_t row = s.index[1]; row < s.end_row; row++) {
            const char *x = values_row(args, SLOT_X, &s, row);
            const char *next = x + PARAM(Q_X_STRIDE + 1);
            if (starts_scales(args, &s, row) && (PARAM(P_MODE) & MODE_ONE_PASS))
                compute_column_scales(args, &s, row, scales);
            else if (starts_scales(args, &s, row))
                load_scales(args, &s, scales_row(args, SLOT_SOURCE, &s, row), source_bytes(args),
                            source_scales, scales);
            for (size_t v = 0; v < s.vectors; v++) {
                prefetch(next + v * LANES * ELEMENT_BYTES(type));
                codes[v] = any_value_code(span_vector(x, type, 0, v), scales[v], s.value);
            }
            store_row(args, &s, row, codes, units);
        }
    }
}

static real stored_scales(const qg_cpu_args *args, word bits)
{
    return scale_value(bits, MODE_SCALE_TYPE(PARAM(P_MODE)));
}

/* A code in the low bits of each lane. */
FN word load_codes(const char *row, size_t vector, uint width)
{
    const char *at = row + vector * LANES * width / 8;
    word first_bits = LANE_NUMBERS * width;
    word packed = {};

    if (width == 32)
        return load_word(at);
    UNROLL
    for (uint i = 0; i < DIVIDE_UP(LANES * width, 32); i++)
        packed = pick_less(first_bits, splat_word(32 * i), packed,
                           splat_word(get_bytes(at + 4 * i, fewer(LANES * width / 8, 4))));
    return packed >> (first_bits % 32);
}

void KERNEL_NAME(dequantize_strips)(const qg_cpu_args *args, uint first, uint end)
{
    real scales[STRIP_VECTORS];

    for (uint item = first; item < end; item++) {
        const strip s = find_strip(args, item);
        const uint width = s.bits * s.unit_rows;
        const uint type = PARAM(P_Y_TYPE);
        for (size_t row = s.index[1]; row < s.end_row; row++) {
            const char *codes = codes_row(args, &s, row);
            char *y = values_row(args, SLOT_Y, &s, row);
            uint shift = row % s.unit_rows * s.bits;
            if (starts_scales(args, &s, row))
                load_scales(args, &s, scales_row(args, SLOT_SCALES, &s, row),
                            SCALE_BYTES(MODE_SCALE_TYPE(PARAM(P_MODE))), stored_scales, scales);
            for (uint v = 0; v < s.vectors; v++) {
                word code = width == 32  ? load_codes(codes, v, 32)
                            : width == 8 ? load_codes(codes, v, 8)
                            : width == 4 ? load_codes(codes, v, 4)
                                         : load_codes(codes, v, 2);
                real product =
                    code_value(code >> shift & ((1u << s.bits) - 1), s.value) * scales[v];
                word bits = pick_below(magnitude_bits(product), F32_INFINITY + 1, as_word(product),
                                       splat_word(F32_NAN));
                store_elements(y, type, v * LANES, s.vectors * LANES, as_real(bits));
            }
        }
    }
}
