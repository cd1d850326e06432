/* matmul, its groups, and gated. */
#include "call.h"

/* The arguments that every projection starts with. */
typedef struct input {
    connection *device;
    PyObject *x;
    const char *x_type; /* of Q8_1 blocks, or NULL */
    PyObject *gain;
    float eps;
    const char *precision;
    const char *dtype;
} input;

#define INPUT_FORMAT "O!OzOfsz"
#define INPUT_FIELDS(in)                                                                           \
    types.connection, &(in).device, &(in).x, &(in).x_type, &(in).gain, &(in).eps, &(in).precision, \
        &(in).dtype

static qg_weights_info info_of(const call *c, PyObject *weights)
{
    return c->has_raised ? (qg_weights_info){} : ((const weights_object *)weights)->info;
}

/* Returns the result of a projection to no rows, for take_output() to complete. */
static result_spec take_input(call *c, const input *in, size_t cols, qg_matmul_params *p)
{
    const operand *x = take(c, "x", in->x, READ | (in->x_type ? RAW : 0), 1, &p->x);
    shape tokens = shape_without_last(x->array.shape);

    if (in->x_type) {
        p->x.type = choose_type(c, in->x_type);
        expect_dtype(c, x, UINT8);
    }
    expect_shape(c, x, shape_append(tokens, in->x_type ? qg_row_bytes(p->x.type, cols) : cols));
    take_shaped(c, "norm", in->gain, READ | OPTIONAL, (shape){1, {cols}}, 1, &p->gain);
    p->batch = x->rows;
    p->eps = in->eps;
    p->precision = choose(c, "precision", in->precision, "q8|float");
    return (result_spec){"out", .like = x, .shape = tokens, .inner = 1,
                         .dtype =
                             choose_float(c, in->dtype, in->x_type ? FLOAT32 : x->array.dtype)};
}

static void take_output(call *c, result_spec spec, size_t rows, PyObject *bias, PyObject *out,
                        qg_matmul_params *p)
{
    take_shaped(c, "bias", bias, READ | OPTIONAL, (shape){1, {rows}}, 1, &p->bias);
    spec.given = out;
    spec.shape = shape_append(spec.shape, rows);
    spec.usage = p->accumulate ? READ : 0;
    take_result(c, &spec, &p->y);
}

static PyObject *matmul(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *weights, *bias, *out;
    int accumulate;
    input in;
    call c;

    if (!PyArg_ParseTuple(arguments, INPUT_FORMAT "OOOp", INPUT_FIELDS(in), &weights, &bias, &out,
                          &accumulate))
        return nullptr;
    call_begin(&c, in.device, "matmul");
    qg_matmul_params p = {take_handle(&c, "weights", weights, types.weights),
                          .accumulate = accumulate};
    qg_weights_info info = info_of(&c, weights);
    take_output(&c, take_input(&c, &in, info.cols, &p), info.rows, bias, out, &p);
    if (call_enter(&c))
        c.status = qg_matmul(c.queue, &p);
    return call_leave(&c);
}

static PyObject *matmul_group(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *group, *biases, *outs;
    int accumulate;
    qg_matmul_params entries[QG_MAX_GROUP] = {};
    result_spec spec;
    input in;
    call c;

    if (!PyArg_ParseTuple(arguments, INPUT_FORMAT "O!O!O!p", INPUT_FIELDS(in), &PyTuple_Type,
                          &group, &PyTuple_Type, &biases, &PyTuple_Type, &outs, &accumulate))
        return nullptr;
    call_begin(&c, in.device, "matmul_group");
    c.returns_tuple = true;
    Py_ssize_t count = PyTuple_Size(group);
    if (count < 1 || count > QG_MAX_GROUP)
        call_refuse(&c, "there are %zd weights, and must be from 1 to %d", count, QG_MAX_GROUP);
    if (PyTuple_Size(biases) != count || PyTuple_Size(outs) != count)
        call_refuse(&c, "bias and out need an entry for each of the %zd weights", count);
    for (Py_ssize_t i = 0; i < count && !c.has_raised; i++) {
        PyObject *weights = PyTuple_GetItem(group, i);
        entries[i].weights = take_handle(&c, "weights", weights, types.weights);
        entries[i].accumulate = accumulate;
        qg_weights_info info = info_of(&c, weights);
        if (i == 0)
            spec = take_input(&c, &in, info.cols, entries);
        take_output(&c, spec, info.rows, PyTuple_GetItem(biases, i), PyTuple_GetItem(outs, i),
                    &entries[i]);
    }
    if (call_enter(&c))
        c.status = qg_matmul_group(c.queue, entries, (size_t)count);
    return call_leave(&c);
}

static PyObject *gated(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *gate, *up, *out;
    const char *activation;
    input in;
    call c;

    if (!PyArg_ParseTuple(arguments, INPUT_FORMAT "OOsO", INPUT_FIELDS(in), &gate, &up, &activation,
                          &out))
        return nullptr;
    call_begin(&c, in.device, "gated");
    qg_matmul_params p = {take_handle(&c, "gate", gate, types.weights)};
    const qg_weights *second = take_handle(&c, "up", up, types.weights);
    qg_activation function = choose(&c, "activation", activation, ACTIVATIONS);
    qg_weights_info info = info_of(&c, gate);
    take_output(&c, take_input(&c, &in, info.cols, &p), info.rows, Py_None, out, &p);
    if (call_enter(&c))
        c.status = qg_gated(c.queue, &(qg_gated_params){p.weights, second, p.x, p.y, p.batch,
                                                        p.gain, p.eps, p.precision, function});
    return call_leave(&c);
}

PyMethodDef projection_functions[] = {
    {"matmul", matmul, METH_VARARGS},
    {"matmul_group", matmul_group, METH_VARARGS},
    {"gated", gated, METH_VARARGS},
    {},
};
