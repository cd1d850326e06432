/* quadriga._native: its types, functions and exceptions. */
#include "objects.h"

struct module_types types;
struct module_imports imported;

bool raise_status(qg_status status, const char *format, ...)
{
    va_list arguments;
    PyObject *error = PyTuple_GetItem(imported.errors, status <= QG_BAD_FILE ? status : 0);

    va_start(arguments, format);
    PyErr_FormatV(error, format, arguments);
    va_end(arguments);
    return false;
}

bool check_status(qg_status status)
{
    if (status != QG_OK)
        raise_status(status, "%s", qg_error());
    return status == QG_OK;
}

static PyObject *import_from(const char *module_name, const char *name)
{
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *found = module ? PyObject_GetAttrString(module, name) : nullptr;

    Py_XDECREF(module);
    return found;
}

static bool import_all(void)
{
    for (size_t i = 0; i < FOREIGN_DTYPE; i++) {
        imported.dtype_names[i] = PyUnicode_InternFromString(dtypes[i].name);
        if (!imported.dtype_names[i])
            return false;
    }
    return (imported.errors = import_from("quadriga._errors", "BY_STATUS")) &&
           (imported.numpy_empty = import_from("numpy", "empty")) &&
           (imported.interop = PyImport_ImportModule("quadriga._interop"));
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

static bool populate(PyObject *module)
{
    PyMethodDef *tables[] = {device_functions,     buffer_functions, weights_functions,
                             projection_functions, layer_functions,  attention_functions,
                             quantize_functions,   gguf_functions,   nullptr};

    for (PyMethodDef **table = tables; *table; table++) {
        if (PyModule_AddFunctions(module, *table) != 0)
            return false;
    }
    return import_all() && add_type(module, &connection_spec, &types.connection) &&
           add_type(module, &buffer_spec, &types.buffer) &&
           add_type(module, &weights_spec, &types.weights) &&
           add_type(module, &rotation_spec, &types.rotation) &&
           PyModule_AddStringConstant(module, "version", qg_version()) == 0;
}

/* NOLINTNEXTLINE(misc-use-internal-linkage): Python looks it up */
PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "quadriga._native", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);

    if (module && !populate(module))
        Py_CLEAR(module);
    return module;
}
