/* Our block encoders beside ggml's, which run on the CPU: their speed and their error. */
#ifndef BENCH_GGML_ENCODERS_H
#define BENCH_GGML_ENCODERS_H
#include "command/options.h"

/* On the model's float matrices or, without one, on 8192x8192 Gaussian weights. */
qg_status compare_encoders(const options *o, const qg_gguf *model, qg_device *device);

#endif
