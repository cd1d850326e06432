/* The CPU products, built once for each format and vector layer. A tile is one block of LANES rows,
 * a vector for each word, and a row of tiles is consecutive. A work item takes two rows of tiles,
 * one from each half of the matrix or from each matrix of a gated product, through a range of
 * tokens. Successive items thus read two unbroken streams.
 *
 * A row's sum runs over its columns in order, whatever the batch and the thread count. */
#include "cpu/elements.h"
#include "cpu/bundle.h"

#include "cpu/pass.h"
#include "cpu/sweeps.h"

#include "cpu/items.h"

#include "cpu/product_float.h"
#ifdef HAS_QUANTS
#include "cpu/product_q8.h"
#endif
