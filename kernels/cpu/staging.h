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

static void gather_block(const qg_cpu_args *args, const char *array, uint type, uint first,
                         real values[BLOCK_VECTORS])
{
    if (!has_flag(args, FLAG_GATHER)) {
        load_run(array, type, first, PARAM(P_COLS), BLOCK_VECTORS, values);
        return;
    }
    for (uint i = 0; i < BLOCK_VECTORS; i++)
        values[i] = gather_elements(args, array, type, first + i * LANES);
}

FN const char *x_row(const qg_cpu_args *args, uint item)
{
    return args->slots[SLOT_X] + (size_t)(item / PARAM(P_BLOCKS)) * PARAM(P_X_STRIDE);
}

/* Fills values with x * gain and, where there is a gain, returns the block's sum of x squared. */
static float load_block(const qg_cpu_args *args, uint item, real values[BLOCK_VECTORS])
{
    uint first = item % PARAM(P_BLOCKS) * BLOCK_COLS;
    real gains[BLOCK_VECTORS];
    real squares = {};

    gather_block(args, x_row(args, item), PARAM(P_X_TYPE), first, values);
    if (PARAM(P_GAIN_TYPE) == ELEMENT_NONE)
        return 0;
    gather_block(args, args->slots[SLOT_GAIN], PARAM(P_GAIN_TYPE), first, gains);
    for (uint i = 0; i < BLOCK_VECTORS; i++) {
        squares = multiply_add(values[i], values[i], squares);
        values[i] *= gains[i];
    }
    return lane_sum(squares);
}

/* A block's sub-blocks share their divisions, a lane each. */
FN void quantize_block(const real values[BLOCK_VECTORS], bool is_staged, qg_cpu_staged_q8 *target)
{
    word largest[SUBS] = {};
    word sums[2 * SUBS] = {};
    real scales[DIVIDE_UP(SUBS, LANES)];
    real inverses[DIVIDE_UP(SUBS, LANES)];

    UNROLL
    for (uint i = 0; i < BLOCK_VECTORS; i++)
        largest[i / SUB_VECTORS] = larger(largest[i / SUB_VECTORS], magnitude_bits(values[i]));
    fold_lanes(largest, SUBS, FOLD_LARGEST);
    for (uint i = 0; i < DIVIDE_UP(SUBS, LANES); i++) {
        scales[i] = is_staged ? q8_staged_scale(largest[i]) : q8_scale(largest[i]);
        inverses[i] = q8_inverse(scales[i]);
    }
    memcpy(target->scales, scales, sizeof target->scales);
    UNROLL
    for (size_t i = 0; i < BLOCK_VECTORS; i++) {
        size_t sub = i / SUB_VECTORS;
        /* Zero times infinity is no code. */
        word finite =
            pick_below(magnitude_bits(values[i]), F32_INFINITY, as_word(values[i]), splat_word(0));
        word codes = q8_code(as_real(finite), splat_real(inverses[sub / LANES][sub % LANES])) -
                     Q8_CODE_ORIGIN;
        store_bytes((char *)target->codes + i * LANES, codes);
        sums[2 * i / SUB_VECTORS] += codes;
    }
    fold_lanes(sums, 2 * SUBS, FOLD_INTEGER_SUM);
    memcpy(target->half_code_sums, sums, sizeof target->half_code_sums);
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

FN float sub_code_sum(const qg_cpu_staged_q8 *staged, size_t sub)
{
    return (float)(staged->half_code_sums[2 * sub] + staged->half_code_sums[2 * sub + 1]);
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
        for (size_t half = 2 * sub; half < 2 * sub + 2; half++)
            staged->half_code_sums[half] = code_sum(&staged->codes[4 * half], SUB_COLS / 2);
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
            quantize_block(values, true, staged);
        }
        for (size_t sub = 0; sub < SUBS; sub++)
            staged->sums[sub] = staged->scales[sub] * sub_code_sum(staged, sub);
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
        qg_cpu_staged_q8 quantized;
        float code_sums[SUBS];
        word headers[DIVIDE_UP(SUBS, LANES)];

        load_block(args, item, values);
        quantize_block(values, false, &quantized);
        for (size_t sub = 0; sub < SUBS; sub++)
            code_sums[sub] = sub_code_sum(&quantized, sub);
        for (uint sub = 0; sub < SUBS; sub += LANES)
            headers[sub / LANES] =
                q8_1_header(load_elements((const char *)quantized.scales, ELEMENT_F32, sub, SUBS),
                            load_elements((const char *)code_sums, ELEMENT_F32, sub, SUBS));
        for (size_t sub = 0; sub < SUBS && (first_sub + sub) * SUB_COLS < PARAM(P_COLS); sub++) {
            char *target = row + (first_sub + sub) * Q8_1_BYTES;
            memcpy(target + Q8_1_CODES_AT(type), &quantized.codes[8 * sub], SUB_COLS);
            put_bytes(target + Q8_1_SCALE_AT(type), headers[sub / LANES][sub % LANES], 4);
        }
    }
}
