/* Rotations, rope and attention. Tokens are [batch][heads][head_size], and each half of a cache is
 * [sequences][kv_heads][capacity][head_size]. */
#include "call.h"

static void free_rotation(owned_object *object)
{
    qg_rotation_free(object->handle);
}

static PyObject *create_rotation(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *factors;
    const char *pairing, *stretch;
    qg_rotation_params p = {};
    qg_rotation *handle = nullptr;
    call c;

    if (!PyArg_ParseTuple(arguments, "O!O&sdsdO", types.connection, &device, to_size, &p.dims,
                          &pairing, &p.theta, &stretch, &p.growth, &factors))
        return nullptr;
    call_begin(&c, device, "rotation");
    p.pairing = choose(&c, "pairing", pairing, "adjacent|halves");
    p.stretch = choose(&c, "stretch", stretch, "linear|ntk");
    const operand *given =
        take_shaped(&c, "factors", factors, READ | OPTIONAL, (shape){1, {p.dims / 2}}, 1, nullptr);
    expect_dtype(&c, given, FLOAT32);
    p.factors = (void *)given->array.data;
    owned_object *rotation = create_owned(&c, types.rotation, free_rotation);
    if (call_enter(&c)) {
        c.status = qg_rotation_create(device->device, &p, &handle);
        rotation->handle = handle;
    }
    return call_leave(&c);
}

static const operand *take_tokens(call *c, const char *name, PyObject *object, unsigned usage,
                                  qg_view *view)
{
    const operand *tokens = take(c, name, object, usage, 2, view);

    expect_rank(c, tokens, 3);
    return tokens;
}

static const operand *take_cache(call *c, PyObject *keys, PyObject *values, unsigned usage,
                                 qg_cache *cache)
{
    const operand *half = take(c, "keys", keys, usage, 3, &cache->keys);

    expect_rank(c, half, 4);
    take_shaped(c, "values", values, usage, half->array.shape, 3, &cache->values);
    cache->sequences = half->array.shape.sizes[0];
    cache->capacity = half->array.shape.sizes[2];
    return half;
}

static void expect_heads(call *c, const operand *keys, const qg_cache *cache, size_t kv_heads,
                         size_t head_size)
{
    expect_shape(c, keys, (shape){4, {cache->sequences, kv_heads, cache->capacity, head_size}});
    if (keys->array.object && kv_heads == 0) /* the library would read 0 as its default */
        call_refuse(c, "keys has no heads");
}

static PyObject *rope(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *rotation, *positions, *sequences, *queries, *new_keys, *new_values, *keys, *values;
    qg_rope_params p = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OOOOOOOO", types.connection, &device, &rotation, &positions,
                          &sequences, &queries, &new_keys, &new_values, &keys, &values))
        return nullptr;
    call_begin(&c, device, "rope");
    if (rotation != Py_None)
        p.rotation = take_handle(&c, "rotation", rotation, types.rotation);
    const operand *q = take_tokens(&c, "q", queries, READ | WRITE | OPTIONAL, &p.q);
    const operand *k =
        take_tokens(&c, "k", new_keys, READ | OPTIONAL | (keys == Py_None ? WRITE : 0), &p.k);
    const shape *first = q->array.object ? &q->array.shape : &k->array.shape;
    p.batch = first->sizes[0];
    p.heads = q->array.shape.sizes[1];
    p.kv_heads = k->array.shape.sizes[1];
    p.head_size = first->sizes[2];
    if (first->rank == 0 || (keys != Py_None && !k->array.object))
        call_refuse(&c, "q or k is required, and a cache needs k");
    if (k->array.object && p.kv_heads == 0)
        call_refuse(&c, "k has no heads");

    shape per_token = {1, {p.batch}};
    expect_shape(&c, k, (shape){3, {p.batch, p.kv_heads, p.head_size}});
    take_shaped(&c, "v", new_values, READ | OPTIONAL, k->array.shape, 2, &p.v);
    take_shaped(&c, "positions", positions, READ, per_token, 1, &p.positions);
    take_shaped(&c, "sequences", sequences, READ | OPTIONAL, per_token, 1, &p.sequences);
    const operand *half = take_cache(&c, keys, values, READ | WRITE | OPTIONAL, &p.cache);
    expect_heads(&c, half, &p.cache, p.kv_heads, p.head_size);
    if (call_enter(&c))
        c.status = qg_rope(c.queue, &p);
    return call_leave(&c);
}

static PyObject *attention(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *queries, *keys, *values, *positions, *sequences, *out;
    const char *element;
    qg_attention_params p = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OOOOOfzO", types.connection, &device, &queries, &keys,
                          &values, &positions, &sequences, &p.scale, &element, &out))
        return nullptr;
    call_begin(&c, device, "attention");
    const operand *q = take_tokens(&c, "q", queries, READ, &p.q);
    const operand *half = take_cache(&c, keys, values, READ, &p.cache);
    p.batch = q->array.shape.sizes[0];
    p.heads = q->array.shape.sizes[1];
    p.head_size = q->array.shape.sizes[2];
    p.kv_heads = half->array.shape.sizes[1];
    expect_heads(&c, half, &p.cache, p.kv_heads, p.head_size);

    shape per_token = {1, {p.batch}};
    take_shaped(&c, "positions", positions, READ, per_token, 1, &p.positions);
    take_shaped(&c, "sequences", sequences, READ | OPTIONAL, per_token, 1, &p.sequences);
    take_result(
        &c,
        &(result_spec){"out", out, q, choose_float(&c, element, q->array.dtype), q->array.shape, 2},
        &p.y);
    if (call_enter(&c))
        c.status = qg_attention(c.queue, &p);
    return call_leave(&c);
}

static PyType_Slot slots[] = {
    {Py_tp_doc, "RoPE's angles. Device.rotation() makes one."},
    {Py_tp_dealloc, dealloc_owned},
    {},
};

PyType_Spec rotation_spec = {"quadriga.Rotation", sizeof(owned_object), 0, SEALED_TYPE, slots};

PyMethodDef attention_functions[] = {
    {"create_rotation", create_rotation, METH_VARARGS},
    {"rope", rope, METH_VARARGS},
    {"attention", attention, METH_VARARGS},
    {},
};
