/* The small operations of a step beside ggml's, on inputs that stay in cache. */
#ifndef BENCH_GGML_LAYERS_H
#define BENCH_GGML_LAYERS_H
#include "command/options.h"
#include "peer.h"

/* Returns an exit code. */
int compare_layers(const options *o, qg_device *device, ggml_backend_t backend);

#endif
