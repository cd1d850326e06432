/* NumPy arrays, PyTorch tensors and Buffers, seen alike and without a copy. */
#ifndef QG_PYTHON_ARRAY_H
#define QG_PYTHON_ARRAY_H
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <quadriga.h>

#define MOST_AXES 8
#define NO_TYPE QG_TYPE_LIMIT

typedef enum dtype {
    FLOAT32,
    FLOAT16,
    BFLOAT16,
    INT32,
    INT8,
    UINT8,
    UINT16,
    UINT32,
    INT64,
    FLOAT64,
    FOREIGN_DTYPE
} dtype;

typedef struct dtype_record {
    const char *name; /* as NumPy and PyTorch have it */
    qg_type type;
    size_t bytes;
    uint8_t dlpack_code;
    const char *formats; /* of the buffer protocol */
} dtype_record;

extern const dtype_record dtypes[FOREIGN_DTYPE + 1];

typedef struct shape {
    size_t rank;
    size_t sizes[MOST_AXES + 1]; /* a result may have one axis more than its input */
} shape;

typedef enum array_kind { NUMPY_ARRAY, TORCH_TENSOR, DEVICE_BUFFER } array_kind;

typedef struct array {
    PyObject *object;
    PyObject *capsule; /* a tensor's export */
    Py_buffer lent;    /* a NumPy array's */
    array_kind kind;
    dtype dtype;
    size_t element_bytes;
    shape shape;
    ptrdiff_t strides[MOST_AXES]; /* in bytes */
    bool is_contiguous;           /* if set, strides are not */
    bool is_read_only;
    bool is_on_gpu;
    int gpu;
    char *data;
} array;

/* Functions that return false or NULL have raised an exception. */
bool array_borrow(const char *name, PyObject *object, array *borrowed);
void array_release(array *borrowed);
PyObject *array_copy(const array *source);
/* In the library and on the device of `like`, which is no Buffer. */
PyObject *array_allocate(const array *like, dtype element, const shape *extent);
bool current_stream(int gpu, void **stream);

/* Sees the array as rows of its last `inner` axes. False if no one stride describes it. */
bool array_as_rows(const array *source, size_t inner, size_t *rows, size_t *row_bytes,
                   size_t *stride);

size_t shape_last(const shape *extent);
shape shape_without_last(shape extent);
shape shape_append(shape extent, size_t size);
PyObject *shape_to_tuple(const shape *extent);

/* Converters for PyArg_ParseTuple's "O&". */
int to_size(PyObject *object, void *size);
int to_shape(PyObject *object, void *extent);

#endif
