/* Running a call: its queue, and its operands' way to the device and back. */
#include "call.h"

#include <stdlib.h>
#include <string.h>

#define MOST_KEPT_STAGING_BYTES ((size_t)4 << 20)

void call_begin(call *c, connection *device, const char *name)
{
    memset(c, 0, offsetof(call, operands));
    c->device = device;
    c->name = name;
}

static qg_status out_of_memory(call *c)
{
    c->complaint = "out of host memory";
    return QG_NO_MEMORY;
}

/* CUDA tensors run on PyTorch's stream, which nothing orders against other operands' queue. */
static bool uses_torch_stream(call *c)
{
    const operand *on_gpu = nullptr;
    const operand *elsewhere = nullptr;

    for (const operand *o = c->operands; o < c->operands + c->count; o++) {
        if (o->array.is_on_gpu)
            on_gpu = on_gpu ? on_gpu : o;
        else if (o->view)
            elsewhere = o;
    }
    if (on_gpu && elsewhere)
        call_refuse(c, "%s is a CUDA tensor, and %s is not", on_gpu->name, elsewhere->name);
    return on_gpu != nullptr;
}

/* Queues stay until the device closes, since a captured graph points into their scratch. */
static qg_status find_queue(call *c, void *stream)
{
    stream_queue *known = c->device->queues;

    while (known && known->stream != stream)
        known = known->next;
    if (!known) {
        known = malloc(sizeof *known);
        qg_status status =
            known ? qg_queue_wrap(c->device->device, stream, &known->queue) : out_of_memory(c);
        if (status != QG_OK) {
            free(known);
            return status;
        }
        known->stream = stream;
        known->next = c->device->queues;
        c->device->queues = known;
    }
    c->queue = known->queue;
    return QG_OK;
}

/* Rows are packed on the way, because the gaps between them may be another operand's. */
static qg_status transfer(call *c, const operand *o, bool is_upload)
{
    size_t bytes = o->rows * o->row_bytes;
    bool has_gaps = bytes && o->stride != o->row_bytes;
    char *packed = has_gaps ? malloc(bytes) : o->array.data;

    if (has_gaps && !packed)
        return out_of_memory(c);
    for (size_t row = 0; has_gaps && is_upload && row < o->rows; row++)
        memcpy(packed + row * o->row_bytes, o->array.data + row * o->stride, o->row_bytes);
    qg_status status = is_upload ? qg_buffer_write(c->queue, o->view->buffer, 0, packed, bytes)
                                 : qg_buffer_read(c->queue, o->view->buffer, 0, packed, bytes);
    for (size_t row = 0; has_gaps && !is_upload && status == QG_OK && row < o->rows; row++)
        memcpy(o->array.data + row * o->stride, packed + row * o->row_bytes, o->row_bytes);
    if (has_gaps)
        free(packed);
    return status;
}

static void drop_staging(staging_area *area)
{
    qg_buffer_free(area->buffer);
    *area = (staging_area){};
}

static qg_status stage(call *c, operand *o)
{
    staging_area *area = &c->device->staging[o - c->operands];
    size_t bytes = o->rows * o->row_bytes;

    if (!area->buffer || area->bytes < bytes) {
        drop_staging(area);
        qg_status status = qg_buffer_create(c->device->device, bytes, &area->buffer);
        if (status != QG_OK)
            return status;
        area->bytes = bytes;
    }
    o->is_staged = true;
    o->view->buffer = area->buffer;
    o->view->stride = 0;
    return o->usage & READ ? transfer(c, o, true) : QG_OK;
}

static qg_status bind(call *c, operand *o)
{
    if (!o->view)
        return QG_OK;
    if (o->array.kind == DEVICE_BUFFER) {
        o->view->buffer = ((owned_object *)o->array.object)->handle;
        return QG_OK;
    }

    /* Wrapping no bytes allocates, and freeing that waits for the device. */
    size_t bytes = o->rows && o->row_bytes ? (o->rows - 1) * o->stride + o->row_bytes : 0;
    if ((!o->array.is_on_gpu && !c->device->is_cpu) || (bytes == 0 && !(o->usage & IN_PLACE)))
        return stage(c, o);

    qg_status status = qg_buffer_wrap(c->device->device, o->array.data, bytes, &o->view->buffer);
    o->is_wrapped = status == QG_OK;
    return status;
}

bool call_enter(call *c)
{
    void *stream = nullptr;
    bool has_stream = uses_torch_stream(c);

    if (c->has_raised || (has_stream && !current_stream(c->device->gpu, &stream))) {
        c->has_raised = true;
        return false;
    }
    c->thread = PyEval_SaveThread();
    pthread_mutex_lock(&c->device->lock);
    if (!c->device->device) {
        c->status = QG_INVALID;
        c->complaint = "the device is closed";
        return false;
    }
    c->queue = qg_device_queue(c->device->device);
    if (has_stream)
        c->status = find_queue(c, stream);
    for (size_t i = 0; i < c->count && c->status == QG_OK; i++)
        c->status = bind(c, &c->operands[i]);
    return c->status == QG_OK;
}

static void unbind(call *c, const operand *o)
{
    staging_area *area = &c->device->staging[o - c->operands];

    if (o->is_wrapped)
        qg_buffer_free(o->view->buffer);
    if (o->is_staged && (o->usage & WRITE) && c->status == QG_OK)
        c->status = transfer(c, o, false);
    if (o->is_staged && area->bytes > MOST_KEPT_STAGING_BYTES)
        drop_staging(area);
}

static PyObject *collect_results(const call *c)
{
    PyObject *results[MOST_OPERANDS];
    Py_ssize_t count = 0;

    for (const operand *o = c->operands; o < c->operands + c->count; o++) {
        if (o->usage & RESULT)
            results[count++] = o->array.object;
    }
    if (count <= 1 && !c->returns_tuple)
        return Py_NewRef(count ? results[0] : Py_None);

    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(results[i]));
    return tuple;
}

PyObject *call_leave(call *c)
{
    PyObject *result = nullptr;

    if (c->thread) {
        for (size_t i = 0; i < c->count; i++)
            unbind(c, &c->operands[i]);
        pthread_mutex_unlock(&c->device->lock);
        PyEval_RestoreThread(c->thread);
    }
    if (c->complaint)
        raise_status(c->status, "%s: %s", c->name, c->complaint);
    else if (!c->has_raised && check_status(c->status))
        result = c->created ? Py_NewRef(c->created) : collect_results(c);
    Py_XDECREF(c->created);
    for (size_t i = 0; i < c->count; i++)
        array_release(&c->operands[i].array);
    return result;
}
