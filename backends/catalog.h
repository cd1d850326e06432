/* The kernels that the build embedded. cmake/Kernels.cmake writes these tables; each ends with a
 * zeroed row. */
#ifndef QG_CATALOG_H
#define QG_CATALOG_H
#include "backend.h"
#include "cpu/kernel.h"

typedef struct qg_embedded_file {
    const char *name;
    const void *data; /* aligned to 4; text is followed by a zero byte */
    size_t bytes;
} qg_embedded_file;

/* A Zstandard frame, and the room that its files point into. */
typedef struct qg_packed_files {
    const void *frame;
    size_t frame_bytes;
    void *room;
    size_t room_bytes;
} qg_packed_files;

/* Text, by its path under kernels/. */
extern const qg_embedded_file qg_kernel_sources[];
/* SPIR-V, as kernel.decoder.features. */
extern const qg_embedded_file qg_spirv_modules[];
extern const qg_packed_files qg_spirv_modules_packed;

typedef struct qg_cpu_entry {
    const char *name;
    const char *decoder; /* or "" */
    uint32_t features;
    qg_cpu_kernel *run;
} qg_cpu_entry;

extern const qg_cpu_entry qg_cpu_kernels[];

/* NULL if there is none. */
const qg_embedded_file *qg_find_file(const qg_embedded_file *files, const char *name);

/* One text for a run-time compiler: defines, the prelude, then the kernel, with each #include
 * replaced by its file. The caller frees it. */
qg_status qg_assemble_source(const char *prelude, const qg_kernel_spec *spec, char **source);

#endif
