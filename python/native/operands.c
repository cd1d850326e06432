/* Taking a call's arguments. The library checks bytes; shapes are known only here. */
#include "call.h"

#include <string.h>

static const operand absent;

void call_refuse(call *c, const char *format, ...)
{
    va_list arguments;

    if (c->has_raised)
        return;
    va_start(arguments, format);
    PyObject *reason = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (reason)
        raise_status(QG_INVALID, "%s: %U", c->name, reason);
    Py_XDECREF(reason);
    c->has_raised = true;
}

void call_check(call *c, qg_status status)
{
    if (!c->has_raised && status != QG_OK)
        c->has_raised = !raise_status(status, "%s: %s", c->name, qg_error());
}

static bool find_rows(operand *taken, size_t inner)
{
    return array_as_rows(&taken->array, inner, &taken->rows, &taken->row_bytes, &taken->stride);
}

static void replace_by_copy(call *c, operand *taken, size_t inner)
{
    PyObject *copy = array_copy(&taken->array);

    array_release(&taken->array);
    c->has_raised = !copy || !array_borrow(taken->name, copy, &taken->array);
    Py_XDECREF(copy);
    if (!c->has_raised && !find_rows(taken, inner))
        call_refuse(c, "%s cannot be made contiguous", taken->name);
}

static void check_place(call *c, const operand *taken)
{
    const array *source = &taken->array;

    if (!taken->view && (source->is_on_gpu || source->kind == DEVICE_BUFFER))
        call_refuse(c, "%s must be in host memory", taken->name);
    else if (source->is_on_gpu && source->gpu != c->device->gpu)
        call_refuse(c, "%s is on cuda:%d, and the device is %s", taken->name, source->gpu,
                    c->device->name);
    else if (source->kind == DEVICE_BUFFER)
        take_handle(c, taken->name, source->object, types.buffer);
}

const operand *take(call *c, const char *name, PyObject *object, unsigned usage, size_t inner,
                    qg_view *view)
{
    if (c->has_raised || (object == Py_None && (usage & OPTIONAL)))
        return &absent;

    operand *taken = &c->operands[c->count++];
    *taken = (operand){.name = name, .usage = usage, .view = view};
    c->has_raised = !array_borrow(name, object, &taken->array);
    if (c->has_raised)
        return &absent;
    check_place(c, taken);

    const dtype_record *element = &dtypes[taken->array.dtype];
    if (element->type == NO_TYPE && !(usage & RAW))
        call_refuse(c,
                    "%s has %s elements; numbers are float32, float16 or bfloat16, and ids int32",
                    name, element->name);
    if ((usage & WRITE) && taken->array.is_read_only)
        call_refuse(c, "%s is read-only", name);
    if (!c->has_raised && !find_rows(taken, inner)) {
        if (usage & (WRITE | IN_PLACE))
            call_refuse(c, "%s is used in place, so its rows must be contiguous and evenly spaced",
                        name);
        else
            replace_by_copy(c, taken, inner);
    }
    if (view)
        *view = (qg_view){.type = element->type, .stride = taken->stride};
    return c->has_raised ? &absent : taken;
}

const operand *take_shaped(call *c, const char *name, PyObject *object, unsigned usage,
                           shape extent, size_t inner, qg_view *view)
{
    const operand *taken = take(c, name, object, usage, inner, view);

    expect_shape(c, taken, extent);
    return taken;
}

const operand *take_result(call *c, const result_spec *spec, qg_view *view)
{
    unsigned usage = WRITE | RESULT | spec->usage;

    if (spec->given == Py_None && (usage & READ))
        call_refuse(c, "%s is required to accumulate", spec->name);
    if (spec->given != Py_None || c->has_raised)
        return take_shaped(c, spec->name, spec->given, usage, spec->shape, spec->inner, view);

    const array *like = &spec->like->array;
    PyObject *made = like->kind == DEVICE_BUFFER
                         ? buffer_create(c->device, spec->dtype, &spec->shape)
                         : array_allocate(like, spec->dtype, &spec->shape);
    c->has_raised = !made;
    const operand *taken = take_shaped(c, spec->name, made, usage, spec->shape, spec->inner, view);
    Py_XDECREF(made);
    return taken;
}

void *take_handle(call *c, const char *name, PyObject *object, PyTypeObject *type)
{
    if (!c->has_raised && !Py_IS_TYPE(object, type)) {
        PyErr_Format(PyExc_TypeError, "%s: %s must be %R, not %R", c->name, name, type,
                     Py_TYPE(object));
        c->has_raised = true;
    }
    /* The library would have to follow the handle to tell, and that device may be closed. */
    if (!c->has_raised && ((owned_object *)object)->owner != c->device)
        call_refuse(c, "%s belongs to another device", name);
    return c->has_raised ? nullptr : ((owned_object *)object)->handle;
}

void *create_owned(call *c, PyTypeObject *type, void (*free_handle)(owned_object *))
{
    owned_object *owned = c->has_raised ? nullptr : (owned_object *)PyType_GenericAlloc(type, 0);

    c->has_raised = !owned;
    if (owned) {
        owned->owner = (connection *)Py_NewRef(&c->device->base);
        owned->free_handle = free_handle;
        c->created = &owned->base;
    }
    return owned;
}

void expect_shape(call *c, const operand *taken, shape extent)
{
    const shape *actual = &taken->array.shape;

    if (c->has_raised || !taken->array.object ||
        (actual->rank == extent.rank &&
         memcmp(actual->sizes, extent.sizes, extent.rank * sizeof *extent.sizes) == 0))
        return;

    PyObject *has = shape_to_tuple(actual);
    PyObject *needs = has ? shape_to_tuple(&extent) : nullptr;
    c->has_raised = !needs;
    call_refuse(c, "%s has shape %R, and needs %R", taken->name, has, needs);
    Py_XDECREF(has);
    Py_XDECREF(needs);
}

void expect_rank(call *c, const operand *taken, size_t rank)
{
    if (taken->array.object && taken->array.shape.rank != rank)
        call_refuse(c, "%s has %zu axes, and needs %zu", taken->name, taken->array.shape.rank,
                    rank);
}

void expect_dtype(call *c, const operand *taken, dtype element)
{
    if (taken->array.object && taken->array.dtype != element)
        call_refuse(c, "%s has %s elements, and needs %s", taken->name,
                    dtypes[taken->array.dtype].name, dtypes[element].name);
}

int choose(call *c, const char *name, const char *text, const char *choices)
{
    size_t wanted = strlen(text);
    int index = 0;

    for (const char *choice = choices; *choice; index++) {
        size_t length = strcspn(choice, "|");
        if (length == wanted && memcmp(choice, text, length) == 0)
            return index;
        choice += length + (choice[length] == '|');
    }
    call_refuse(c, "%s is '%s', and must be %s", name, text, choices);
    return 0;
}

qg_type choose_type(call *c, const char *text)
{
    qg_type type = QG_F32;

    call_check(c, qg_type_from_name(text, &type));
    return type;
}

dtype choose_float(call *c, const char *text, dtype otherwise)
{
    return text ? (dtype)choose(c, "dtype", text, "f32|f16|bf16") : otherwise;
}
