/* Quadriga: LLM decode kernels for CUDA, OpenCL, Vulkan and the CPU, behind one API.
 *
 * Parameters come in structs: name the fields you need, and zero means default. The functions
 * that take them are inline wrappers which also pass the struct's size, so structs can grow.
 *
 * A call that fails returns a status and leaves a message in qg_error(). The library never aborts,
 * exits or prints. One thread at a time may use a device and what belongs to it; different devices
 * may be used from different threads. */
#ifndef QUADRIGA_H
#define QUADRIGA_H

#include "quadriga/attention.h"
#include "quadriga/base.h"
#include "quadriga/device.h"
#include "quadriga/gguf.h"
#include "quadriga/layers.h"
#include "quadriga/matmul.h"
#include "quadriga/quantize.h"
#include "quadriga/sample.h"

#endif
