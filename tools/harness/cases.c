/* The built-in cases. */
#include "cases.h"

#include "conversion.h"
#include "layers.h"
#include "symmetric.h"

#define FLOAT .precision = QG_PRECISION_FLOAT
#define USUAL_EMBEDDINGS 3u

typedef struct named_projection {
    const char *name;
    projection_settings settings;
} named_projection;

static const struct {
    const char *name;
    qg_type type;
    matrix_options options;
} formats[] = {
    {"q4_k", QG_Q4_K},
    {"q5_k", QG_Q5_K},
    {"q6_k", QG_Q6_K},
    {"q4_0", QG_Q4_0},
    {"q5_0", QG_Q5_0},
    {"q5_1", QG_Q5_1},
    {"q8_0", QG_Q8_0},
    {"mxfp4", QG_MXFP4},
    {"int4", QG_INT4},
    {"int4-zeros", QG_INT4, {.zeros = true}},
    {"int4-64", QG_INT4, {.group_size = 64}},
    {"int4-64-zeros", QG_INT4, {.group_size = 64, .zeros = true}},
    {"int4-128-zeros", QG_INT4, {.group_size = 128, .zeros = true}},
    {"int4-per-row", QG_INT4, {.group_size = 1 << 20}},
    {"int4-24", QG_INT4, {.group_size = 24}},
    {"int4-g_idx", QG_INT4, {.group_size = 128, .zeros = true, .shuffled = true}},
    {"symmetric-q8-rows",
     QG_SYMMETRIC,
     {.scheme = {QG_Q8S, .store = QG_NATIVE, .block_rank = 1, .block = {QG_WHOLE_AXIS}}}},
    {"symmetric-q4",
     QG_SYMMETRIC,
     {.scheme = {QG_Q4F, QG_SCALE_BF16, .packed_dim = 1, .block_rank = 2, .block = {3, 96}}}},
    {"symmetric-mxfp4",
     QG_SYMMETRIC,
     {.scheme = {QG_E2M1, QG_SCALE_UE8M0, QG_PACKED_NATIVE, .block_rank = 1, .block = {32}}}},
    {"symmetric-e4m3", QG_SYMMETRIC, {.scheme = {QG_E4M3}}},
    {"f16", QG_F16},
    {"f16-kn", QG_F16, {.transposed = true}},
    {"f16-in-place", QG_F16, {.in_place = true}},
    {"f16-kn-in-place", QG_F16, {.in_place = true, .transposed = true}},
    {"bf16", QG_BF16},
    {"bf16-in-place", QG_BF16, {.in_place = true}},
    {"f32", QG_F32},
    {"f32-kn-in-place", QG_F32, {.in_place = true, .transposed = true}},
};

/* Each runs in every format, with its columns rounded up to the format's blocks. */
static const named_projection for_each_format[] = {
    {"one-token", {.rows = 48, .cols = 1024, .batch = 1, .norm = true}},
    {"ragged",
     {.rows = 77,
      .cols = 613,
      .batch = 11,
      .norm = true,
      .bias = true,
      .accumulate = true,
      .ragged = true,
      .x_type = QG_F16,
      .y_type = QG_F16,
      .gain_type = QG_F16}},
    {"float", {.rows = 65, .cols = 520, .batch = 5, .norm = true, FLOAT}},
    {"saturated", {.rows = 33, .cols = 512, .batch = 2, .fill = FILL_SATURATED}},
    {"tiny", {.rows = 33, .cols = 256, .batch = 2, .fill = FILL_TINY}},
    {"gated", {.rows = 50, .cols = 300, .batch = 3, .norm = true, .gated = true}},
};

static const named_projection projections[] = {
    {"one-block", {{QG_Q4_K}, .rows = 1, .cols = 256, .batch = 1}},
    {"three-rows", {{QG_Q4_K}, .rows = 3, .cols = 768, .batch = 2}},
    {"subgroup-width-1", {{QG_Q4_K}, .rows = 33, .cols = 1536, .batch = 1}},
    {"subgroup-width-9", {{QG_Q4_K}, .rows = 33, .cols = 1536, .batch = 9}},
    {"long-rows", {{QG_Q4_K}, .rows = 40, .cols = 29696, .batch = 3, .norm = true}},
    {"many-rows", {{QG_Q4_K}, .rows = 9001, .cols = 512, .batch = 4, .norm = true}},
    {"batch-17", {{QG_Q4_K}, .rows = 130, .cols = 2304, .batch = 17, .norm = true}},
    {"batch-70", {{QG_Q4_K}, .rows = 100, .cols = 1280, .batch = 70, .norm = true}},
    {"prompt", {{QG_Q4_K}, .rows = 96, .cols = 512, .batch = 515, .norm = true}},
    {"prompt-in-chunks", {{QG_Q4_K}, .rows = 32, .cols = 256, .batch = 2100, .accumulate = true}},
    {"prompt-f16", {{QG_F16}, .rows = 70, .cols = 300, .batch = 515, .norm = true}},
    {"bf16",
     {{QG_Q4_K},
      .rows = 35,
      .cols = 512,
      .batch = 3,
      .norm = true,
      .bias = true,
      .x_type = QG_BF16,
      .y_type = QG_BF16,
      .gain_type = QG_BF16}},
    {"f16",
     {{QG_Q4_K},
      .rows = 35,
      .cols = 512,
      .batch = 1,
      .norm = true,
      .x_type = QG_F16,
      .y_type = QG_F16}},
    {"strided", {{QG_Q4_K}, .rows = 35, .cols = 512, .batch = 2, .norm = true, .ragged = true}},
    {"outliers",
     {{QG_Q4_K}, .rows = 64, .cols = 2048, .batch = 4, .norm = true, .fill = FILL_OUTLIERS}},
    {"outliers-float",
     {{QG_Q4_K}, .rows = 64, .cols = 2048, .batch = 4, .fill = FILL_OUTLIERS, FLOAT}},
    {"positive", {{QG_Q4_K}, .rows = 64, .cols = 14336, .batch = 2, .fill = FILL_POSITIVE}},
    {"positive-q8_0", {{QG_Q8_0}, .rows = 64, .cols = 14336, .batch = 2, .fill = FILL_POSITIVE}},
    {"huge", {{QG_Q4_K}, .rows = 64, .cols = 1024, .batch = 3, .fill = FILL_HUGE}},
    {"huge-norm",
     {{QG_Q4_K}, .rows = 64, .cols = 1024, .batch = 3, .norm = true, .fill = FILL_HUGE}},
    {"huge-f16", {{QG_F16}, .rows = 64, .cols = 1024, .batch = 3, .fill = FILL_HUGE}},
    {"one-column-f16", {{QG_F16}, .rows = 33, .cols = 1, .batch = 2, .x_type = QG_F16}},
    {"one-column-int4", {{QG_INT4}, .rows = 5, .cols = 1, .batch = 2}},
    {"e2m1-ue4m3",
     {{QG_SYMMETRIC},
      .rows = 40,
      .cols = 320,
      .batch = 2,
      .options.scheme = {QG_E2M1, QG_SCALE_UE4M3, .block_rank = 1, .block = {64}}}},
    {"q8_1", {{QG_Q4_K}, .rows = 70, .cols = 1280, .batch = 5, .x_type = QG_Q8_1}},
    {"q8_1-tail",
     {{QG_Q4_K}, .rows = 70, .cols = 1280, .batch = 1, .x_type = QG_Q8_1_TAIL, .ragged = true}},
    {"q8_1-saturated",
     {{QG_Q6_K}, .rows = 33, .cols = 256, .batch = 2, .x_type = QG_Q8_1, .fill = FILL_SATURATED}},
    {"q8_1-short-block",
     {{QG_Q8_0},
      .rows = 33,
      .cols = 288,
      .batch = 2,
      .x_type = QG_Q8_1_TAIL,
      .fill = FILL_SATURATED}},
    {"gated-one-token",
     {{QG_Q4_K, QG_Q4_K}, .rows = 1100, .cols = 1536, .batch = 1, .norm = true, .gated = true}},
    {"gated-batch-40",
     {{QG_Q4_K, QG_Q4_K},
      .rows = 210,
      .cols = 768,
      .batch = 40,
      .norm = true,
      .gated = true,
      .ragged = true,
      .y_type = QG_BF16}},
    {"gated-float",
     {{QG_Q4_K, QG_Q4_K}, .rows = 90, .cols = 768, .batch = 9, .norm = true, .gated = true, FLOAT}},
    {"gated-gelu",
     {{QG_Q4_K, QG_Q4_K},
      .rows = 90,
      .cols = 768,
      .batch = 2,
      .gated = true,
      .activation = QG_GELU_TANH}},
    {"gated-quick-gelu",
     {{QG_Q4_K, QG_Q4_K},
      .rows = 90,
      .cols = 768,
      .batch = 2,
      .gated = true,
      .activation = QG_GELU_QUICK}},
    {"gated-relu",
     {{QG_Q4_K, QG_Q4_K},
      .rows = 90,
      .cols = 768,
      .batch = 2,
      .gated = true,
      .activation = QG_RELU}},
    {"gated-outliers",
     {{QG_Q4_K, QG_Q4_K},
      .rows = 90,
      .cols = 768,
      .batch = 2,
      .gated = true,
      .fill = FILL_OUTLIERS}},
    {"gated-mixed",
     {{QG_Q4_K, QG_Q6_K}, .rows = 90, .cols = 768, .batch = 5, .norm = true, .gated = true}},
    {"gated-mixed-f16",
     {{QG_F16, QG_Q8_0}, .rows = 45, .cols = 96, .batch = 2, .norm = true, .gated = true}},
    {"qkv",
     {{QG_Q4_K, QG_Q5_K, QG_Q6_K},
      3,
      .rows = 200,
      .cols = 768,
      .batch = 3,
      .norm = true,
      .bias = true}},
    {"qkv-one-token",
     {{QG_Q4_K, QG_Q4_K, QG_Q6_K}, 3, .rows = 200, .cols = 768, .batch = 1, .norm = true}},
    {"qkv-with-f16",
     {{QG_Q5_0, QG_F16, QG_Q8_0}, 3, .rows = 100, .cols = 576, .batch = 10, .norm = true}},
};

void add_built_in_cases(case_list *list)
{
    for (size_t i = 0; i < COUNT(projections); i++)
        add_projection_case(list, format_text("%s", projections[i].name), &projections[i].settings);
    for (size_t f = 0; f < COUNT(formats); f++) {
        for (size_t i = 0; i < COUNT(for_each_format); i++) {
            projection_settings s = for_each_format[i].settings;
            size_t block = qg_type_block(formats[f].type);
            s.types[0] = s.types[1] = formats[f].type;
            s.options = formats[f].options;
            s.cols = DIVIDE_UP(s.cols, block) * block;
            add_projection_case(list,
                                format_text("%s/%s", formats[f].name, for_each_format[i].name), &s);
        }
    }
    add_conversion_cases(list);
    add_symmetric_cases(list);
    add_layer_cases(list);
    for (size_t f = 0; f < USUAL_EMBEDDINGS; f++)
        add_embedding_case(list, formats[f].name, formats[f].type, formats[f].options);
    add_attention_cases(list);
    add_sampling_cases(list);
}

void add_remaining_embeddings(case_list *list)
{
    for (size_t f = USUAL_EMBEDDINGS; f < COUNT(formats); f++)
        add_embedding_case(list, formats[f].name, formats[f].type, formats[f].options);
}

void add_decode_suite(case_list *list, bool with_largest)
{
    static const projection_settings shapes[] = {
        {.rows = 1536, .cols = 1536},
        {.rows = 4096, .cols = 4096},
        {.rows = 14336, .cols = 4096},
        {.rows = 4096, .cols = 14336},
        {.rows = 28672, .cols = 8192},
        {.rows = 6144, .cols = 4096, .norm = true},
        {.rows = 8960, .cols = 1536, .norm = true, .gated = true},
        {.rows = 18944, .cols = 3584, .norm = true, .gated = true},
    };

    for (size_t i = 0; i < COUNT(shapes); i++) {
        projection_settings s = shapes[i];
        s.types[0] = s.types[1] = QG_Q4_K;
        s.batch = 1;
        if (with_largest || s.rows * s.cols < 200000000)
            add_projection_case(list, format_text("%zux%zu", s.rows, s.cols), &s);
    }
}
