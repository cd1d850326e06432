/* The CPU kernels that read no weights, built once for each vector layer. */
#include "cpu/scan.h"
#include "cpu/staging.h"
#include "math/symmetric.h"
#include "cpu/encode.h"
#include "cpu/quantize.h"
#include "cpu/strips.h"
#include "cpu/layers.h"
#include "cpu/attend.h"
