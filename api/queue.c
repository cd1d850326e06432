/* Queues, and the way of a step from an operation to the backend. */
#include <stdlib.h>
#include <string.h>

#include "objects.h"

static void destroy_queue(qg_object *object)
{
    qg_queue *queue = (qg_queue *)object;
    qg_device *device = object->device;
    qg_queue **link = &device->queues;

    qg_program_free(queue->recording);
    qg_release(device, &queue->scratch, false);
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
    if (device->backend->close_stream)
        device->backend->close_stream(device->state, queue->stream, queue->is_wrapped);
}

static qg_status make_queue(qg_device *device, bool is_wrapped, void *stream, qg_queue **made)
{
    const qg_backend *backend = device->backend;
    qg_queue *queue = calloc(1, sizeof *queue);
    qg_status status = queue ? QG_OK : QG_OUT_OF_HOST_MEMORY();

    if (status == QG_OK && backend->open_stream)
        status = is_wrapped ? backend->wrap_stream(device->state, stream)
                            : backend->open_stream(device->state, &stream);
    if (status != QG_OK) {
        free(queue);
        return status;
    }
    qg_adopt(device, &queue->object, destroy_queue);
    queue->stream = stream;
    queue->is_wrapped = is_wrapped;
    queue->next = device->queues;
    device->queues = queue;

    status = qg_allocate(device, QG_SCRATCH_BYTES, &queue->scratch);
    if (status == QG_OK)
        *made = queue;
    else
        qg_destroy(&queue->object);
    return status;
}

qg_status qg_queue_create(qg_device *device, qg_queue **queue)
{
    QG_REQUIRE(device);
    QG_REQUIRE(queue);
    return make_queue(device, false, nullptr, queue);
}

qg_status qg_queue_wrap(qg_device *device, void *native, qg_queue **queue)
{
    QG_REQUIRE(device);
    QG_REQUIRE(queue);
    if (!device->backend->wrap_stream)
        return QG_FAIL(QG_UNSUPPORTED, "%s has no queues of the caller's to wrap",
                       device->described.name);
    return make_queue(device, true, native, queue);
}

qg_queue *qg_device_queue(qg_device *device)
{
    return device ? device->default_queue : nullptr;
}

qg_queue *qg_prepare(qg_device *device)
{
    return device ? &device->preparing_queue : nullptr;
}

void qg_queue_free(qg_queue *queue)
{
    if (queue && !queue->only_prepares && queue != queue->object.device->default_queue)
        qg_destroy(&queue->object);
}

qg_status qg_check_runs_now(const qg_queue *queue)
{
    QG_REQUIRE(queue);
    if (queue->only_prepares)
        return QG_FAIL(QG_INVALID,
                       "queue is the one from qg_prepare(), which takes operations only");
    if (queue->recording)
        return QG_FAIL(QG_INVALID, "queue is recording a program, which takes operations only");
    return QG_OK;
}

qg_status qg_queue_finish(qg_queue *queue)
{
    QG_TRY(qg_check_runs_now(queue));
    return queue->object.device->backend->finish(queue->object.device->state, queue->stream);
}

static bool same_spec(const qg_kernel_spec *a, const qg_kernel_spec *b)
{
    return a->decoder == b->decoder && a->features == b->features &&
           memcmp(a->constants, b->constants, sizeof a->constants) == 0 &&
           strcmp(a->name, b->name) == 0;
}

static qg_status find_kernel(qg_device *device, const qg_kernel_spec *spec, void **kernel)
{
    qg_built_kernel *built = device->kernels;

    while (built && !same_spec(&built->spec, spec))
        built = built->next;
    if (!built) {
        built = malloc(sizeof *built);
        qg_status status = built ? device->backend->build(device->state, spec, &built->kernel)
                                 : QG_OUT_OF_HOST_MEMORY();
        if (status != QG_OK) {
            free(built);
            return status;
        }
        built->spec = *spec;
        built->next = device->kernels;
        device->kernels = built;
    }
    *kernel = built->kernel;
    return QG_OK;
}

static qg_status flush(qg_queue *queue)
{
    qg_device *device = queue->object.device;
    size_t count = queue->pending_count;

    queue->pending_count = 0;
    return count ? device->backend->submit(device->state, queue->stream, queue->pending, count)
                 : QG_OK;
}

qg_status qg_emit(qg_queue *queue, qg_step *step)
{
    QG_TRY(find_kernel(queue->object.device, &step->spec, &step->launch.kernel));
    if (queue->only_prepares)
        return QG_OK;

    for (size_t slot = 0; slot < SLOT_COUNT; slot++) { /* backends bind every slot */
        if (!step->launch.slots[slot].memory)
            step->launch.slots[slot] = (qg_binding){&queue->scratch, 0, 16};
    }
    if (queue->recording)
        return qg_program_append(queue->recording, step);
    if (queue->pending_count == QG_PENDING_LAUNCHES)
        QG_TRY(flush(queue));
    queue->pending[queue->pending_count++] = step->launch;
    return QG_OK;
}

qg_status qg_conclude(qg_queue *queue, const char *operation, qg_status status)
{
    if (status == QG_OK)
        status = flush(queue);
    if (status == QG_OK)
        return QG_OK;

    qg_set_error("%s: %s", operation, qg_error());
    if (queue) {
        queue->pending_count = 0;
        if (queue->recording)
            qg_program_spoil(queue->recording);
    }
    return status;
}
