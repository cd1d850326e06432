/* One call into the library. A binding takes its operands, and then:
 *
 *     if (call_enter(&c))
 *         c.status = qg_norm(c.queue, &params);
 *     return call_leave(&c);
 *
 * After a failure the remaining steps do nothing, so only call_enter() needs checking. Between
 * entering and leaving, the device is locked and the GIL is released. */
#ifndef QG_PYTHON_CALL_H
#define QG_PYTHON_CALL_H
#include "objects.h"

#define ALL_AXES MOST_AXES

enum usage {
    READ = 1,
    WRITE = 2,
    OPTIONAL = 4, /* None leaves the view unset */
    RAW = 8,      /* the dtype is the binding's to check */
    RESULT = 16,  /* call_leave() returns it */
    IN_PLACE = 32 /* it may not be copied */
};

typedef struct operand {
    array array; /* without an object if the operand is absent */
    const char *name;
    unsigned usage;
    size_t rows;
    size_t row_bytes;
    size_t stride;
    qg_view *view; /* gets its buffer on entering; NULL for memory that stays on the host */
    bool is_wrapped;
    bool is_staged;
} operand;

typedef struct call {
    connection *device;
    const char *name;
    bool has_raised;
    bool returns_tuple;
    qg_status status;
    const char *complaint; /* of a status that is not the library's */
    qg_queue *queue;
    PyThreadState *thread;
    PyObject *created; /* what call_leave() returns in place of results */
    size_t count;
    operand operands[MOST_OPERANDS];
} call;

void call_begin(call *c, connection *device, const char *name);
bool call_enter(call *c);
PyObject *call_leave(call *c);

/* Raises InvalidError, unless the call has failed already. */
void call_refuse(call *c, const char *format, ...);
void call_check(call *c, qg_status status);

/* Takes an array as rows of its last `inner` axes. */
const operand *take(call *c, const char *name, PyObject *object, unsigned usage, size_t inner,
                    qg_view *view);
const operand *take_shaped(call *c, const char *name, PyObject *object, unsigned usage,
                           shape extent, size_t inner, qg_view *view);

typedef struct result_spec {
    const char *name;
    PyObject *given; /* None allocates */
    const operand *like;
    dtype dtype;
    shape shape;
    size_t inner;
    unsigned usage; /* besides WRITE and RESULT */
} result_spec;

const operand *take_result(call *c, const result_spec *spec, qg_view *view);

/* The handle of Weights or a Rotation, or NULL after a failure. */
void *take_handle(call *c, const char *name, PyObject *object, PyTypeObject *type);
/* A new object of the device's, for call_leave() to return; NULL after a failure. */
void *create_owned(call *c, PyTypeObject *type, void (*free_handle)(owned_object *));

void expect_shape(call *c, const operand *taken, shape extent);
void expect_rank(call *c, const operand *taken, size_t rank);
void expect_dtype(call *c, const operand *taken, dtype element);

/* The index of `text` among choices that '|' separates. */
int choose(call *c, const char *name, const char *text, const char *choices);
qg_type choose_type(call *c, const char *text);
/* "f32", "f16" or "bf16"; NULL gives `otherwise`. */
dtype choose_float(call *c, const char *text, dtype otherwise);

#define ACTIVATIONS "silu|gelu_tanh|gelu_quick|relu"

/* quantize.c: from a preset's name, or the tuple that Python's scheme_fields() makes. */
qg_scheme take_scheme(call *c, PyObject *fields);

#endif
