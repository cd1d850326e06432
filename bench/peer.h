/* What differs between ggml (peer_ggml.c) and its fork in ik_llama.cpp (peer_ik.c). */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H
#include <ggml-backend.h>

#include "quadriga.h"

/* The backend that stands against ours: CUDA stands against OpenCL too. NULL if it is missing. */
ggml_backend_t peer_open(const qg_device_info *ours);
const char *peer_version(void);

/* Where the CPU's repacked weights go, or NULL. They pass through peer_repack() once they are set.
 */
ggml_backend_buffer_type_t peer_repacking(ggml_backend_t backend);
void peer_repack(struct ggml_tensor *weights);

int peer_node_count(struct ggml_cgraph *graph);
struct ggml_tensor *peer_node(struct ggml_cgraph *graph, int index);

#endif
