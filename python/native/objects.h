/* The Python objects around the library's handles, and what the module shares. */
#ifndef QG_PYTHON_OBJECTS_H
#define QG_PYTHON_OBJECTS_H
#include "array.h"

#include <pthread.h>

#define MOST_OPERANDS (2 + 2 * QG_MAX_GROUP)

typedef struct stream_queue {
    void *stream;
    qg_queue *queue;
    struct stream_queue *next;
} stream_queue;

typedef struct staging_area {
    qg_buffer *buffer;
    size_t bytes;
} staging_area;

typedef struct connection {
    PyObject base;
    char name[32];
    bool is_cpu;
    int gpu; /* the CUDA index, or -1 */
    /* Guards what follows. It is only held without the GIL, so the two cannot deadlock. */
    pthread_mutex_t lock;
    qg_device *device; /* NULL once closed */
    stream_queue *queues;
    staging_area staging[MOST_OPERANDS];
} connection;

/* The first member of whatever a device owns. Its handle dangles once the device is closed. */
typedef struct owned_object {
    PyObject base;
    connection *owner;
    void *handle;
    void (*free_handle)(struct owned_object *object);
} owned_object;

typedef struct buffer_object {
    owned_object owned;
    dtype dtype;
    shape shape;
} buffer_object;

typedef struct weights_object {
    owned_object owned;
    qg_weights_info info;
    const char *type_name;
    size_t source_bytes[3]; /* of the data, scales and zeros uploaded */
    array matrix;           /* of weights used in place */
    qg_buffer *wrapped;
} weights_object;

extern struct module_types {
    PyTypeObject *connection;
    PyTypeObject *buffer;
    PyTypeObject *weights;
    PyTypeObject *rotation;
} types;

extern struct module_imports {
    PyObject *errors; /* by status */
    PyObject *interop;
    PyObject *numpy_empty;
    PyObject *dtype_names[FOREIGN_DTYPE];
} imported;

extern PyType_Spec connection_spec, buffer_spec, weights_spec, rotation_spec;
extern PyMethodDef device_functions[], buffer_functions[], weights_functions[],
    projection_functions[], layer_functions[], attention_functions[], quantize_functions[],
    gguf_functions[];

#define SEALED_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* Always false. The format is PyUnicode_FromFormat's. */
bool raise_status(qg_status status, const char *format, ...);
/* Raises the library's own message unless the status is QG_OK. */
bool check_status(qg_status status);

void free_object(PyObject *object);
void dealloc_owned(PyObject *object);
void release_owned(owned_object *owned);
PyObject *buffer_create(connection *device, dtype element, const shape *extent);

#endif
