/* Buffers, and copies between them and the host. */
#include <stdlib.h>

#include "cpu/kernel.h"
#include "view.h"

#define SCAN_MOST_BYTES ((uint64_t)1 << 30)
#define SCAN_THREAD_QUADS 4u
#define SCAN_UNIT_GROUPS 16u

static void destroy_buffer(qg_object *object)
{
    qg_buffer *buffer = (qg_buffer *)object;
    qg_release(object->device, &buffer->memory, buffer->is_wrapped);
}

static qg_status make_buffer(qg_device *device, void *native, size_t bytes, qg_buffer **made)
{
    qg_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer)
        return QG_OUT_OF_HOST_MEMORY();

    qg_status status = native ? device->backend->wrap(device->state, native, bytes, &buffer->memory)
                              : qg_allocate(device, bytes, &buffer->memory);
    if (status != QG_OK) {
        free(buffer);
        return status;
    }
    qg_adopt(device, &buffer->object, destroy_buffer);
    buffer->memory.bytes = bytes;
    buffer->is_wrapped = native != nullptr;
    *made = buffer;
    return QG_OK;
}

qg_status qg_buffer_create(qg_device *device, size_t bytes, qg_buffer **buffer)
{
    QG_REQUIRE(device);
    QG_REQUIRE(buffer);
    return make_buffer(device, nullptr, bytes, buffer);
}

qg_status qg_buffer_wrap(qg_device *device, void *native, size_t bytes, qg_buffer **buffer)
{
    QG_REQUIRE(device);
    QG_REQUIRE(buffer);
    if (!device->backend->wrap)
        return QG_FAIL(QG_UNSUPPORTED, "%s cannot use the caller's memory", device->described.name);
    if (bytes == 0) /* an empty array's pointer may be anything */
        return make_buffer(device, nullptr, 0, buffer);
    QG_REQUIRE(native);
    return make_buffer(device, native, bytes, buffer);
}

void *qg_buffer_native(const qg_buffer *buffer)
{
    return buffer && buffer->object.device->backend->wrap ? buffer->memory.handle : nullptr;
}

void qg_buffer_free(qg_buffer *buffer)
{
    qg_destroy((qg_object *)buffer);
}

static qg_status check_transfer(const qg_queue *queue, const qg_buffer *buffer, size_t offset,
                                size_t bytes, qg_binding *range)
{
    qg_region region;

    QG_TRY(qg_check_runs_now(queue));
    QG_TRY(qg_check_bytes(queue->object.device, "buffer",
                          (qg_view){(qg_buffer *)buffer, .offset = offset}, 1, bytes, 1, &region));
    *range = qg_bind_rows(&region, 0, 1);
    return QG_OK;
}

qg_status qg_buffer_write(qg_queue *queue, qg_buffer *buffer, size_t offset, const void *source,
                          size_t bytes)
{
    qg_binding range;

    QG_TRY(check_transfer(queue, buffer, offset, bytes, &range));
    if (bytes == 0)
        return QG_OK;
    QG_REQUIRE(source);
    return queue->object.device->backend->write(queue->object.device->state, queue->stream, range,
                                                source);
}

qg_status qg_buffer_read(qg_queue *queue, const qg_buffer *buffer, size_t offset, void *target,
                         size_t bytes)
{
    qg_binding range;

    QG_TRY(check_transfer(queue, buffer, offset, bytes, &range));
    if (bytes == 0)
        return QG_OK;
    QG_REQUIRE(target);
    return queue->object.device->backend->read(queue->object.device->state, queue->stream, range,
                                               target);
}

static qg_status check_quads(const qg_queue *queue, const char *name, qg_buffer *buffer,
                             size_t offset, size_t bytes, qg_region *region)
{
    QG_REQUIRE(queue);
    return qg_check_bytes(queue->object.device, name, (qg_view){buffer, .offset = offset}, 1, bytes,
                          16, region);
}

/* `target` has no memory for a scan. */
static qg_status emit_scan(qg_queue *queue, const qg_region *source, const qg_region *target)
{
    const qg_device *device = queue->object.device;
    uint64_t most = QG_MIN(device->traits->max_binding, SCAN_MOST_BYTES) / 16 * 16;

    for (uint64_t done = 0; done < source->row_bytes; done += most) {
        qg_step step = qg_plain_step(device->variant, device->traits, "scan");
        uint32_t quads = (uint32_t)(QG_MIN(source->row_bytes - done, most) / 16);
        uint32_t groups =
            DIVIDE_UP(quads, step.launch.threads ? step.launch.threads * SCAN_THREAD_QUADS
                                                 : QG_CPU_SCAN_QUADS);
        if (step.launch.threads && !target->memory)
            groups = QG_MIN(groups, device->traits->units * SCAN_UNIT_GROUPS);
        step.launch.groups = step.launch.params[P_ROWS] = groups;
        step.launch.params[P_COLS] = quads;
        step.launch.params[P_Y_TYPE] = target->memory ? ELEMENT_F32 : ELEMENT_NONE;
        step.launch.slots[SLOT_X] =
            (qg_binding){source->memory, source->offset + done, (uint64_t)quads * 16};
        step.launch.slots[SLOT_Y] =
            (qg_binding){target->memory, target->offset + done, (uint64_t)quads * 16};
        QG_TRY(qg_emit(queue, &step));
    }
    return QG_OK;
}

qg_status qg_scan(qg_queue *queue, qg_buffer *buffer, size_t offset, size_t bytes)
{
    qg_region source;
    qg_status status = check_quads(queue, "buffer", buffer, offset, bytes, &source);

    return qg_conclude(queue, "scan",
                       status == QG_OK ? emit_scan(queue, &source, &(qg_region){}) : status);
}

static qg_status copy(qg_queue *queue, qg_view target, qg_view source, size_t bytes)
{
    qg_region to;
    qg_region from;

    QG_TRY(check_quads(queue, "target", target.buffer, target.offset, bytes, &to));
    QG_TRY(check_quads(queue, "source", source.buffer, source.offset, bytes, &from));
    QG_TRY(qg_check_apart(&to, &from));
    return emit_scan(queue, &from, &to);
}

qg_status qg_copy(qg_queue *queue, qg_view target, qg_view source, size_t bytes)
{
    return qg_conclude(queue, "copy", copy(queue, target, source, bytes));
}
