#include "reference.h"

#include <math.h>
#include <string.h>

#include "reference_symmetric.h"

double decode_float(float_format format, uint32_t bits)
{
    int bias = (1 << (format.exponent_bits - 1)) - 1;
    int top = (1 << format.exponent_bits) - 1;
    int exponent = (int)(bits >> format.fraction_bits) & top;
    uint32_t one = 1u << format.fraction_bits;
    uint32_t fraction = bits % one;
    double magnitude =
        ldexp(exponent ? one + fraction : fraction, MAX(exponent, 1) - bias - format.fraction_bits);

    if (format.has_infinity && exponent == top)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> (format.exponent_bits + format.fraction_bits) & 1 ? -magnitude : magnitude;
}

uint32_t encode_float(float_format format, double value)
{
    int bias = (1 << (format.exponent_bits - 1)) - 1;
    uint32_t infinity = ((1u << format.exponent_bits) - 1) << format.fraction_bits;
    uint32_t sign = (uint32_t)(signbit(value) != 0)
                    << (format.exponent_bits + format.fraction_bits);

    if (isnan(value))
        return infinity | 1u << (format.fraction_bits - 1);
    if (fabs(value) >= ldexp(2, bias + 1))
        return sign | infinity;
    int exponent = value == 0 ? 1 - bias : MAX(ilogb(value), 1 - bias);
    uint32_t bits = ((uint32_t)(exponent + bias - 1) << format.fraction_bits) +
                    (uint32_t)nearbyint(ldexp(fabs(value), format.fraction_bits - exponent));
    return sign | (format.has_infinity ? MIN(bits, infinity) : bits);
}

static float_format format_of(qg_type type)
{
    return (float_format){type == QG_F16 ? 5 : 8,
                          type == QG_F16    ? 10
                          : type == QG_BF16 ? 7
                                            : 23,
                          true};
}

double get_element(qg_type type, const void *array, size_t index)
{
    union {
        uint32_t bits;
        int32_t whole;
        float single;
    } element = {};

    if (type == QG_F16 || type == QG_BF16) {
        memcpy(&element, (const char *)array + 2 * index, 2);
        return decode_float(format_of(type), element.bits);
    }
    memcpy(&element, (const char *)array + 4 * index, 4);
    return type == QG_I32 ? (double)element.whole : element.single;
}

void set_element(qg_type type, void *array, size_t index, double value)
{
    if (type == QG_F32)
        memcpy((char *)array + 4 * index, &(float){(float)value}, 4);
    else if (type == QG_I32)
        memcpy((char *)array + 4 * index, &(int32_t){(int32_t)value}, 4);
    else
        memcpy((char *)array + 2 * index,
               &(uint16_t){(uint16_t)encode_float(format_of(type), value)}, 2);
}

double rounding_allowance(qg_type type, double value)
{
    if (type != QG_F16 && type != QG_BF16)
        return 0;
    int lowest = type == QG_F16 ? -14 : -126;
    return ldexp(0.5,
                 (value == 0 ? lowest : MAX(ilogb(value), lowest)) - format_of(type).fraction_bits);
}

static double half_at(const uint8_t *bytes)
{
    return get_element(QG_F16, bytes, 0);
}

static int nibble(uint8_t byte, size_t upper)
{
    return upper ? byte / 16 : byte % 16;
}

static int bit(const uint8_t *bytes, size_t index)
{
    return bytes[index / 8] >> index % 8 & 1;
}

static void decode_k(const uint8_t *b, bool has_fifth, double *values)
{
    const uint8_t *s = b + 4;
    const uint8_t *qs = b + (has_fifth ? 48 : 16);

    for (size_t j = 0; j < 8; j++) {
        double scale =
            half_at(b) * (j < 4 ? s[j] % 64 : nibble(s[j + 4], 0) + 16 * (s[j - 4] >> 6));
        double minimum =
            half_at(b + 2) * (j < 4 ? s[j + 4] % 64 : nibble(s[j + 4], 1) + 16 * (s[j] >> 6));
        for (size_t l = 0; l < 32; l++) {
            int quant =
                nibble(qs[32 * (j / 2) + l], j % 2) + (has_fifth ? 16 * bit(b + 16 + l, j) : 0);
            values[32 * j + l] = scale * quant - minimum;
        }
    }
}

static void decode_q6_k(const uint8_t *b, double *values)
{
    double d = half_at(b + 208);

    for (size_t i = 0; i < 256; i++) {
        size_t a = i / 128;
        size_t c = i / 32 % 4;
        int low = nibble(b[64 * a + 32 * (c % 2) + i % 32], c / 2);
        int high = b[128 + 32 * a + i % 32] >> 2 * c & 3;
        values[i] = d * (int8_t)b[192 + i / 16] * (low + 16 * high - 32);
    }
}

static void decode_32(qg_type type, const uint8_t *b, double *values)
{
    double d = type == QG_MXFP4 ? ldexp(1, b[0] - 127) : half_at(b);

    for (size_t i = 0; i < 32; i++) {
        if (type == QG_Q4_0)
            values[i] = d * (nibble(b[2 + i % 16], i / 16) - 8);
        else if (type == QG_Q5_0)
            values[i] = d * (nibble(b[6 + i % 16], i / 16) + 16 * bit(b + 2, i) - 16);
        else if (type == QG_Q5_1)
            values[i] = d * (nibble(b[8 + i % 16], i / 16) + 16 * bit(b + 4, i)) + half_at(b + 2);
        else if (type == QG_Q8_0)
            values[i] = d * (int8_t)b[2 + i];
        else /* adding 0 turns code 8 into +0 */
            values[i] =
                d * decode_float((float_format){2, 1}, (uint32_t)nibble(b[1 + i % 16], i / 16)) +
                0.0;
    }
}

static double int4_value(const qg_weights_params *w, size_t row, size_t col)
{
    size_t group = w->g_idx ? (size_t)w->g_idx[col] : col / (w->group_size ? w->group_size : 32);
    double zero = w->zeros ? get_element(QG_F16, w->zeros, group * w->rows + row) : 8;
    int quant = nibble(((const uint8_t *)w->data)[col / 2 * w->rows + row], col % 2);

    return (quant - zero) * get_element(QG_F16, w->scales, group * w->rows + row);
}

void reference_row(const qg_weights_params *weights, size_t row, double *values)
{
    qg_type type = weights->type;
    size_t block = qg_type_block(type);
    size_t block_bytes = qg_row_bytes(type, block);

    for (size_t col = 0; col < weights->cols; col += block) {
        size_t index =
            weights->transposed ? col * weights->rows + row : (row * weights->cols + col) / block;
        const uint8_t *bytes = (const uint8_t *)weights->data + index * block_bytes;
        if (type == QG_SYMMETRIC)
            values[col] = symmetric_weight(weights, row, col);
        else if (type == QG_INT4)
            values[col] = int4_value(weights, row, col);
        else if (block == 1)
            values[col] = get_element(type, bytes, 0);
        else if (block == 32)
            decode_32(type, bytes, values + col);
        else if (type == QG_Q6_K)
            decode_q6_k(bytes, values + col);
        else
            decode_k(bytes, type == QG_Q5_K, values + col);
    }
}

/* Returns the scale. `smallest` is the largest magnitude under which a block counts as zero. */
static float quantize_block(const float *values, size_t count, float smallest, int8_t codes[32])
{
    float largest = 0;

    memset(codes, 0, 32);
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            return NAN;
        largest = fmaxf(largest, fabsf(values[i]));
    }
    float scale = largest < smallest ? 0 : largest / 127;
    float inverse = 1 / scale;
    for (size_t i = 0; i < count && isfinite(inverse); i++)
        codes[i] = (int8_t)roundf(values[i] * inverse);
    return scale;
}

void reference_q8_1(const float *values, qg_type layout, uint8_t *block)
{
    int8_t *codes = (int8_t *)block + (layout == QG_Q8_1 ? 4 : 0);
    uint8_t *header = block + (layout == QG_Q8_1 ? 0 : 32);
    float scale = quantize_block(values, 32, 0, codes);
    int sum = 0;

    for (size_t i = 0; i < 32; i++)
        sum += codes[i];
    set_element(QG_F16, header, 0, scale);
    set_element(QG_F16, header, 1, scale * (float)sum);
}

void reference_q8_1_values(const uint8_t *block, qg_type layout, double *values)
{
    double scale = half_at(block + (layout == QG_Q8_1 ? 0 : 32));

    for (size_t i = 0; i < 32; i++)
        values[i] = scale * (int8_t)block[i + (layout == QG_Q8_1 ? 4 : 0)];
}

void reference_q8(const float *values, size_t count, double *quantized)
{
    for (size_t first = 0; first < count; first += 32) {
        int8_t codes[32];
        size_t present = MIN(32, count - first);
        double scale = quantize_block(values + first, present, 0x1p-100f, codes);
        for (size_t i = 0; i < present; i++)
            quantized[first + i] = scale * codes[i];
    }
}

double reference_activation(qg_activation activation, double value)
{
    if (activation == QG_RELU)
        return value < 0 ? 0 : value;
    if (activation == QG_GELU_TANH)
        return 0.5 * value * (1 + tanh(sqrt(2 / M_PI) * (value + 0.044715 * pow(value, 3))));
    return value / (1 + exp((activation == QG_GELU_QUICK ? -1.702 : -1) * value));
}
