/* Unpacks the embedded SPIR-V, which would otherwise be two thirds of the library. */
#include <pthread.h>

#include "catalog.h"
#include "library.h"
#include "state.h"

static qg_load_result unpacked;

static qg_status unpack(void)
{
    const qg_packed_files *files = &qg_spirv_modules_packed;
    size_t (*decompress)(void *, size_t, const void *, size_t) = nullptr;

    QG_TRY(qg_library_open("libzstd.so.1", &(qg_symbol){"ZSTD_decompress"}, 1, &decompress));
    if (decompress(files->room, files->room_bytes, files->frame, files->frame_bytes) !=
        files->room_bytes)
        return QG_FAIL(QG_NO_MEMORY, "libzstd could not unpack the shaders");
    return QG_OK;
}

static void unpack_once(void)
{
    qg_keep_result(&unpacked, unpack());
}

qg_status qg_vulkan_unpack_shaders(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, unpack_once);
    return qg_recall_result(&unpacked);
}
