/* The float64 reference, against values that other implementations gave. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness/reference_symmetric.h"
#include "pinned.h"
#include "suite.h"

static size_t from_hex(const char *text, uint8_t *bytes)
{
    size_t count = strlen(text) / 2;

    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, nullptr, 16);
    return count;
}

/* FNV-1a, as tests/make_pinned.py has it. */
static uint32_t hash(const void *data, size_t bytes)
{
    uint32_t state = 0x811C9DC5u;

    for (size_t i = 0; i < bytes; i++)
        state = (state ^ ((const uint8_t *)data)[i]) * 0x01000193u;
    return state;
}

static void decoders_match_the_gguf_package([[maybe_unused]] void **state)
{
    for (size_t i = 0; i < COUNT(pinned_blocks); i++) {
        uint8_t bytes[512];
        double values[256];
        float singles[256] = {};
        size_t count = from_hex(pinned_blocks[i].hex, bytes);
        qg_type type = pinned_blocks[i].type;
        size_t cols = count / qg_row_bytes(type, qg_type_block(type)) * qg_type_block(type);

        reference_row(&(qg_weights_params){type, 1, cols, bytes}, 0, values);
        for (size_t col = 0; col < cols; col++)
            singles[col] = (float)values[col];
        assert_exactly(singles[0], pinned_blocks[i].first);
        assert_exactly(singles[cols - 1], pinned_blocks[i].last);
        assert_int_equal(hash(singles, 4 * cols), pinned_blocks[i].hash);
    }
}

/* Every bit pattern, and every value halfway between two. */
static void sixteen_bit_floats_round_to_even([[maybe_unused]] void **state)
{
    assert_exactly(get_element(QG_F16, &(uint16_t){0x7BFF}, 0), 65504);
    assert_exactly(get_element(QG_F16, &(uint16_t){0x8001}, 0), -0x1p-24);
    assert_exactly(get_element(QG_BF16, &(uint16_t){0x3FC0}, 0), 1.5);
    for (qg_type type = QG_F16; type <= QG_BF16; type += QG_BF16 - QG_F16) {
        for (uint16_t bits = 0; isfinite(get_element(type, &(uint16_t){bits + 1}, 0)); bits++) {
            double value = get_element(type, &bits, 0);
            uint16_t rounded[2];
            set_element(type, rounded, 0, -value);
            set_element(type, rounded, 1,
                        (value + get_element(type, &(uint16_t){bits + 1}, 0)) / 2);
            assert_int_equal(rounded[0], bits | 0x8000);
            assert_int_equal(rounded[1], bits + bits % 2);
        }
    }
}

static void q8_1_rounds_ties_away_from_zero([[maybe_unused]] void **state)
{
    static const uint8_t wanted[36] = {0x00, 0x3C, 0x10, 0x58, 127, 1, 2, 3, 0xFD};
    float values[32] = {127, 0.5f, 1.5f, 2.5f, -2.5f, 0.49999997f};
    uint8_t block[36];

    reference_q8_1(values, QG_Q8_1, block);
    assert_memory_equal(block, wanted, 36);
    values[9] = INFINITY;
    reference_q8_1(values, QG_Q8_1_TAIL, block);
    assert_memory_equal(block, ((uint8_t[36]){[33] = 0x7E, [35] = 0x7E}), 36);
}

static void small_floats_match_ml_dtypes([[maybe_unused]] void **state)
{
    static uint8_t codes[65536];
    float values[256];

    for (size_t i = 0; i < COUNT(pinned_floats); i++) {
        qg_value type = pinned_floats[i].value;
        size_t count = 0;
        for (uint32_t bits = 0; bits < 65536; bits++) {
            float x = (float)get_element(QG_F16, &bits, 0);
            if (!isnan(x))
                codes[count++] = (uint8_t)reference_code(type, x, 1);
        }
        assert_int_equal(hash(codes, count), pinned_floats[i].codes);
        count = 0;
        for (uint32_t code = 0; code < (type == QG_E2M1 ? 16 : 256); code++) {
            values[count] = (float)reference_code_value(type, code);
            count += !isnan(values[count]);
        }
        assert_int_equal(hash(values, 4 * count), pinned_floats[i].values);
    }
}

const test reference_tests[] = {
    TEST(small_floats_match_ml_dtypes, ONCE),
    TEST(decoders_match_the_gguf_package, ONCE),
    TEST(sixteen_bit_floats_round_to_even, ONCE),
    TEST(q8_1_rounds_ties_away_from_zero, ONCE),
    {},
};
