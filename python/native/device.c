/* Listing, opening and closing devices, and the lifetime of what they own. */
#include "call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void free_object(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);

    PyObject_Free(object);
    Py_DECREF((PyObject *)type);
}

void release_owned(owned_object *owned)
{
    PyThreadState *thread = PyEval_SaveThread();

    pthread_mutex_lock(&owned->owner->lock);
    if (owned->owner->device)
        owned->free_handle(owned);
    pthread_mutex_unlock(&owned->owner->lock);
    PyEval_RestoreThread(thread);
    Py_DECREF(&owned->owner->base);
}

void dealloc_owned(PyObject *object)
{
    release_owned((owned_object *)object);
    free_object(object);
}

static void disconnect(connection *device)
{
    PyThreadState *thread = PyEval_SaveThread();

    pthread_mutex_lock(&device->lock);
    qg_device_close(device->device);
    device->device = nullptr;
    while (device->queues) {
        stream_queue *first = device->queues;
        device->queues = first->next;
        free(first);
    }
    pthread_mutex_unlock(&device->lock);
    PyEval_RestoreThread(thread);
}

static void dealloc_connection(PyObject *object)
{
    disconnect((connection *)object);
    pthread_mutex_destroy(&((connection *)object)->lock);
    free_object(object);
}

static PyObject *close_connection(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    disconnect((connection *)self);
    Py_RETURN_NONE;
}

static PyObject *finish(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    call c;

    call_begin(&c, (connection *)self, "finish");
    if (call_enter(&c)) {
        c.status = qg_queue_finish(c.queue);
        for (stream_queue *q = c.device->queues; q && c.status == QG_OK; q = q->next)
            c.status = qg_queue_finish(q->queue);
    }
    return call_leave(&c);
}

static PyObject *names_to_tuple(const char *const *names)
{
    Py_ssize_t count = 0;

    while (names && names[count])
        count++;
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        PyObject *name = PyUnicode_FromString(names[i]);
        if (!name || PyTuple_SetItem(tuple, i, name) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* In the order of DeviceInfo's fields. */
static PyObject *describe(const qg_device_info *info)
{
    return Py_BuildValue("sszzNNKIN", info->name, info->backend, info->unavailable,
                         info->description, names_to_tuple(info->features),
                         names_to_tuple(info->variants), (unsigned long long)info->memory_bytes,
                         info->units, PyBool_FromLong(info->emulated));
}

static PyObject *list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    qg_device_list *list = nullptr;
    PyThreadState *thread = PyEval_SaveThread();
    qg_status status = qg_device_list_create(&list);

    PyEval_RestoreThread(thread);
    PyObject *all = check_status(status) ? PyList_New(0) : nullptr;
    for (size_t i = 0; all && qg_device_list_get(list, i); i++) {
        PyObject *one = describe(qg_device_list_get(list, i));
        if (!one || PyList_Append(all, one) != 0)
            Py_CLEAR(all);
        Py_XDECREF(one);
    }
    qg_device_list_free(list);
    return all;
}

static PyObject *open_device(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    qg_device_params params = {};
    size_t threads = 0;

    if (!PyArg_ParseTuple(arguments, "sO&", &params.name, to_size, &threads))
        return nullptr;
    params.threads = threads < UINT32_MAX ? (uint32_t)threads : UINT32_MAX;
    connection *device = (connection *)PyType_GenericAlloc(types.connection, 0);
    if (!device)
        return nullptr;
    pthread_mutex_init(&device->lock, nullptr);

    PyThreadState *thread = PyEval_SaveThread();
    qg_status status = qg_device_open(&params, &device->device);
    PyEval_RestoreThread(thread);
    if (!check_status(status)) {
        Py_DECREF(&device->base);
        return nullptr;
    }

    const qg_device_info *info = qg_device_describe(device->device);
    snprintf(device->name, sizeof device->name, "%s", info->name);
    device->is_cpu = strcmp(info->backend, "cpu") == 0;
    device->gpu = strcmp(info->backend, "cuda") == 0
                      ? (int)strtol(info->name + strlen("cuda:"), nullptr, 10)
                      : -1;
    return Py_BuildValue("NN", device, describe(info));
}

static PyMethodDef methods[] = {
    {"close", close_connection, METH_NOARGS},
    {"finish", finish, METH_NOARGS},
    {},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, dealloc_connection}, {Py_tp_methods, methods}, {}};

PyType_Spec connection_spec = {"quadriga._native.Connection", sizeof(connection), 0, SEALED_TYPE,
                               slots};

PyMethodDef device_functions[] = {
    {"list_devices", list_devices, METH_NOARGS},
    {"open_device", open_device, METH_VARARGS},
    {},
};
