/* Schemes of the symmetric quantizer. */
#ifndef QG_SCHEME_H
#define QG_SCHEME_H
#include "backend.h"
#include "quadriga.h"

/* A checked scheme's block extent along an axis: from 1 to the axis's length, unless that is 0. */
size_t qg_block_extent(const qg_scheme *scheme, uint32_t rank, const size_t *shape, uint32_t axis);

size_t qg_unit_codes(const qg_scheme *scheme);

#endif
