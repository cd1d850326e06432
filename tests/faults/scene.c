#include "scene.h"

#include <math.h>
#include <string.h>

#include "objects.h"
#include "stand_in_cuda.h"

#define ROWS ((size_t)32)
#define COLS ((size_t)256)
#define BLOCK_BYTES ((size_t)144)
#define HEAD_SIZE ((size_t)64)
#define CAPACITY ((size_t)8)
#define HALF_CACHE_BYTES (2 * CAPACITY * HEAD_SIZE)
#define OUTPUT_BYTES (4 * COLS + 2 * HALF_CACHE_BYTES)
#define INPUT 127.0f
#define PRODUCT (INPUT * COLS)
#define RECORDED_CALLS 5u /* enough that a program's list of launches grows */

typedef struct inputs {
    float x[COLS];
    int32_t position;
} inputs;

static inputs make_inputs(void)
{
    inputs made = {};

    for (size_t i = 0; i < COLS; i++)
        made.x[i] = INPUT;
    return made;
}

/* Q4_K with every scale and minimum 1 and every quant 2. */
static qg_status upload_ones(scene *s)
{
    static const uint8_t header[16] = {0, 0x3C, 0, 0x3C, 1,    1,    1,    1,
                                       1, 1,    1, 1,    0x11, 0x11, 0x11, 0x11};
    uint8_t blocks[ROWS][BLOCK_BYTES];

    memset(blocks, 0x22, sizeof blocks);
    for (size_t row = 0; row < ROWS; row++)
        memcpy(blocks[row], header, sizeof header);
    return qg_weights_upload(
        s->device, &(qg_weights_params){QG_Q4_K, ROWS, COLS, blocks, sizeof blocks}, &s->ones);
}

qg_status open_scene(const char *name, scene *s)
{
    inputs contents = make_inputs();

    *s = (scene){name};
    TRY(qg_device_open(&(qg_device_params){name}, &s->device));
    s->queue = qg_device_queue(s->device);
    TRY(qg_buffer_create(s->device, sizeof contents, &s->inputs));
    TRY(qg_buffer_create(s->device, OUTPUT_BYTES, &s->outputs));
    TRY(qg_buffer_write(s->queue, s->inputs, 0, &contents, sizeof contents));
    TRY(upload_ones(s));
    return qg_rotation_create(s->device, &(qg_rotation_params){HEAD_SIZE}, &s->rotation);
}

void close_scene(scene *s)
{
    qg_device_close(s->device);
    s->device = nullptr;
}

qg_status clear_outputs(scene *s)
{
    uint8_t not_numbers[OUTPUT_BYTES];

    memset(not_numbers, 0xFF, sizeof not_numbers);
    return qg_buffer_write(s->queue, s->outputs, 0, not_numbers, sizeof not_numbers);
}

bool step_is_right(scene *s, step *run)
{
    return clear_outputs(s) == QG_OK && run(s) == QG_OK && !s->is_wrong;
}

static qg_view floats(qg_buffer *buffer, size_t first)
{
    return (qg_view){buffer, QG_F32, first * sizeof(float)};
}

static void note_result(scene *s, bool is_right)
{
    s->is_wrong |=
        !is_right && strcmp(qg_device_describe(s->device)->description, STAND_IN_NAME) != 0;
}

static void compare(scene *s, const float *got, size_t count, float wanted)
{
    for (size_t i = 0; i < count; i++)
        note_result(s, fabsf(got[i] - wanted) <= 1e-3f * wanted);
}

static qg_status check_floats(scene *s, qg_queue *queue, const qg_buffer *buffer, size_t count,
                              float wanted)
{
    float got[COLS];

    TRY(qg_buffer_read(queue, buffer, 0, got, count * sizeof *got));
    compare(s, got, count, wanted);
    return QG_OK;
}

qg_status transfer_step(scene *s)
{
    inputs contents = make_inputs();
    qg_queue *queue = nullptr;
    qg_buffer *buffer = nullptr;

    TRY(qg_queue_create(s->device, &queue));
    qg_status status = qg_buffer_create(s->device, sizeof contents, &buffer);
    if (status == QG_OK)
        status = qg_buffer_write(queue, buffer, 0, &contents, sizeof contents);
    if (status == QG_OK)
        status = check_floats(s, queue, buffer, COLS, INPUT);
    qg_buffer_free(buffer);
    qg_queue_free(queue);
    return status;
}

/* The library's own stream and memory stand in for a caller's, where the backend can wrap them. */
qg_status wrap_step(scene *s)
{
    void *native = qg_buffer_native(s->inputs);
    qg_queue *queue = nullptr;
    qg_buffer *buffer = nullptr;
    qg_weights *weights = nullptr;
    qg_status status = QG_OK;

    if (s->queue->stream)
        TRY(qg_queue_wrap(s->device, s->queue->stream, &queue));
    if (native)
        status = qg_buffer_wrap(s->device, native, 4 * COLS, &buffer);
    if (status == QG_OK)
        status = qg_weights_wrap(floats(buffer ? buffer : s->inputs, 0), 1, COLS, false, &weights);
    if (status == QG_OK && buffer)
        status = check_floats(s, queue ? queue : s->queue, buffer, COLS, INPUT);
    qg_weights_free(weights);
    qg_buffer_free(buffer);
    qg_queue_free(queue);
    return status;
}

/* INT4 in irregular groups takes every allocation that any format does. */
qg_status upload_step(scene *s)
{
    uint8_t nibbles[COLS / 2 * ROWS];
    uint8_t read_back[sizeof nibbles];
    uint16_t scales[DIVIDE_UP(COLS, 24) * ROWS] = {};
    qg_weights *weights = nullptr;
    qg_rotation *rotation = nullptr;

    random_fill(&(random_source){1}, nibbles, sizeof nibbles);
    TRY(qg_weights_upload(s->device,
                          &(qg_weights_params){QG_INT4, ROWS, COLS, nibbles, sizeof nibbles,
                                               .scales = scales, .group_size = 24},
                          &weights));
    qg_status status = qg_weights_read(weights, read_back, sizeof read_back, scales, nullptr);
    qg_weights_free(weights);
    TRY(status);
    s->is_wrong |= memcmp(nibbles, read_back, sizeof nibbles) != 0;
    status = qg_rotation_create(s->device, &(qg_rotation_params){HEAD_SIZE}, &rotation);
    qg_rotation_free(rotation);
    return status;
}

qg_status copy_step(scene *s)
{
    TRY(qg_copy(s->queue, floats(s->outputs, 0), floats(s->inputs, 0), 4 * COLS));
    return check_floats(s, s->queue, s->outputs, COLS, INPUT);
}

qg_status multiply(scene *s)
{
    return qg_matmul(s->queue,
                     &(qg_matmul_params){s->ones, floats(s->inputs, 0), floats(s->outputs, 0), 1});
}

qg_status check_product(scene *s)
{
    return check_floats(s, s->queue, s->outputs, ROWS, PRODUCT);
}

qg_status project_step(scene *s)
{
    float got[2 * ROWS];

    TRY(multiply(s));
    TRY(qg_gated(s->queue, &(qg_gated_params){s->ones, s->ones, floats(s->inputs, 0),
                                              floats(s->outputs, ROWS), 1, .activation = QG_RELU}));
    TRY(qg_buffer_read(s->queue, s->outputs, 0, got, sizeof got));
    compare(s, got, ROWS, PRODUCT);
    compare(s, got + ROWS, ROWS, PRODUCT * PRODUCT);
    return QG_OK;
}

qg_status quantize_step(scene *s)
{
    struct {
        int8_t codes[COLS];
        float scale;
    } got;
    qg_quantize_params params = {.rank = 1,
                                 .shape = {COLS},
                                 .values = {s->inputs, QG_F32},
                                 .codes = {s->outputs},
                                 .scales = {s->outputs, .offset = COLS}};

    TRY(qg_scheme_preset("int8_rows", &params.scheme));
    TRY(qg_quantize(s->queue, &params));
    TRY(qg_buffer_read(s->queue, s->outputs, 0, &got, sizeof got));
    compare(s, &got.scale, 1, 1);
    for (size_t i = 0; i < COLS; i++)
        note_result(s, got.codes[i] == INT8_MAX);
    return QG_OK;
}

/* A sequence's first token attends to itself alone, so the result is its value. */
qg_status attend_step(scene *s)
{
    qg_view x = floats(s->inputs, 0);
    qg_view positions = {s->inputs, QG_I32, offsetof(inputs, position)};
    qg_cache cache = {{s->outputs, QG_F16, 4 * COLS},
                      {s->outputs, QG_F16, 4 * COLS + HALF_CACHE_BYTES},
                      1,
                      CAPACITY};

    TRY(qg_rope(s->queue,
                &(qg_rope_params){s->rotation, .k = x, .v = x, .batch = 1, .heads = 1,
                                  .head_size = HEAD_SIZE, .positions = positions, .cache = cache}));
    TRY(qg_attention(s->queue, &(qg_attention_params){x, floats(s->outputs, 0), .batch = 1,
                                                      .heads = 1, .head_size = HEAD_SIZE,
                                                      .positions = positions, .cache = cache}));
    return check_floats(s, s->queue, s->outputs, HEAD_SIZE, INPUT);
}

qg_status program_step(scene *s)
{
    qg_program *program = nullptr;
    qg_status status = QG_OK;

    TRY(qg_program_begin(s->queue));
    for (size_t i = 0; i < RECORDED_CALLS && status == QG_OK; i++)
        status = multiply(s);
    qg_status ended = qg_program_end(s->queue, &program);
    s->is_wrong |= status != QG_OK && ended == QG_OK;
    if (status == QG_OK)
        status = ended;
    if (status == QG_OK)
        status = qg_program_run(program);
    if (status == QG_OK)
        status = check_product(s);
    qg_program_free(program);
    return status;
}
