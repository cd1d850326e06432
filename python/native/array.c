#include "objects.h"

#include <string.h>

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_PINNED = 3 };
enum { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4 };

/* DLPack's DLTensor, with which the contents of a "dltensor" capsule begin. */
typedef struct dlpack_tensor {
    char *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL if contiguous */
    uint64_t byte_offset;
} dlpack_tensor;

const dtype_record dtypes[FOREIGN_DTYPE + 1] = {
    [FLOAT32] = {"float32", QG_F32, 4, DLPACK_FLOAT, "f"},
    [FLOAT16] = {"float16", QG_F16, 2, DLPACK_FLOAT, "e"},
    [BFLOAT16] = {"bfloat16", QG_BF16, 2, DLPACK_BFLOAT, ""},
    [INT32] = {"int32", QG_I32, 4, DLPACK_INT, "il"},
    [INT8] = {"int8", NO_TYPE, 1, DLPACK_INT, "b"},
    [UINT8] = {"uint8", NO_TYPE, 1, DLPACK_UINT, "B"},
    [UINT16] = {"uint16", NO_TYPE, 2, DLPACK_UINT, "H"},
    [UINT32] = {"uint32", NO_TYPE, 4, DLPACK_UINT, "IL"},
    [INT64] = {"int64", NO_TYPE, 8, DLPACK_INT, "lq"},
    [FLOAT64] = {"float64", NO_TYPE, 8, DLPACK_FLOAT, "d"},
    [FOREIGN_DTYPE] = {"an unsupported dtype", NO_TYPE},
};

/* Found when the first tensor arrives, so that PyTorch is never imported from here. */
static struct {
    PyObject *tensor_type;
    PyObject *to_dlpack;
    PyObject *current_stream;
    PyObject *allocate;
    PyObject *module;
    PyObject *current_gpu;
    PyObject *allocate_on_gpu; /* may be None */
} torch;

static bool set_rank(const char *name, int rank, array *borrowed)
{
    if (rank > MOST_AXES)
        return raise_status(QG_INVALID, "%s has %d axes, and the limit is %d", name, rank,
                            MOST_AXES);
    borrowed->shape.rank = (size_t)rank;
    return true;
}

static dtype dtype_of_format(const char *format, size_t bytes)
{
    dtype found = FLOAT32;

    format += *format == '<' || *format == '=' || *format == '@';
    if (!format[0] || format[1])
        return FOREIGN_DTYPE;
    while (found < FOREIGN_DTYPE &&
           !(dtypes[found].bytes == bytes && strchr(dtypes[found].formats, *format)))
        found++;
    return found;
}

/* Unlike NumPy's DLPack export, the buffer protocol takes read-only arrays in every release. */
static bool borrow_host_memory(const char *name, array *borrowed)
{
    const Py_buffer *lent = &borrowed->lent;

    if (PyObject_GetBuffer(borrowed->object, &borrowed->lent, PyBUF_RECORDS_RO) != 0 ||
        !set_rank(name, lent->ndim, borrowed))
        return false;
    borrowed->data = lent->buf;
    borrowed->element_bytes = (size_t)lent->itemsize;
    borrowed->dtype = dtype_of_format(lent->format ? lent->format : "B", borrowed->element_bytes);
    borrowed->is_read_only = lent->readonly;
    borrowed->is_contiguous = !lent->strides;
    for (int axis = 0; axis < lent->ndim; axis++) {
        borrowed->shape.sizes[axis] = (size_t)lent->shape[axis];
        borrowed->strides[axis] = lent->strides ? lent->strides[axis] : 0;
    }
    return true;
}

static bool require_tensor(const char *name, PyObject *object)
{
    if (torch.tensor_type && PyObject_TypeCheck(object, (PyTypeObject *)torch.tensor_type))
        return true;

    /* It raises unless the object is a tensor. The reference is kept for good. */
    PyObject *found =
        PyObject_CallMethod(imported.interop, "torch_entry_points", "sO", name, object);
    return found && PyArg_ParseTuple(found, "OOOOOOO", &torch.tensor_type, &torch.to_dlpack,
                                     &torch.current_stream, &torch.allocate, &torch.module,
                                     &torch.current_gpu, &torch.allocate_on_gpu);
}

static bool borrow_tensor(const char *name, array *borrowed)
{
    if (!require_tensor(name, borrowed->object))
        return false;
    borrowed->capsule = PyObject_CallFunctionObjArgs(torch.to_dlpack, borrowed->object, nullptr);
    const dlpack_tensor *tensor =
        borrowed->capsule ? PyCapsule_GetPointer(borrowed->capsule, "dltensor") : nullptr;
    if (!tensor || !set_rank(name, tensor->rank, borrowed))
        return false;
    if (tensor->device_type < DLPACK_CPU || tensor->device_type > DLPACK_PINNED)
        return raise_status(QG_INVALID, "%s is neither a CPU nor a CUDA tensor", name);

    bool is_empty = false;
    borrowed->kind = TORCH_TENSOR;
    borrowed->is_on_gpu = tensor->device_type == DLPACK_CUDA;
    borrowed->gpu = tensor->device_id;
    borrowed->element_bytes = (size_t)tensor->bits * tensor->lanes / 8;
    borrowed->is_contiguous = !tensor->strides;
    while (borrowed->dtype < FOREIGN_DTYPE &&
           !(dtypes[borrowed->dtype].dlpack_code == tensor->code &&
             dtypes[borrowed->dtype].bytes == borrowed->element_bytes))
        borrowed->dtype++;
    for (int axis = 0; axis < tensor->rank; axis++) {
        is_empty |= tensor->shape[axis] == 0;
        borrowed->shape.sizes[axis] = (size_t)tensor->shape[axis];
        borrowed->strides[axis] =
            tensor->strides ? tensor->strides[axis] * (ptrdiff_t)borrowed->element_bytes : 0;
    }
    if (!tensor->data)
        return is_empty || raise_status(QG_INVALID, "%s has no storage", name);
    borrowed->data = tensor->data + tensor->byte_offset;
    return true;
}

bool array_borrow(const char *name, PyObject *object, array *borrowed)
{
    *borrowed = (array){.object = Py_NewRef(object)};
    if (PyObject_CheckBuffer(object))
        return borrow_host_memory(name, borrowed);
    if (!Py_IS_TYPE(object, types.buffer))
        return borrow_tensor(name, borrowed);

    const buffer_object *buffer = (const buffer_object *)object;
    borrowed->kind = DEVICE_BUFFER;
    borrowed->dtype = buffer->dtype;
    borrowed->element_bytes = dtypes[buffer->dtype].bytes;
    borrowed->shape = buffer->shape;
    borrowed->is_contiguous = true;
    return true;
}

void array_release(array *borrowed)
{
    if (borrowed->lent.obj)
        PyBuffer_Release(&borrowed->lent);
    Py_CLEAR(borrowed->capsule);
    Py_CLEAR(borrowed->object);
}

PyObject *array_copy(const array *source)
{
    return source->kind == TORCH_TENSOR
               ? PyObject_CallMethod(source->object, "contiguous", nullptr)
               : PyObject_CallMethod(imported.interop, "contiguous_copy", "(O)", source->object);
}

/* Skips PyTorch's dispatcher, which costs as much as the rest of a call. */
static PyObject *allocate_on_current_gpu(PyObject *name, const shape *extent, PyObject *sizes)
{
    shape steps = {extent->rank};

    for (size_t axis = extent->rank, step = 1; axis-- > 0;) {
        steps.sizes[axis] = step;
        step *= extent->sizes[axis] ? extent->sizes[axis] : 1;
    }
    PyObject *strides = shape_to_tuple(&steps);
    PyObject *element = strides ? PyObject_GetAttr(torch.module, name) : nullptr;
    PyObject *made = element ? PyObject_CallFunctionObjArgs(torch.allocate_on_gpu, sizes, strides,
                                                            element, nullptr)
                             : nullptr;
    Py_XDECREF(strides);
    Py_XDECREF(element);
    return made;
}

static PyObject *allocate_tensor(const array *like, dtype element, const shape *extent,
                                 PyObject *sizes)
{
    PyObject *name = imported.dtype_names[element];

    if (like->is_on_gpu && torch.allocate_on_gpu != Py_None) {
        PyObject *gpu = PyObject_CallNoArgs(torch.current_gpu);
        if (!gpu)
            return nullptr;
        bool is_current = PyLong_AsLong(gpu) == like->gpu;
        Py_DECREF(gpu);
        if (is_current)
            return allocate_on_current_gpu(name, extent, sizes);
    }
    return PyObject_CallFunctionObjArgs(torch.allocate, like->object, sizes,
                                        element == like->dtype ? Py_None : name, nullptr);
}

PyObject *array_allocate(const array *like, dtype element, const shape *extent)
{
    PyObject *sizes = shape_to_tuple(extent);
    PyObject *name = imported.dtype_names[element];
    PyObject *made = nullptr;

    if (!sizes)
        return nullptr;
    if (like->kind == TORCH_TENSOR)
        made = allocate_tensor(like, element, extent, sizes);
    else if (element == BFLOAT16)
        raise_status(QG_INVALID, "NumPy has no bfloat16: pass tensors, or choose another dtype");
    else
        made = PyObject_CallFunctionObjArgs(imported.numpy_empty, sizes, name, nullptr);
    Py_DECREF(sizes);
    return made;
}

bool current_stream(int gpu, void **stream)
{
    PyObject *address = PyObject_CallFunction(torch.current_stream, "i", gpu);

    if (!address)
        return false;
    *stream = PyLong_AsVoidPtr(address);
    Py_DECREF(address);
    return !PyErr_Occurred();
}

bool array_as_rows(const array *source, size_t inner, size_t *rows, size_t *row_bytes,
                   size_t *stride)
{
    bool fits = true;

    *rows = 1;
    *stride = *row_bytes = source->element_bytes;
    for (size_t done = 0; done < source->shape.rank; done++) {
        size_t axis = source->shape.rank - 1 - done;
        size_t size = source->shape.sizes[axis];
        if (size > 1 && !source->is_contiguous) {
            ptrdiff_t step = source->strides[axis];
            if (done >= inner && *rows == 1 && step > (ptrdiff_t)*stride)
                *stride = (size_t)step;
            fits &= step == (ptrdiff_t)(*rows * *stride);
        }
        if (done < inner)
            *stride = *row_bytes *= size;
        else
            *rows *= size;
    }
    return fits || *rows == 0 || *row_bytes == 0;
}

size_t shape_last(const shape *extent)
{
    return extent->rank ? extent->sizes[extent->rank - 1] : 1;
}

shape shape_without_last(shape extent)
{
    extent.rank -= extent.rank > 0;
    return extent;
}

shape shape_append(shape extent, size_t size)
{
    extent.sizes[extent.rank++] = size;
    return extent;
}

PyObject *shape_to_tuple(const shape *extent)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)extent->rank);

    for (size_t axis = 0; tuple && axis < extent->rank; axis++) {
        PyObject *size = PyLong_FromSize_t(extent->sizes[axis]);
        if (!size || PyTuple_SetItem(tuple, (Py_ssize_t)axis, size) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

int to_size(PyObject *object, void *size)
{
    Py_ssize_t value = PyNumber_AsSsize_t(object, PyExc_OverflowError);

    if (value < 0)
        return !PyErr_Occurred() && raise_status(QG_INVALID, "a size cannot be %zd", value);
    *(size_t *)size = (size_t)value;
    return true;
}

int to_shape(PyObject *object, void *extent)
{
    shape *parsed = extent;
    Py_ssize_t rank = PySequence_Size(object);
    bool is_sound = rank >= 0;

    if (rank > QG_MAX_RANK)
        return raise_status(QG_INVALID, "%R has more than %d axes", object, QG_MAX_RANK);
    *parsed = (shape){};
    for (Py_ssize_t axis = 0; is_sound && axis < rank; axis++) {
        PyObject *item = PySequence_GetItem(object, axis);
        is_sound = item && to_size(item, &parsed->sizes[parsed->rank++]);
        Py_XDECREF(item);
    }
    return is_sound;
}
