/* Weights: uploaded, or used in place. */
#include "call.h"

#include <structmember.h>

#define INT4_DEFAULT_GROUP 32

static void free_weights(owned_object *object)
{
    qg_weights_free(object->handle);
    qg_buffer_free(((weights_object *)object)->wrapped);
}

static void dealloc_weights(PyObject *object)
{
    weights_object *weights = (weights_object *)object;

    release_owned(&weights->owned);
    array_release(&weights->matrix);
    free_object(object);
}

static void adopt(weights_object *weights, qg_weights *handle)
{
    weights->owned.handle = handle;
    if (handle) {
        weights->info = *qg_weights_describe(handle);
        weights->type_name = qg_type_name(weights->info.type);
    }
}

/* The library takes these as bare pointers, so their sizes are checked here. */
static const operand *take_side(call *c, const char *name, PyObject *object, size_t bytes,
                                dtype element)
{
    const operand *side = take(c, name, object, READ | OPTIONAL | RAW, ALL_AXES, nullptr);

    if (side->array.element_bytes > 1 && element != FOREIGN_DTYPE)
        expect_dtype(c, side, element);
    if (side->array.object && side->row_bytes != bytes)
        call_refuse(c, "%s has %zu bytes, and needs %zu", name, side->row_bytes, bytes);
    if (side->array.object && element != FOREIGN_DTYPE &&
        (uintptr_t)side->array.data % dtypes[element].bytes != 0)
        call_refuse(c, "%s is not aligned to its elements", name);
    return side;
}

static size_t count_scale_bytes(call *c, const qg_weights_params *p)
{
    size_t group = p->group_size ? p->group_size : INT4_DEFAULT_GROUP;
    qg_scheme_layout layout = {};

    if (p->type != QG_SYMMETRIC)
        return (p->cols + group - 1) / group * p->rows * dtypes[FLOAT16].bytes;
    call_check(c, qg_scheme_query(&p->scheme, 2, (size_t[]){p->rows, p->cols}, &layout));
    return layout.scale_bytes;
}

static PyObject *upload_weights(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *data, *scales, *zeros, *g_idx, *scheme;
    const char *type;
    int transposed;
    qg_weights_params p = {};
    qg_weights *handle = nullptr;
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OzO&O&pOOO&OO", types.connection, &device, &data, &type,
                          to_size, &p.rows, to_size, &p.cols, &transposed, &scales, &zeros, to_size,
                          &p.group_size, &g_idx, &scheme))
        return nullptr;
    call_begin(&c, device, "weights");
    const operand *source = take(&c, "data", data, READ | (type ? RAW : 0), ALL_AXES, nullptr);
    const dtype_record *element = &dtypes[source->array.dtype];
    p.type = type ? choose_type(&c, type) : element->type;
    if (source->array.dtype <= BFLOAT16 && element->type != p.type)
        call_refuse(&c, "data has %s elements, and the type is %s", element->name, type);
    if ((p.type == QG_SYMMETRIC) != (scheme != Py_None))
        call_refuse(&c, "scheme is for symmetric weights, which need one");
    if (scheme != Py_None)
        p.scheme = take_scheme(&c, scheme);
    p.data = source->array.data;
    p.bytes = source->row_bytes;
    p.transposed = transposed;

    size_t scale_bytes = count_scale_bytes(&c, &p);
    p.scales = take_side(&c, "scales", scales, scale_bytes,
                         p.type == QG_SYMMETRIC ? FOREIGN_DTYPE : FLOAT16)
                   ->array.data;
    p.zeros = take_side(&c, "zeros", zeros, scale_bytes, FLOAT16)->array.data;
    p.g_idx = (void *)take_side(&c, "g_idx", g_idx, p.cols * sizeof *p.g_idx, INT32)->array.data;
    weights_object *weights = create_owned(&c, types.weights, free_weights);
    if (call_enter(&c)) {
        c.status = qg_weights_upload(device->device, &p, &handle);
        adopt(weights, handle);
        weights->source_bytes[0] = p.bytes;
        weights->source_bytes[1] = p.scales ? scale_bytes : 0;
        weights->source_bytes[2] = p.zeros ? scale_bytes : 0;
    }
    return call_leave(&c);
}

static PyObject *wrap_weights(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *object;
    int transposed;
    qg_view view = {};
    qg_weights *handle = nullptr;
    call c;

    if (!PyArg_ParseTuple(arguments, "O!Op", types.connection, &device, &object, &transposed))
        return nullptr;
    call_begin(&c, device, "weights_in_place");
    const operand *matrix = take(&c, "matrix", object, READ | IN_PLACE, 1, &view);
    const size_t *sizes = matrix->array.shape.sizes;
    expect_rank(&c, matrix, 2);
    if (!device->is_cpu && !matrix->array.is_on_gpu && matrix->array.kind != DEVICE_BUFFER)
        call_refuse(&c, "matrix is in host memory, which %s cannot use in place", device->name);
    weights_object *weights = create_owned(&c, types.weights, free_weights);
    if (weights)
        c.has_raised = !array_borrow("matrix", object, &weights->matrix);
    if (weights && call_enter(&c)) {
        c.status =
            qg_weights_wrap(view, sizes[transposed], sizes[!transposed], transposed, &handle);
        adopt(weights, handle);
        weights->wrapped = matrix->is_wrapped ? view.buffer : nullptr;
        c.operands[0].is_wrapped = false; /* the buffer outlives the call */
    }
    return call_leave(&c);
}

static PyObject *read_weights(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    const weights_object *weights = (const weights_object *)self;
    char *parts[3] = {};
    call c;

    call_begin(&c, weights->owned.owner, "read");
    c.created = PyTuple_New(3);
    c.has_raised = !c.created;
    for (Py_ssize_t i = 0; i < 3 && !c.has_raised; i++) {
        Py_ssize_t bytes = (Py_ssize_t)weights->source_bytes[i];
        PyObject *part = PyBytes_FromStringAndSize(nullptr, bytes);
        c.has_raised = !part || PyTuple_SetItem(c.created, i, part) != 0;
        parts[i] = bytes && !c.has_raised ? PyBytes_AsString(part) : nullptr;
    }
    if (call_enter(&c))
        c.status = qg_weights_read(weights->owned.handle, parts[0], weights->source_bytes[0],
                                   parts[1], parts[2]);
    return call_leave(&c);
}

static PyObject *represent(PyObject *self)
{
    const weights_object *weights = (const weights_object *)self;

    return PyUnicode_FromFormat("<quadriga.Weights %s %zu x %zu on %s>", weights->type_name,
                                weights->info.rows, weights->info.cols, weights->owned.owner->name);
}

static PyMethodDef methods[] = {
    {"read", read_weights, METH_NOARGS, "The bytes of the data, scales and zeros uploaded."},
    {},
};

static PyMemberDef members[] = {
    {"type", T_STRING, offsetof(weights_object, type_name), READONLY},
    {"rows", T_PYSSIZET, offsetof(weights_object, info.rows), READONLY},
    {"cols", T_PYSSIZET, offsetof(weights_object, info.cols), READONLY},
    {"device_bytes", T_PYSSIZET, offsetof(weights_object, info.device_bytes), READONLY},
    {"variant", T_STRING, offsetof(weights_object, info.variant), READONLY},
    {"takes_q8", T_BOOL, offsetof(weights_object, info.takes_q8), READONLY},
    {},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A matrix of `rows` outputs and `cols` inputs. Device.weights() makes one."},
    {Py_tp_dealloc, dealloc_weights},
    {Py_tp_repr, represent},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {},
};

PyType_Spec weights_spec = {"quadriga.Weights", sizeof(weights_object), 0, SEALED_TYPE, slots};

PyMethodDef weights_functions[] = {
    {"upload_weights", upload_weights, METH_VARARGS},
    {"wrap_weights", wrap_weights, METH_VARARGS},
    {},
};
