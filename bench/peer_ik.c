#include "peer.h"

#include <string.h>

void iqk_repack_tensor(struct ggml_tensor *tensor); /* exported, but in no installed header */

ggml_backend_t peer_open(const qg_device_info *ours)
{
    ggml_backend_t backend = strcmp(ours->backend, "cpu") == 0 ? ggml_backend_cpu_init() : nullptr;

    if (backend)
        ggml_backend_cpu_set_n_threads(backend, (int)ours->units);
    return backend;
}

const char *peer_version(void)
{
    return "of ik_llama.cpp";
}

ggml_backend_buffer_type_t peer_repacking(ggml_backend_t backend)
{
    return ggml_backend_get_default_buffer_type(backend);
}

void peer_repack(struct ggml_tensor *weights)
{
    iqk_repack_tensor(weights);
}

int peer_node_count(struct ggml_cgraph *graph)
{
    return graph->n_nodes;
}

struct ggml_tensor *peer_node(struct ggml_cgraph *graph, int index)
{
    return graph->nodes[index];
}
