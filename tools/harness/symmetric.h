/* Trials of the symmetric quantizer: it quantizes, then dequantizes what it made. */
#ifndef TOOLS_SYMMETRIC_H
#define TOOLS_SYMMETRIC_H
#include "cases.h"
#include "reference_symmetric.h"

typedef enum symmetric_fill {
    VALUES_NORMAL,
    VALUES_WILD,     /* any exponent, ties, zeros, NaN and infinities, among the given scales too */
    VALUES_EVERY_BIT /* element i has the 16 bits i */
} symmetric_fill;

typedef struct symmetric_settings {
    qg_scheme scheme;
    tensor_shape shape;
    qg_type type; /* of the values, the given scales and the dequantized values */
    symmetric_fill fill;
    bool has_given_scales;
    float given_scale; /* of every block; by default random */
    bool scattered;    /* each tensor has its axes in a random order, with gaps */

    uint64_t seed; /* set by make_symmetric(), from which the strides follow */
} symmetric_settings;

enum { ARRAY_VALUES, ARRAY_CODES, ARRAY_SCALES, ARRAY_GIVEN, ARRAY_RESTORED };

void make_symmetric(const void *settings, uint64_t seed, trial *t);
symmetric_settings random_symmetric(random_source *source);
void add_symmetric_cases(case_list *list);

#endif
