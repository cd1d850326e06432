/* Building OpenCL programs, with their binaries cached on disk. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache.h"
#include "catalog.h"
#include "driver.h"

#define MAX_CONTEXT_DEVICES 64u

static cl_program load_cached(const qg_opencl_device *device, const qg_cache_key *key,
                              const char *options)
{
    cl_program program = nullptr;
    qg_blob binary;

    if (!qg_cache_load(key, &binary))
        return nullptr;
    qg_status status =
        OPENCL_CREATE(program, clCreateProgramWithBinary, device->context, 1, &device->id,
                      &binary.bytes, (const unsigned char **)&binary.data, nullptr);
    if (status == QG_OK &&
        OPENCL(clBuildProgram, program, 1, &device->id, options, nullptr, nullptr) != QG_OK) {
        qg_opencl.clReleaseProgram(program);
        program = nullptr;
    }
    free(binary.data);
    return program;
}

/* A program has a binary for each device of its context, and ours is the only one built. */
static void store_binary(cl_program program, const qg_cache_key *key)
{
    size_t sizes[MAX_CONTEXT_DEVICES] = {};
    void *binaries[MAX_CONTEXT_DEVICES] = {};
    size_t bytes = 0;
    size_t ours = 0;

    if (OPENCL(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, &bytes) !=
        QG_OK)
        return;
    while (ours < MAX_CONTEXT_DEVICES && sizes[ours] == 0)
        ours++;
    if (ours == MAX_CONTEXT_DEVICES)
        return;
    binaries[ours] = malloc(sizes[ours]);
    if (binaries[ours] &&
        OPENCL(clGetProgramInfo, program, CL_PROGRAM_BINARIES, bytes, binaries, nullptr) == QG_OK)
        qg_cache_store(key, (qg_blob){binaries[ours], sizes[ours]});
    free(binaries[ours]);
}

static qg_status fail_with_log(const qg_opencl_device *device, cl_program program, const char *name)
{
    size_t bytes = 0;
    qg_opencl.clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &bytes);
    char *log = calloc(bytes + 1, 1);

    if (log)
        qg_opencl.clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, bytes, log,
                                        nullptr);
    qg_set_error("cannot compile %s: %s: %s", name, qg_error(), log ? log : "");
    free(log);
    return QG_DEVICE_ERROR;
}

static qg_status find_program(const qg_opencl_device *device, const qg_kernel_spec *spec,
                              const char *source, cl_program *program)
{
    bool uses_extensions = spec->features && !(spec->features & QG_HAS_INLINE_PTX);
    char options[32];
    char compiler[sizeof device->identity + sizeof options];
    qg_cache_key key = {compiler, source, strlen(source)};

    /* Some drivers print their warnings, hence -w. */
    snprintf(options, sizeof options, "-w %s",
             uses_extensions ? device->language : "-cl-std=CL1.2");
    snprintf(compiler, sizeof compiler, "%s %s", device->identity, options);
    *program = load_cached(device, &key, options);
    if (*program)
        return QG_OK;

    QG_TRY(
        OPENCL_CREATE(*program, clCreateProgramWithSource, device->context, 1, &source, nullptr));
    if (OPENCL(clBuildProgram, *program, 1, &device->id, options, nullptr, nullptr) != QG_OK)
        return fail_with_log(device, *program, spec->name);
    if (!device->has_own_cache)
        store_binary(*program, &key);
    return QG_OK;
}

qg_status qg_opencl_build(void *state, const qg_kernel_spec *spec, void **kernel)
{
    const qg_opencl_device *device = state;
    char *source = nullptr;
    cl_program program = nullptr;
    qg_kernel_spec adapted = *spec;

    adapted.features |= device->is_emulated ? QG_IS_EMULATED : 0;
    QG_TRY(qg_assemble_source("prelude/opencl.cl", &adapted, &source));
    qg_status status = find_program(device, spec, source, &program);
    if (status == QG_OK)
        status = OPENCL_CREATE(*kernel, clCreateKernel, program, "entry");
    if (program) /* the kernel holds it */
        qg_opencl.clReleaseProgram(program);
    free(source);
    return status;
}
