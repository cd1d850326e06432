#include "operands.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define FIRST_WILD_BYTE 250u

uint8_t take_byte(source *s)
{
    return s->at < s->end ? *s->at++ : 0;
}

bool take_flag(source *s)
{
    return take_byte(s) & 1;
}

static bool is_wild(source *s)
{
    return take_byte(s) >= FIRST_WILD_BYTE;
}

/* Near a power of two, where arithmetic wraps. */
static size_t take_wild_size(source *s)
{
    unsigned power = take_byte(s) % 65;
    size_t base = power < 64 ? (size_t)1 << power : 0;

    return base + take_byte(s) - 128;
}

unsigned take_choice(source *s, unsigned count)
{
    uint8_t byte = take_byte(s);
    return byte < FIRST_WILD_BYTE ? byte % count : (unsigned)take_wild_size(s);
}

size_t take_size(source *s, size_t most, size_t unit)
{
    uint8_t byte = take_byte(s);
    return byte < FIRST_WILD_BYTE ? (byte % most + 1) * unit : take_wild_size(s);
}

float take_float(source *s)
{
    static const float wild[] = {NAN, INFINITY, -1, FLT_MAX, FLT_MIN, FLT_TRUE_MIN, 1, 50};
    uint8_t byte = take_byte(s);

    return byte < 128 ? 0 : byte < 240 ? (float)(byte - 127) / 112 : wild[byte % COUNT(wild)];
}

qg_type take_stored_type(source *s)
{
    static const qg_type types[] = {QG_F32,       QG_F16,  QG_BF16,      QG_Q4_0, QG_Q5_0,  QG_Q5_1,
                                    QG_Q8_0,      QG_Q4_K, QG_Q5_K,      QG_Q6_K, QG_MXFP4, QG_INT4,
                                    QG_SYMMETRIC, QG_Q8_1, QG_Q8_1_TAIL, QG_I32};
    unsigned choice = take_choice(s, COUNT(types));

    return choice < COUNT(types) ? types[choice] : (qg_type)choice;
}

qg_type take_float_type(source *s)
{
    static const qg_type types[] = {QG_F32, QG_F16, QG_BF16};
    uint8_t byte = take_byte(s);

    return byte < FIRST_WILD_BYTE ? types[byte % COUNT(types)] : take_stored_type(s);
}

/* One repeated byte, any bits, or bits that are modest numbers in every float type. */
void *take_memory(source *s, size_t bytes)
{
    void *memory = nullptr;

    if (bytes > MOST_OPERAND_BYTES || s->allocation_count == MOST_ALLOCATIONS)
        return nullptr;
    REQUIRE(posix_memalign(&memory, 16, bytes) == 0);
    s->allocations[s->allocation_count++] = memory;

    uint8_t style = take_byte(s);
    uint8_t pattern[254];
    random_fill(&(random_source){style}, pattern, sizeof pattern);
    for (size_t i = 1; i < sizeof pattern && style % 4 >= 2; i += 2)
        pattern[i] = (pattern[i] & 0x83) | 0x3C;
    if (style % 4 == 0)
        memset(pattern, take_byte(s), sizeof pattern);
    for (size_t at = 0; at < bytes; at += sizeof pattern)
        memcpy((char *)memory + at, pattern, MIN(sizeof pattern, bytes - at));
    return memory;
}

static qg_buffer *take_buffer(source *s, size_t bytes)
{
    qg_buffer *buffer = nullptr;

    if (is_wild(s)) {
        size_t earlier = take_byte(s);
        if (earlier < 128)
            return earlier % 16 < s->buffer_count ? s->buffers[earlier % 16] : nullptr;
        bytes -= earlier - 127;
    }
    bytes = MIN(bytes, MOST_OPERAND_BYTES);
    void *memory = take_memory(s, bytes);
    if (memory && is_accepted(qg_buffer_wrap(s->device, memory, bytes, &buffer)))
        s->buffers[s->buffer_count++] = buffer;
    return buffer;
}

/* Half of the time there is none. */
static size_t take_gap(source *s, size_t alignment)
{
    uint8_t byte = take_byte(s);
    return byte < 128 ? 0 : byte < FIRST_WILD_BYTE ? byte % 9 * alignment : take_wild_size(s);
}

qg_view take_rows(source *s, qg_type type, size_t rows, size_t row_bytes, size_t alignment)
{
    size_t offset = take_gap(s, alignment);
    size_t gap = take_gap(s, alignment);
    size_t bytes = offset + (rows ? (rows - 1) * (row_bytes + gap) + row_bytes : 0);

    return (qg_view){take_buffer(s, bytes), type, offset, gap ? row_bytes + gap : 0};
}

qg_view take_floats(source *s, size_t rows, size_t cols)
{
    qg_type type = take_float_type(s);
    return take_rows(s, type, rows, qg_row_bytes(type, cols),
                     type == QG_F16 || type == QG_BF16 ? 2 : 4);
}

qg_view take_optional_floats(source *s, size_t rows, size_t cols)
{
    return take_flag(s) ? take_floats(s, rows, cols) : (qg_view){};
}

qg_view take_indices(source *s, size_t rows, size_t cols, size_t limit)
{
    qg_view view = take_rows(s, is_wild(s) ? take_stored_type(s) : QG_I32, rows, 4 * cols, 4);

    for (size_t i = 0; view.buffer && i < MIN(rows * cols, 64); i++) {
        uint8_t byte = take_byte(s);
        uint32_t value = byte < 224 ? limit * byte / 216 : take_wild_size(s);
        size_t at = view.offset + i / cols * (view.stride ? view.stride : 4 * cols) + i % cols * 4;
        if (!is_accepted(qg_buffer_write(s->queue, view.buffer, at, &value, 4)))
            break;
    }
    return view;
}

/* Axes lie in any order, with gaps. */
qg_tensor take_tensor(source *s, qg_type type, size_t element_bytes, uint32_t rank,
                      const size_t *shape)
{
    qg_tensor tensor = {.type = type, .offset = take_gap(s, element_bytes)};
    bool is_strided = take_flag(s);
    size_t turn = is_strided ? take_byte(s) : 0;
    size_t bytes = element_bytes;

    for (size_t i = rank; i-- > 0;) {
        size_t axis = (i + turn) % rank;
        size_t stride = bytes + (is_strided ? take_gap(s, element_bytes) : 0);
        tensor.strides[axis] = is_strided ? stride : 0;
        bytes += (shape[axis] - 1) * stride;
    }
    tensor.buffer = take_buffer(s, tensor.offset + bytes);
    return tensor;
}

qg_scheme take_scheme(source *s, uint32_t rank)
{
    qg_scheme scheme = {};

    scheme.value = take_choice(s, QG_E2M1 + 1);
    scheme.scale_type = take_choice(s, QG_SCALE_UE4M3 + 1);
    scheme.store = take_flag(s) ? take_choice(s, QG_PACKED_NATIVE + 1) : QG_PACKED_U32;
    scheme.packed_dim = take_flag(s) ? take_choice(s, MAX(rank, 1)) : 0;
    scheme.block_rank = take_choice(s, MIN(rank, QG_MAX_RANK) + 1);
    for (size_t i = 0; i < MIN(scheme.block_rank, QG_MAX_RANK); i++) {
        uint8_t style = take_byte(s) % 4;
        scheme.block[i] = style == 0 ? QG_WHOLE_AXIS : take_size(s, 8, style == 1 ? 32 : 1);
    }
    return scheme;
}

/* Returns the bytes of the scales, or SIZE_MAX if the groups are too large to make. */
static size_t take_int4_groups(source *s, qg_weights_params *p)
{
    p->group_size = take_flag(s) ? take_size(s, 8, take_flag(s) ? 32 : 5) : 0;
    size_t size = p->group_size ? p->group_size : 32;
    size_t groups = p->cols / size + (p->cols % size != 0);
    size_t bytes = 2 * groups * p->rows;

    p->bytes = DIVIDE_UP(p->cols, 2) * p->rows;
    if (bytes > MOST_OPERAND_BYTES || p->cols > MOST_OPERAND_BYTES / 4)
        return SIZE_MAX;
    p->zeros = take_flag(s) ? take_memory(s, bytes) : nullptr;
    int32_t *g_idx = take_flag(s) ? take_memory(s, 4 * p->cols) : nullptr;
    size_t step = take_byte(s);
    for (size_t col = 0; g_idx && col < p->cols; col++)
        g_idx[col] = col ? (int32_t)(col * step / 7 % groups) : (int32_t)take_choice(s, groups);
    p->g_idx = g_idx;
    return bytes;
}

static void check_read_back(source *s, const qg_weights *weights, const qg_weights_params *p,
                            size_t scale_bytes)
{
    void *data = take_memory(s, p->bytes);
    void *scales = p->scales ? take_memory(s, scale_bytes) : nullptr;
    void *zeros = p->zeros ? take_memory(s, scale_bytes) : nullptr;

    /* The quantizer leaves zeros in a row's spare bits, and these inputs may not. */
    if (is_accepted(qg_weights_read(weights, data, p->bytes, scales, zeros)) && p->bytes &&
        p->type != QG_SYMMETRIC)
        REQUIRE(memcmp(data, p->data, p->bytes) == 0);
}

static qg_weights *upload_weights(source *s, size_t rows, size_t cols)
{
    qg_weights_params p = {take_stored_type(s), rows, cols};
    qg_scheme_layout layout = {};
    qg_weights *weights = nullptr;

    p.bytes = rows * qg_row_bytes(p.type, cols);
    p.transposed = qg_row_bytes(p.type, 1) ? take_flag(s) : is_wild(s);
    if (p.type == QG_INT4)
        layout.scale_bytes = take_int4_groups(s, &p);
    if (p.type == QG_SYMMETRIC) {
        p.scheme = take_scheme(s, 2);
        if (!is_accepted(qg_scheme_query(&p.scheme, 2, (size_t[]){rows, cols}, &layout)))
            layout = (qg_scheme_layout){};
        p.bytes = layout.code_bytes;
    }
    if (p.type == QG_INT4 || p.type == QG_SYMMETRIC)
        p.scales = take_memory(s, layout.scale_bytes);
    p.bytes = is_wild(s) ? take_wild_size(s) : p.bytes;
    p.data = take_memory(s, p.bytes);
    if (is_accepted(qg_weights_upload(s->device, &p, &weights)) && take_flag(s))
        check_read_back(s, weights, &p, layout.scale_bytes);
    return weights;
}

qg_weights *take_weights(source *s, size_t rows, size_t cols)
{
    qg_weights *weights = nullptr;

    if (is_wild(s))
        cols = take_size(s, 4, 256);
    if (take_byte(s) % 4 != 0) {
        weights = upload_weights(s, rows, cols);
    } else {
        bool transposed = take_flag(s);
        qg_view matrix = take_floats(s, transposed ? cols : rows, transposed ? rows : cols);
        is_accepted(qg_weights_wrap(matrix, rows, cols, transposed, &weights));
    }
    return s->weights[s->weights_count++] = weights;
}

bool is_accepted(qg_status status)
{
    REQUIRE(status == QG_OK || ((status == QG_INVALID || status == QG_UNSUPPORTED) && *qg_error()));
    return status == QG_OK;
}

void free_operands(source *s)
{
    for (size_t i = 0; i < s->weights_count; i++)
        qg_weights_free(s->weights[i]);
    for (size_t i = 0; i < s->buffer_count; i++)
        qg_buffer_free(s->buffers[i]);
    for (size_t i = 0; i < s->allocation_count; i++)
        free(s->allocations[i]);
}
