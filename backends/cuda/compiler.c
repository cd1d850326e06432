#include "compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "catalog.h"
#include "library.h"

#define MAX_ARCHITECTURES 128

uint32_t qg_cuda_features(int architecture)
{
    return QG_HAS_DOT | QG_HAS_SHUFFLE | (architecture >= 80 ? QG_HAS_TENSOR : 0) |
           (architecture >= 90 ? QG_HAS_BULK_COPY : 0);
}

static qg_status try_library(const char *path, int driver_major, qg_nvrtc *nvrtc)
{
#define SYMBOL(name)                                                                               \
    {                                                                                              \
        #name, offsetof(qg_nvrtc, name)                                                            \
    }
    static const qg_symbol symbols[] = {
        SYMBOL(nvrtcVersion),           SYMBOL(nvrtcGetNumSupportedArchs),
        SYMBOL(nvrtcGetSupportedArchs), SYMBOL(nvrtcCreateProgram),
        SYMBOL(nvrtcCompileProgram),    SYMBOL(nvrtcGetProgramLogSize),
        SYMBOL(nvrtcGetProgramLog),     SYMBOL(nvrtcGetCUBINSize),
        SYMBOL(nvrtcGetCUBIN),          SYMBOL(nvrtcDestroyProgram),
    };
    int architectures[MAX_ARCHITECTURES];
    int count = 0;

    if (qg_library_open(path, symbols, QG_COUNT(symbols), nvrtc) != QG_OK)
        return QG_FAIL(QG_UNAVAILABLE, "cannot be loaded");
    if (nvrtc->nvrtcVersion(&nvrtc->major, &nvrtc->minor) != 0 ||
        nvrtc->nvrtcGetNumSupportedArchs(&count) != 0 || count > MAX_ARCHITECTURES ||
        nvrtc->nvrtcGetSupportedArchs(architectures) != 0)
        return QG_FAIL(QG_UNAVAILABLE, "does not answer");
    if (nvrtc->major < 12 || nvrtc->major > driver_major)
        return QG_FAIL(QG_UNAVAILABLE, "version %d, with a CUDA %d driver", nvrtc->major,
                       driver_major);
    for (int i = 0; i < count; i++) {
        if (architectures[i] == nvrtc->architecture)
            return QG_OK;
    }
    return QG_FAIL(QG_UNAVAILABLE, "does not know sm_%d", nvrtc->architecture);
}

qg_status qg_nvrtc_open(int driver_major, int architecture, qg_nvrtc *nvrtc)
{
    static const char *const usual[] = {
        "libnvrtc.so.13",
        "/usr/local/cuda/lib64/libnvrtc.so.13",
        "libnvrtc.so.12",
        "/usr/local/cuda/lib64/libnvrtc.so.12",
    };
    const char *chosen = secure_getenv("QUADRIGA_NVRTC");
    bool is_chosen = chosen && *chosen;
    char tried[QG_MESSAGE_BYTES] = "";

    nvrtc->architecture = architecture;
    for (size_t i = 0; i < (is_chosen ? 1 : QG_COUNT(usual)); i++) {
        const char *path = is_chosen ? chosen : usual[i];
        if (try_library(path, driver_major, nvrtc) == QG_OK)
            return QG_OK;
        size_t used = strlen(tried);
        snprintf(tried + used, sizeof tried - used, "%s (%s), ", path, qg_error());
    }
    return QG_FAIL(QG_UNAVAILABLE, "no usable NVRTC: tried %sand QUADRIGA_NVRTC can name another",
                   tried);
}

static qg_status fail_with_log(const qg_nvrtc *nvrtc, void *program, const char *name)
{
    size_t bytes = 0;
    nvrtc->nvrtcGetProgramLogSize(program, &bytes);
    char *log = calloc(bytes + 1, 1);

    if (log)
        nvrtc->nvrtcGetProgramLog(program, log);
    qg_set_error("NVRTC cannot compile %s: %s", name, log ? log : "");
    free(log);
    return QG_DEVICE_ERROR;
}

static qg_status take_cubin(const qg_nvrtc *nvrtc, void *program, qg_blob *cubin)
{
    if (nvrtc->nvrtcGetCUBINSize(program, &cubin->bytes) == 0) {
        cubin->data = malloc(cubin->bytes);
        if (!cubin->data)
            return QG_OUT_OF_HOST_MEMORY();
        if (nvrtc->nvrtcGetCUBIN(program, cubin->data) == 0)
            return QG_OK;
        free(cubin->data);
    }
    return QG_FAIL(QG_DEVICE_ERROR, "NVRTC gave no machine code");
}

qg_status qg_nvrtc_build(const qg_nvrtc *nvrtc, const qg_kernel_spec *spec, qg_blob *cubin)
{
    char target[32];
    char compiler[128];
    char *source = nullptr;
    void *program = nullptr;
    const char *options[] = {target, "--fmad=false"};

    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", nvrtc->architecture);
    snprintf(compiler, sizeof compiler, "NVRTC %d.%d %s %s", nvrtc->major, nvrtc->minor, options[0],
             options[1]);
    QG_TRY(qg_assemble_source("prelude/cuda.cuh", spec, &source));

    qg_cache_key key = {compiler, source, strlen(source)};
    qg_status status = QG_OK;
    if (qg_cache_load(&key, cubin)) {
        free(source);
        return QG_OK;
    }
    if (nvrtc->nvrtcCreateProgram(&program, source, spec->name, 0, nullptr, nullptr) != 0)
        status = QG_OUT_OF_HOST_MEMORY();
    else if (nvrtc->nvrtcCompileProgram(program, QG_COUNT(options), options) != 0)
        status = fail_with_log(nvrtc, program, spec->name);
    else
        status = take_cubin(nvrtc, program, cubin);
    if (status == QG_OK)
        qg_cache_store(&key, *cubin);
    if (program)
        nvrtc->nvrtcDestroyProgram(&program);
    free(source);
    return status;
}
