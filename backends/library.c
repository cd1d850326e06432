#include "library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

qg_status qg_library_open(const char *path, const qg_symbol *symbols, size_t count, void *table)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return QG_FAIL(QG_UNAVAILABLE, "%s", dlerror());

    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return QG_FAIL(QG_UNAVAILABLE, "%s is too old: it has no %s", path, symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &function, sizeof function);
    }
    return QG_OK;
}

void qg_keep_result(qg_load_result *result, qg_status status)
{
    result->status = status;
    snprintf(result->reason, sizeof result->reason, "%s", qg_error());
}

qg_status qg_recall_result(const qg_load_result *result)
{
    return result->status == QG_OK ? QG_OK : QG_FAIL(result->status, "%s", result->reason);
}
