/* Kernels that read x, one block of one token to a work item. */
#include "cpu/elements.h"
#include "math/q8.h"

#define SUB_VECTORS (SUB_COLS / LANES)
#define BLOCK_VECTORS (BLOCK_COLS / LANES)

FN word swap_lanes(word value, uint distance)
{
    return pick_lanes(value, value, LANE_NUMBERS ^ distance);
}

FN word largest_lane(word value)
{
    UNROLL
    for (uint distance = 1; distance < LANES; distance *= 2)
        value = larger(value, swap_lanes(value, distance));
    return value;
}

FN float lane_sum(real value)
{
    UNROLL
    for (uint distance = 1; distance < LANES; distance *= 2)
        value += as_real(swap_lanes(as_word(value), distance));
    return value[0];
}

FN real gather_elements(const qg_cpu_args *args, const char *array, uint type, uint first)
{
    if (!has_flag(args, FLAG_GATHER))
        return load_elements(array, type, first, PARAM(P_COLS));

    const uint32_t *columns = (const uint32_t *)args->slots[SLOT_EXTRA] + first;
    char picked[sizeof(word)] = {};
    for (size_t i = 0; i < LANES; i++) {
        if (columns[i] >= PARAM(P_COLS))
            continue;
        if (type == ELEMENT_F32)
            memcpy(picked + 4 * i, array + 4 * (size_t)columns[i], 4);
        else
            memcpy(picked + 2 * i, array + 2 * (size_t)columns[i], 2);
    }
    return load_elements(picked, type, 0, LANES);
}

FN const char *x_row(const qg_cpu_args *args, uint item)
{
    return args->slots[SLOT_X] + (size_t)(item / PARAM(P_BLOCKS)) * PARAM(P_X_STRIDE);
}

/* Fills values with x * gain and returns the block's sum of x squared. */
static float load_block(const qg_cpu_args *args, uint item, real values[BLOCK_VECTORS])
{
    const char *row = x_row(args, item);
    uint first = item % PARAM(P_BLOCKS) * BLOCK_COLS;
    real squares = {};

    for (uint i = 0; i < BLOCK_VECTORS; i++) {
        real x = gather_elements(args, row, PARAM(P_X_TYPE), first + i * LANES);
        squares = multiply_add(x, x, squares);
        if (PARAM(P_GAIN_TYPE) != ELEMENT_NONE)
            x *= gather_elements(args, args->slots[SLOT_GAIN], PARAM(P_GAIN_TYPE),
                                 first + i * LANES);
        values[i] = x;
    }
    return lane_sum(squares);
}

FN word sub_largest(const real values[SUB_VECTORS])
{
    word largest = {};
    UNROLL
    for (uint i = 0; i < SUB_VECTORS; i++)
        largest = larger(largest, magnitude_bits(values[i]));
    return largest_lane(largest);
}

FN void quantize_sub(const real values[SUB_VECTORS], real scale, void *codes)
{
    real inverse = q8_inverse(scale);
    word is_finite = pick_below(as_word(scale), F32_INFINITY, splat_word(~0u), splat_word(0));
    UNROLL
    for (size_t i = 0; i < SUB_VECTORS; i++)
        store_bytes((char *)codes + i * LANES,
                    q8_code(as_real(as_word(values[i]) & is_finite), inverse));
}

FN int32_t code_sum(const void *codes, uint count)
{
    int32_t sum = 0;
    for (uint i = 0; i < count; i++)
        sum += ((const int8_t *)codes)[i];
    return sum;
}

FN float *staged_squares(const qg_cpu_args *args, size_t block_bytes)
{
    return (float *)(args->slots[SLOT_STAGED] + block_bytes * PARAM(P_TOKENS) * PARAM(P_BLOCKS));
}

static void copy_q8_1(const qg_cpu_args *args, uint item, qg_cpu_staged_q8 *staged)
{
    uint type = PARAM(P_X_TYPE);
    size_t first = (size_t)(item % PARAM(P_BLOCKS)) * SUBS;

    memset(staged, 0, sizeof *staged);
    for (size_t sub = 0; sub < SUBS && (first + sub) * SUB_COLS < PARAM(P_COLS); sub++) {
        const char *source = x_row(args, item) + (first + sub) * Q8_1_BYTES;
        memcpy(&staged->codes[8 * sub], source + Q8_1_CODES_AT(type), SUB_COLS);
        staged->scales[sub] = half_value(load_short(source + Q8_1_SCALE_AT(type), 2), 0)[0];
    }
}

void KERNEL_NAME(stage_q8)(const qg_cpu_args *args, uint first, uint end)
{
    for (uint item = first; item < end; item++) {
        qg_cpu_staged_q8 *staged = (qg_cpu_staged_q8 *)args->slots[SLOT_STAGED] + item;

        if (PARAM(P_X_TYPE) >= ELEMENT_Q8_1) {
            copy_q8_1(args, item, staged);
        } else {
            real values[BLOCK_VECTORS];
            staged_squares(args, sizeof *staged)[item] = load_block(args, item, values);
            for (size_t sub = 0; sub < SUBS; sub++) {
                real scale = q8_staged_scale(sub_largest(&values[sub * SUB_VECTORS]));
                quantize_sub(&values[sub * SUB_VECTORS], scale, &staged->codes[8 * sub]);
                staged->scales[sub] = scale[0];
            }
        }
        for (size_t sub = 0; sub < SUBS; sub++) {
            int32_t *sums = &staged->half_code_sums[2 * sub];
            sums[0] = code_sum(&staged->codes[8 * sub], 16);
            sums[1] = code_sum(&staged->codes[8 * sub + 4], 16);
            staged->sums[sub] = staged->scales[sub] * (float)(sums[0] + sums[1]);
        }
    }
}

void KERNEL_NAME(stage_float)(const qg_cpu_args *args, uint first, uint end)
{
    for (uint item = first; item < end; item++) {
        qg_cpu_staged_float *staged = (qg_cpu_staged_float *)args->slots[SLOT_STAGED] + item;
        staged_squares(args, sizeof *staged)[item] = load_block(args, item, (real *)staged->values);
    }
}

void KERNEL_NAME(encode_q8_1)(const qg_cpu_args *args, uint first, uint end)
{
    uint type = PARAM(P_Y_TYPE);

    for (uint item = first; item < end; item++) {
        char *row = args->slots[SLOT_Y] + (size_t)(item / PARAM(P_BLOCKS)) * PARAM(P_Y_STRIDE);
        size_t first_sub = (size_t)(item % PARAM(P_BLOCKS)) * SUBS;
        real values[BLOCK_VECTORS];

        load_block(args, item, values);
        for (size_t sub = 0; sub < SUBS && (first_sub + sub) * SUB_COLS < PARAM(P_COLS); sub++) {
            char *target = row + (first_sub + sub) * Q8_1_BYTES;
            char *codes = target + Q8_1_CODES_AT(type);
            real scale = q8_scale(sub_largest(&values[sub * SUB_VECTORS]));
            quantize_sub(&values[sub * SUB_VECTORS], scale, codes);
            uint header = q8_1_header(scale, splat_real((float)code_sum(codes, SUB_COLS)))[0];
            memcpy(target + Q8_1_SCALE_AT(type), &header, sizeof header);
        }
    }
}
