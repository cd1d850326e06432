/* The block encoders and the symmetric quantizer. */
#include "call.h"

#include <string.h>

#define INT4_GROUP 32

static shape int4_plane(size_t rows, size_t cols, size_t line_cols)
{
    return (shape){2, {(cols + line_cols - 1) / line_cols, rows}};
}

static qg_type choose_block_type(call *c, const char *text)
{
    qg_type type = choose_type(c, text);

    if (type != QG_INT4 && qg_type_block(type) <= 1)
        call_refuse(c, "%s is no block format", text);
    return type;
}

static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *source, *out, *out_scales;
    const char *name;
    qg_convert_params p = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OsOO", types.connection, &device, &source, &name, &out,
                          &out_scales))
        return nullptr;
    call_begin(&c, device, "encode");
    qg_type type = choose_block_type(&c, name);
    const operand *x = take(&c, "x", source, READ, 1, &p.x);
    p.rows = x->rows;
    p.cols = shape_last(&x->array.shape);
    if (x->array.dtype > BFLOAT16) /* the library would take that for a request to decode */
        expect_dtype(&c, x, FLOAT32);

    shape blocks = type == QG_INT4 ? int4_plane(p.rows, p.cols, 2)
                                   : shape_append(shape_without_last(x->array.shape),
                                                  qg_row_bytes(type, p.cols));
    expect_dtype(&c, take_result(&c, &(result_spec){"out", out, x, UINT8, blocks, 1, RAW}, &p.y),
                 UINT8);
    p.y.type = type;
    if (type == QG_INT4)
        take_result(&c,
                    &(result_spec){"scales", out_scales, x, FLOAT16,
                                   int4_plane(p.rows, p.cols, INT4_GROUP), 1},
                    &p.scales);
    if (call_enter(&c))
        c.status = qg_convert(c.queue, &p);
    return call_leave(&c);
}

/* The shape that blocks decode to; `cols` is 0 unless INT4's last nibble is spare. */
static shape decoded_shape(call *c, const operand *blocks, qg_type type, size_t cols)
{
    const shape *given = &blocks->array.shape;
    shape leading = shape_without_last(*given);

    if (type == QG_INT4) {
        cols = cols ? cols : 2 * given->sizes[0];
        expect_shape(c, blocks, int4_plane(shape_last(given), cols, 2));
        return (shape){2, {shape_last(given), cols}};
    }
    size_t block = qg_type_block(type);
    size_t block_bytes = qg_row_bytes(type, block);
    if (cols == 0 && block_bytes)
        cols = shape_last(given) / block_bytes * block;
    if (shape_last(given) != qg_row_bytes(type, cols))
        call_refuse(c, "blocks has rows of %zu bytes, and %zu columns of %s have %zu",
                    shape_last(given), cols, qg_type_name(type), qg_row_bytes(type, cols));
    return shape_append(leading, cols);
}

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *source, *scales, *out;
    const char *name, *element;
    qg_convert_params p = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OsOO&zO", types.connection, &device, &source, &name,
                          &scales, to_size, &p.cols, &element, &out))
        return nullptr;
    call_begin(&c, device, "decode");
    qg_type type = choose_block_type(&c, name);
    const operand *blocks = take(&c, "blocks", source, READ | RAW, 1, &p.x);
    expect_dtype(&c, blocks, UINT8);
    shape decoded = decoded_shape(&c, blocks, type, p.cols);
    p.x.type = type;
    p.cols = shape_last(&decoded);
    p.rows =
        take_result(
            &c, &(result_spec){"out", out, blocks, choose_float(&c, element, FLOAT32), decoded, 1},
            &p.y)
            ->rows;
    take_shaped(&c, "scales", scales, READ | OPTIONAL, int4_plane(p.rows, p.cols, INT4_GROUP), 1,
                &p.scales);
    if (call_enter(&c))
        c.status = qg_convert(c.queue, &p);
    return call_leave(&c);
}

qg_scheme take_scheme(call *c, PyObject *fields)
{
    qg_scheme scheme = {};
    const char *value, *scale_type, *store;
    size_t packed_dim;
    shape block;

    if (c->has_raised)
        return scheme;
    if (PyUnicode_Check(fields)) {
        const char *preset = PyUnicode_AsUTF8AndSize(fields, nullptr);
        c->has_raised = !preset;
        call_check(c, qg_scheme_preset(preset, &scheme));
        return scheme;
    }
    c->has_raised = !PyArg_ParseTuple(fields, "sO&ssO&", &value, to_shape, &block, &scale_type,
                                      &store, to_size, &packed_dim);
    if (c->has_raised)
        return scheme;
    scheme.value = choose(c, "value", value, "q8f|q8s|q4f|q4s|q2f|q2s|e4m3|e5m2|e2m1");
    scheme.scale_type = choose(c, "scale_type", scale_type, "f32|f16|bf16|ue8m0|ue4m3");
    scheme.store = choose(c, "store", store, "packed_u32|native|packed_native");
    scheme.packed_dim = packed_dim < UINT32_MAX ? (uint32_t)packed_dim : UINT32_MAX;
    scheme.block_rank = (uint32_t)block.rank;
    memcpy(scheme.block, block.sizes, sizeof scheme.block);
    return scheme;
}

typedef struct quantizer {
    qg_quantize_params params;
    shape code_shape;
    shape scale_shape;
    dtype code_dtype;
    qg_view values, codes, scales, given_scales;
} quantizer;

static void lay_out(call *c, PyObject *scheme, const shape *extent, quantizer *q)
{
    qg_quantize_params *p = &q->params;
    qg_scheme_layout layout = {};

    p->scheme = take_scheme(c, scheme);
    p->rank = (uint32_t)extent->rank;
    memcpy(p->shape, extent->sizes, sizeof p->shape);
    call_check(c, qg_scheme_query(&p->scheme, p->rank, p->shape, &layout));
    q->code_shape.rank = c->has_raised ? 0 : p->rank;
    q->scale_shape.rank = layout.scale_rank;
    memcpy(q->code_shape.sizes, layout.code_shape, sizeof layout.code_shape);
    memcpy(q->scale_shape.sizes, layout.scale_shape, sizeof layout.scale_shape);
    q->code_dtype = p->scheme.store == QG_PACKED_U32 ? INT32
                    : p->scheme.value <= QG_Q8S      ? INT8
                                                     : UINT8;
}

static dtype scale_dtype(const quantizer *q, const operand *like)
{
    static const dtype by_type[] = {FLOAT32, FLOAT16, BFLOAT16, UINT8, UINT8};
    dtype element = by_type[q->params.scheme.scale_type];

    return element == BFLOAT16 && like->array.kind == NUMPY_ARRAY ? UINT16 : element;
}

/* Codes are bits, so they may come as uint32 or one of PyTorch's 8-bit floats. */
static void expect_stored(call *c, const quantizer *q, const operand *codes, const operand *scales)
{
    if (codes->array.element_bytes != dtypes[q->code_dtype].bytes || codes->array.dtype == FLOAT32)
        expect_dtype(c, codes, q->code_dtype);
    expect_dtype(c, scales, scale_dtype(q, scales));
}

static const qg_quantize_params *bound_params(quantizer *q)
{
    q->params.values = (qg_tensor){q->values.buffer, q->values.type};
    q->params.codes = (qg_tensor){q->codes.buffer};
    q->params.scales = (qg_tensor){q->scales.buffer};
    q->params.given_scales = (qg_tensor){q->given_scales.buffer, q->given_scales.type};
    return &q->params;
}

static PyObject *quantize(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *source, *scheme, *given, *out_codes, *out_scales;
    quantizer q = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OOOOO", types.connection, &device, &source, &scheme, &given,
                          &out_codes, &out_scales))
        return nullptr;
    call_begin(&c, device, "quantize");
    const operand *x = take(&c, "x", source, READ, ALL_AXES, &q.values);
    lay_out(&c, scheme, &x->array.shape, &q);
    take_shaped(&c, "given_scales", given, READ | OPTIONAL, q.scale_shape, ALL_AXES,
                &q.given_scales);
    const operand *codes = take_result(
        &c, &(result_spec){"codes", out_codes, x, q.code_dtype, q.code_shape, ALL_AXES, RAW},
        &q.codes);
    const operand *scales = take_result(
        &c,
        &(result_spec){"scales", out_scales, x, scale_dtype(&q, x), q.scale_shape, ALL_AXES, RAW},
        &q.scales);
    expect_stored(&c, &q, codes, scales);
    if (call_enter(&c))
        c.status = qg_quantize(c.queue, bound_params(&q));
    return call_leave(&c);
}

static PyObject *dequantize(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    connection *device;
    PyObject *given_codes, *given_scales, *scheme, *out;
    const char *element;
    shape extent;
    quantizer q = {};
    call c;

    if (!PyArg_ParseTuple(arguments, "O!OOO&OzO", types.connection, &device, &given_codes,
                          &given_scales, to_shape, &extent, &scheme, &element, &out))
        return nullptr;
    call_begin(&c, device, "dequantize");
    lay_out(&c, scheme, &extent, &q);
    const operand *codes =
        take_shaped(&c, "codes", given_codes, READ | RAW, q.code_shape, ALL_AXES, &q.codes);
    const operand *scales =
        take_shaped(&c, "scales", given_scales, READ | RAW, q.scale_shape, ALL_AXES, &q.scales);
    expect_stored(&c, &q, codes, scales);
    take_result(
        &c, &(result_spec){"out", out, codes, choose_float(&c, element, FLOAT32), extent, ALL_AXES},
        &q.values);
    if (call_enter(&c))
        c.status = qg_dequantize(c.queue, bound_params(&q));
    return call_leave(&c);
}

PyMethodDef quantize_functions[] = {
    {"encode", encode, METH_VARARGS},
    {"decode", decode, METH_VARARGS},
    {"quantize", quantize, METH_VARARGS},
    {"dequantize", dequantize, METH_VARARGS},
    {},
};
