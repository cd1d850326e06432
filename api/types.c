/* Names and sizes of element types, including those that only a GGUF file mentions. */
#include <stdckdint.h>
#include <strings.h>

#include "error.h"

typedef struct type_record {
    int id;
    const char *name;
    uint16_t block;
    uint16_t bytes;
} type_record;

static const type_record types[] = {
    {0, "f32", 1, 4},         {1, "f16", 1, 2},
    {30, "bf16", 1, 2},       {2, "q4_0", 32, 18},
    {3, "q4_1", 32, 20},      {6, "q5_0", 32, 22},
    {7, "q5_1", 32, 24},      {8, "q8_0", 32, 34},
    {9, "q8_1", 32, 36},      {10, "q2_k", 256, 84},
    {11, "q3_k", 256, 110},   {12, "q4_k", 256, 144},
    {13, "q5_k", 256, 176},   {14, "q6_k", 256, 210},
    {15, "q8_k", 256, 292},   {16, "iq2_xxs", 256, 66},
    {17, "iq2_xs", 256, 74},  {18, "iq3_xxs", 256, 98},
    {19, "iq1_s", 256, 50},   {20, "iq4_nl", 32, 18},
    {21, "iq3_s", 256, 110},  {22, "iq2_s", 256, 82},
    {23, "iq4_xs", 256, 136}, {24, "i8", 1, 1},
    {25, "i16", 1, 2},        {26, "i32", 1, 4},
    {27, "i64", 1, 8},        {28, "f64", 1, 8},
    {29, "iq1_m", 256, 56},   {34, "tq1_0", 256, 54},
    {35, "tq2_0", 256, 66},   {39, "mxfp4", 32, 17},
    {40, "nvfp4", 64, 36},    {41, "q1_0", 128, 18},
    {42, "q2_0", 64, 18},     {QG_Q8_1_TAIL, "q8_1_tail", 32, 36},
    {QG_INT4, "int4", 1, 0},  {QG_SYMMETRIC, "symmetric", 1, 0},
};

static const type_record *find_type(qg_type type)
{
    static const type_record unknown = {-1, "unknown", 0, 0};

    for (size_t i = 0; i < QG_COUNT(types); i++) {
        if (types[i].id == (int)type)
            return &types[i];
    }
    return &unknown;
}

const char *qg_type_name(qg_type type)
{
    return find_type(type)->name;
}

qg_status qg_type_from_name(const char *name, qg_type *type)
{
    if (!name || !type)
        return QG_FAIL(QG_INVALID, "name and type are required");
    for (size_t i = 0; i < QG_COUNT(types); i++) {
        if (strcasecmp(types[i].name, name) == 0) {
            *type = (qg_type)types[i].id;
            return QG_OK;
        }
    }
    return QG_FAIL(QG_INVALID, "no type is named '%s'", name);
}

size_t qg_type_block(qg_type type)
{
    return find_type(type)->block;
}

size_t qg_row_bytes(qg_type type, size_t cols)
{
    const type_record *record = find_type(type);
    size_t bytes = 0;

    if (record->block == 0 || cols % record->block != 0 ||
        ckd_mul(&bytes, cols / record->block, record->bytes))
        return 0;
    return bytes;
}

const char *qg_version(void)
{
    return QG_VERSION;
}
