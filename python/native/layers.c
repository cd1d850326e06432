/* norm, the elementwise operations, embed and sample. */
#include "call.h"

static void take_alike(call *c, const operand *x, PyObject *out, const char *element, qg_view *view)
{
    result_spec spec = {"out", out, x, choose_float(c, element, x->array.dtype), x->array.shape, 1};

    take_result(c, &spec, view);
}

static PyObject *norm(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *source, *gain, *out;
    const char *element;
    qg_norm_params p = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OOfO&zO", types.connection, &device, &source, &gain, &p.eps,
                          to_size, &p.heads, &element, &out))
        return nullptr;
    call_begin(&c, device, "norm");
    const operand *x = take(&c, "x", source, READ, 1, &p.x);
    size_t width = shape_last(&x->array.shape);
    if (p.heads == 0 || width % p.heads != 0)
        call_refuse(&c, "x has rows of %zu, which %zu heads do not divide", width, p.heads);
    else
        p.cols = width / p.heads;
    p.batch = x->rows;
    take_shaped(&c, "gain", gain, READ | OPTIONAL, (shape){1, {p.cols}}, 1, &p.gain);
    take_alike(&c, x, out, element, &p.y);
    if (call_enter(&c))
        c.status = qg_norm(c.queue, &p);
    return call_leave(&c);
}

static PyObject *elementwise(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *source, *other, *out;
    const char *kind, *activation, *element;
    qg_elementwise_params p = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!ssOOzO", types.connection, &device, &kind, &activation,
                          &source, &other, &element, &out))
        return nullptr;
    call_begin(&c, device, kind);
    p.kind = choose(&c, "kind", kind, "activate|multiply|add");
    p.activation = choose(&c, "activation", activation, ACTIVATIONS);
    const operand *x = take(&c, "x", source, READ, 1, &p.x);
    p.batch = x->rows;
    p.cols = shape_last(&x->array.shape);
    take_shaped(&c, "other", other, READ | OPTIONAL, x->array.shape, 1, &p.other);
    take_alike(&c, x, out, element, &p.y);
    if (call_enter(&c))
        c.status = qg_elementwise(c.queue, &p);
    return call_leave(&c);
}

static PyObject *embed(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *source, *weights, *out;
    const char *element;
    qg_embed_params p = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OOzO", types.connection, &device, &source, &weights,
                          &element, &out))
        return nullptr;
    call_begin(&c, device, "embed");
    p.weights = take_handle(&c, "weights", weights, types.weights);
    const operand *ids = take(&c, "ids", source, READ, ALL_AXES, &p.ids);
    expect_dtype(&c, ids, INT32);
    p.batch = ids->row_bytes / sizeof(int32_t);
    size_t cols = p.weights ? ((const weights_object *)weights)->info.cols : 0;
    take_result(&c,
                &(result_spec){"out", out, ids, choose_float(&c, element, FLOAT32),
                               shape_append(ids->array.shape, cols), 1},
                &p.y);
    if (call_enter(&c))
        c.status = qg_embed(c.queue, &p);
    return call_leave(&c);
}

static PyObject *sample(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *source, *streams, *positions, *history, *out;
    unsigned long long seed;
    int advances;
    qg_sample_params p = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OfO&fKOOfOpO", types.connection, &device, &source,
                          &p.temperature, to_size, &p.top_k, &p.top_p, &seed, &streams, &positions,
                          &p.penalty, &history, &advances, &out))
        return nullptr;
    call_begin(&c, device, "sample");
    const operand *logits = take(&c, "logits", source, READ, 1, &p.logits);
    shape tokens = shape_without_last(logits->array.shape);
    unsigned state = READ | OPTIONAL | (advances ? WRITE : 0);
    p.batch = logits->rows;
    p.vocabulary = shape_last(&logits->array.shape);
    p.seed = seed;
    p.advances = advances;
    take_shaped(&c, "streams", streams, READ | OPTIONAL, tokens, ALL_AXES, &p.streams);
    take_shaped(&c, "positions", positions, state, tokens, ALL_AXES, &p.positions);
    const operand *past = take(&c, "history", history, state, 1, &p.history);
    p.window = past->array.object ? shape_last(&past->array.shape) : 0;
    expect_shape(&c, past, shape_append(tokens, p.window));
    take_result(&c, &(result_spec){"out", out, logits, INT32, tokens, ALL_AXES}, &p.ids);
    if (call_enter(&c))
        c.status = qg_sample(c.queue, &p);
    return call_leave(&c);
}

PyMethodDef layer_functions[] = {
    {"norm", norm, METH_VARARGS},
    {"elementwise", elementwise, METH_VARARGS},
    {"embed", embed, METH_VARARGS},
    {"sample", sample, METH_VARARGS},
    {},
};
