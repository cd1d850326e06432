/* A GGUF file's tensors and metadata, from bytes that Python has mapped. */
#include "objects.h"

#include <string.h>

static PyObject *to_text(const char *text, size_t bytes)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)bytes, "surrogateescape");
}

/* Takes over the item. After a failure the list is gone. */
static void append(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) != 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* NOLINTNEXTLINE(misc-no-recursion): the reader limits nesting */
static PyObject *to_object(const qg_gguf_value *value)
{
    qg_gguf_value element = {};
    uint64_t bits = 0;

    switch (value->kind) {
    case QG_GGUF_STRING:
        return to_text(value->text, value->count);
    case QG_GGUF_BOOL:
        return PyBool_FromLong(value->number != 0);
    case QG_GGUF_F32:
    case QG_GGUF_F64:
        return PyFloat_FromDouble(value->number);
    case QG_GGUF_U64:
    case QG_GGUF_I64: /* a double would round these */
        memcpy(&bits, value->encoded, sizeof bits);
        return value->kind == QG_GGUF_U64 ? PyLong_FromUnsignedLongLong(bits)
                                          : PyLong_FromLongLong((int64_t)bits);
    case QG_GGUF_ARRAY: {
        PyObject *list = PyList_New(0);
        while (list && qg_gguf_next(value, &element))
            append(&list, to_object(&element));
        return list;
    }
    default:
        return PyLong_FromDouble(value->number);
    }
}

static PyObject *list_entries(const qg_gguf *file, const char *Py_UNUSED(start))
{
    PyObject *list = PyList_New(0);
    const qg_gguf_entry *entry;

    for (size_t i = 0; list && (entry = qg_gguf_entry_at(file, i)); i++)
        append(&list, Py_BuildValue("NN", to_text(entry->key, strlen(entry->key)),
                                    to_object(&entry->value)));
    return list;
}

static PyObject *list_tensors(const qg_gguf *file, const char *start)
{
    PyObject *list = PyList_New(0);
    const qg_gguf_tensor *tensor;

    for (size_t i = 0; list && (tensor = qg_gguf_tensor_at(file, i)); i++) {
        shape extent = {};
        for (size_t axis = tensor->rank; axis-- > 0;)
            extent = shape_append(extent, tensor->dims[axis]);
        append(&list, Py_BuildValue("NsNnnnn", to_text(tensor->name, strlen(tensor->name)),
                                    qg_type_name(tensor->type), shape_to_tuple(&extent),
                                    (Py_ssize_t)tensor->rows, (Py_ssize_t)tensor->dims[0],
                                    tensor->data ? (const char *)tensor->data - start : 0,
                                    (Py_ssize_t)(tensor->data ? tensor->bytes : 0)));
    }
    return list;
}

static PyObject *read_gguf(PyObject *source, PyObject *(*list)(const qg_gguf *, const char *))
{
    qg_gguf *file = nullptr;
    Py_buffer bytes;

    if (PyObject_GetBuffer(source, &bytes, PyBUF_SIMPLE) != 0)
        return nullptr;
    PyThreadState *thread = PyEval_SaveThread();
    qg_status status = qg_gguf_parse(bytes.buf, (size_t)bytes.len, &file);
    PyEval_RestoreThread(thread);

    PyObject *result = check_status(status) ? list(file, bytes.buf) : nullptr;
    qg_gguf_close(file);
    PyBuffer_Release(&bytes);
    return result;
}

static PyObject *gguf_tensors(PyObject *Py_UNUSED(module), PyObject *source)
{
    return read_gguf(source, list_tensors);
}

static PyObject *gguf_metadata(PyObject *Py_UNUSED(module), PyObject *source)
{
    return read_gguf(source, list_entries);
}

PyMethodDef gguf_functions[] = {
    {"gguf_tensors", gguf_tensors, METH_O},
    {"gguf_metadata", gguf_metadata, METH_O},
    {},
};
