#include "driver.h"

#include <pthread.h>

#include "library.h"

qg_cuda_driver qg_cuda;
static qg_load_result loaded;

qg_status qg_cuda_check(int result, const char *call)
{
    const char *text = nullptr;

    if (result == 0)
        return QG_OK;
    qg_cuda.cuGetErrorString(result, &text);
    return QG_FAIL(result == CUDA_OUT_OF_MEMORY ? QG_NO_MEMORY : QG_DEVICE_ERROR, "%s: %s (%d)",
                   call, text ? text : "unknown error", result);
}

static qg_status open_driver(void)
{
#define SYMBOL(name, suffix, ...) {#name suffix, offsetof(qg_cuda_driver, name)},
    static const qg_symbol symbols[] = {CUDA_FUNCTIONS(SYMBOL)};

    if (qg_library_open("libcuda.so.1", symbols, QG_COUNT(symbols), &qg_cuda) != QG_OK)
        return QG_FAIL(QG_UNAVAILABLE, "no NVIDIA driver: %s", qg_error());
    if (CUDA(cuInit, 0) != QG_OK || CUDA(cuDriverGetVersion, &qg_cuda.version) != QG_OK)
        return QG_UNAVAILABLE;
    return QG_OK;
}

static void load_once(void)
{
    qg_keep_result(&loaded, open_driver());
}

qg_status qg_cuda_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_once);
    return qg_recall_result(&loaded);
}
