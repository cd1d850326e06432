/* Buffer: an array that stays on the device between calls. */
#include <stdckdint.h>

#include "call.h"

static void free_buffer(owned_object *object)
{
    qg_buffer_free(object->handle);
}

PyObject *buffer_create(connection *device, dtype element, const shape *extent)
{
    size_t bytes = dtypes[element].bytes;
    qg_buffer *handle = nullptr;
    call c;

    call_begin(&c, device, "buffer");
    if (element == FOREIGN_DTYPE || extent->rank > MOST_AXES)
        call_refuse(&c, "the dtype is unsupported, or there are more than %d axes", MOST_AXES);
    for (size_t axis = 0; axis < extent->rank; axis++) {
        if (ckd_mul(&bytes, bytes, extent->sizes[axis]))
            call_refuse(&c, "the shape overflows");
    }
    buffer_object *buffer = create_owned(&c, types.buffer, free_buffer);
    if (call_enter(&c)) {
        c.status = qg_buffer_create(device->device, bytes, &handle);
        buffer->owned.handle = handle;
        buffer->dtype = element;
        buffer->shape = *extent;
    }
    return call_leave(&c);
}

static PyObject *buffer_like(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device = nullptr;
    PyObject *source = nullptr;
    array like;

    if (!PyArg_ParseTuple(arguments, "O!O", types.connection, &device, &source))
        return nullptr;
    PyObject *made = array_borrow("source", source, &like)
                         ? buffer_create(device, like.dtype, &like.shape)
                         : nullptr;
    array_release(&like);
    return made;
}

static PyObject *write_buffer(PyObject *self, PyObject *source)
{
    const buffer_object *buffer = (const buffer_object *)self;
    call c;

    call_begin(&c, buffer->owned.owner, "write");
    const operand *from =
        take_shaped(&c, "source", source, READ | RAW, buffer->shape, ALL_AXES, nullptr);
    expect_dtype(&c, from, buffer->dtype);
    if (call_enter(&c))
        c.status =
            qg_buffer_write(c.queue, buffer->owned.handle, 0, from->array.data, from->row_bytes);
    return call_leave(&c);
}

static PyObject *read_buffer(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    static const operand like_numpy = {.array.kind = NUMPY_ARRAY};
    const buffer_object *buffer = (const buffer_object *)self;
    result_spec spec = {"out", Py_None, &like_numpy, buffer->dtype, buffer->shape, ALL_AXES, RAW};
    call c;

    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O", (char *[]){"out", nullptr},
                                     &spec.given))
        return nullptr;
    call_begin(&c, buffer->owned.owner, "read");
    const operand *to = take_result(&c, &spec, nullptr);
    expect_dtype(&c, to, buffer->dtype);
    if (call_enter(&c))
        c.status = qg_buffer_read(c.queue, buffer->owned.handle, 0, to->array.data, to->row_bytes);
    return call_leave(&c);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure))
{
    return shape_to_tuple(&((buffer_object *)self)->shape);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(imported.dtype_names[((buffer_object *)self)->dtype]);
}

static PyMethodDef methods[] = {
    {"write", write_buffer, METH_O, "Copies from a host array of the same shape and dtype."},
    {"read", (PyCFunction)(void (*)(void))read_buffer, METH_VARARGS | METH_KEYWORDS,
     "Copies to `out` on the host, or to a new NumPy array."},
    {},
};

static PyGetSetDef properties[] = {{"shape", get_shape}, {"dtype", get_dtype}, {}};

static PyType_Slot slots[] = {
    {Py_tp_doc, "An array that stays on the device. Device.buffer() makes one."},
    {Py_tp_dealloc, dealloc_owned},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {},
};

PyType_Spec buffer_spec = {"quadriga.Buffer", sizeof(buffer_object), 0, SEALED_TYPE, slots};

PyMethodDef buffer_functions[] = {{"buffer_like", buffer_like, METH_VARARGS}, {}};
