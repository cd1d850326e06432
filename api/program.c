/* Programs: launches kept for replay. */
#include <stdio.h>
#include <stdlib.h>

#include "objects.h"

struct qg_program {
    qg_object object;
    qg_queue *queue; /* NULL once that is freed */
    qg_launch *launches;
    size_t count;
    size_t room;
    size_t idler;     /* the last launch that leaves memory idle, */
    bool idler_waits; /* if it has no weights to prefetch yet */
    void *recording;
    char fault[QG_MESSAGE_BYTES]; /* why it cannot run */
};

static void destroy_program(qg_object *object)
{
    qg_program *program = (qg_program *)object;
    qg_device *device = object->device;

    if (program->queue && program->queue->recording == program)
        program->queue->recording = nullptr;
    if (program->recording) {
        if (program->queue)
            device->backend->finish(device->state, program->queue->stream);
        device->backend->forget(device->state, program->recording);
    }
    free(program->launches);
}

static void lose_memory(qg_object *object, const qg_memory *memory)
{
    qg_program *program = (qg_program *)object;
    bool is_used = program->queue && memory == &program->queue->scratch;

    if (is_used)
        program->queue = nullptr;
    for (size_t i = 0; i < program->count * SLOT_COUNT && !is_used && !program->fault[0]; i++)
        is_used = program->launches[i / SLOT_COUNT].slots[i % SLOT_COUNT].memory == memory;
    if (is_used)
        snprintf(program->fault, sizeof program->fault,
                 "a buffer, weights or queue that it uses was freed");
}

qg_status qg_program_begin(qg_queue *queue)
{
    QG_TRY(qg_check_runs_now(queue));
    qg_program *program = calloc(1, sizeof *program);
    if (!program)
        return QG_OUT_OF_HOST_MEMORY();

    qg_adopt(queue->object.device, &program->object, destroy_program);
    program->object.lose_memory = lose_memory;
    program->queue = queue;
    queue->scratch.is_borrowed = true;
    queue->recording = program;
    return QG_OK;
}

/* A launch that leaves memory idle prefetches for the next large product. A smaller one loads all
 * of its own weights while it waits, as a large one does its first. */
static void look_ahead(qg_program *program, const qg_step *step)
{
    uint64_t bytes = qg_prefetch_room(program->object.device->traits);
    qg_binding weights = step->launch.slots[SLOT_WEIGHTS];

    if (step->leaves_memory_idle && bytes > 0) {
        program->idler = program->count;
        program->idler_waits = true;
    } else if (step->streams_weights && program->idler_waits && weights.bytes > bytes) {
        program->launches[program->idler].upcoming =
            (qg_binding){weights.memory, weights.offset + weights.bytes - bytes, bytes};
        program->idler_waits = false;
    }
}

qg_status qg_program_append(qg_program *program, const qg_step *step)
{
    const qg_launch *launch = &step->launch;

    if (program->count == program->room) {
        size_t room = 2 * program->room + 8;
        qg_launch *launches = realloc(program->launches, room * sizeof *launches);
        if (!launches)
            return QG_OUT_OF_HOST_MEMORY();
        program->launches = launches;
        program->room = room;
    }
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        launch->slots[slot].memory->is_borrowed = true;
    look_ahead(program, step);
    program->launches[program->count++] = *launch;
    return QG_OK;
}

void qg_program_spoil(qg_program *program)
{
    if (!program->fault[0])
        snprintf(program->fault, sizeof program->fault, "%s", qg_error());
}

static qg_status check_sound(const qg_program *program)
{
    return program->fault[0] ? QG_FAIL(QG_INVALID, "program: %s", program->fault) : QG_OK;
}

qg_status qg_program_end(qg_queue *queue, qg_program **program)
{
    QG_REQUIRE(queue);
    QG_REQUIRE(program);
    if (!queue->recording)
        return QG_FAIL(QG_INVALID, "queue is not recording");

    qg_device *device = queue->object.device;
    qg_program *made = queue->recording;
    qg_status status = check_sound(made);
    queue->recording = nullptr;
    if (status == QG_OK && made->count && device->backend->record)
        status =
            device->backend->record(device->state, made->launches, made->count, &made->recording);
    *program = status == QG_OK ? made : nullptr;
    if (status != QG_OK)
        qg_program_free(made);
    return status;
}

qg_status qg_program_run(qg_program *program)
{
    QG_REQUIRE(program);
    QG_TRY(check_sound(program));
    QG_TRY(qg_check_runs_now(program->queue));

    qg_device *device = program->object.device;
    if (program->recording)
        return device->backend->replay(device->state, program->queue->stream, program->recording);
    return device->backend->submit(device->state, program->queue->stream, program->launches,
                                   program->count);
}

void qg_program_free(qg_program *program)
{
    qg_destroy((qg_object *)program);
}
