#include "peer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void log_errors_only(enum ggml_log_level level, const char *text,
                            [[maybe_unused]] void *context)
{
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

static void *find_function(ggml_backend_t backend, const char *name)
{
    return ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(ggml_backend_get_device(backend)), name);
}

ggml_backend_t peer_open(const qg_device_info *ours)
{
    bool is_cpu = strcmp(ours->backend, "cpu") == 0;
    const char *name = is_cpu ? "CPU" : strcmp(ours->backend, "vulkan") == 0 ? "Vulkan0" : "CUDA0";

    ggml_log_set(log_errors_only, nullptr);
    ggml_backend_load_all_from_path(getenv("GGML_BACKEND_DIR"));
    ggml_backend_t backend = ggml_backend_init_by_name(name, nullptr);
    if (backend && is_cpu)
        ((ggml_backend_set_n_threads_t)find_function(backend, "ggml_backend_set_n_threads"))(
            backend, (int)ours->units);
    return backend;
}

ggml_backend_buffer_type_t peer_repacking(ggml_backend_t backend)
{
    ggml_backend_dev_get_extra_bufts_t list = (ggml_backend_dev_get_extra_bufts_t)find_function(
        backend, "ggml_backend_dev_get_extra_bufts");

    for (ggml_backend_buffer_type_t *kind = list ? list(ggml_backend_get_device(backend)) : nullptr;
         kind && *kind; kind++) {
        if (strstr(ggml_backend_buft_name(*kind), "REPACK"))
            return *kind;
    }
    return nullptr;
}

/* Their buffer has done it. */
void peer_repack([[maybe_unused]] struct ggml_tensor *weights)
{
}

const char *peer_version(void)
{
    return ggml_version();
}

int peer_node_count(struct ggml_cgraph *graph)
{
    return ggml_graph_n_nodes(graph);
}

struct ggml_tensor *peer_node(struct ggml_cgraph *graph, int index)
{
    return ggml_graph_node(graph, index);
}
