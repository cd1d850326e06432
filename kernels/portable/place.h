/* A thread's place in a tensor of the symmetric quantizer. */
#include "math/symmetric.h"
#include "portable/elements.h"
#include "symmetric_launch.h"

#define VALUE MODE_VALUE(MODE)
#define STORED_SCALE MODE_SCALE_TYPE(MODE)
#define BITS VALUE_BITS(VALUE)
#define UNIT_CODES (8u * UNIT_BYTES / BITS)
#define UNIT_BYTES (HAS_MODE(MODE_WORDS) ? 4u : 1u)
#define X_TYPE (MODE_FIELD(MODE, 2u) % 4u)
#define SOURCE_TYPE MODE_SOURCE_TYPE(MODE)
#define PATCH_COLS (1u << MODE_FIELD(MODE, 3u))
#define PATCH_ROWS (1u << MODE_FIELD(MODE, 4u))
#define TEAM (1u << MODE_FIELD(MODE, 5u))
#define HAS_MODE(bit) ((MODE & (bit)) != 0u)

STRUCT(place)
{
    uint col;
    uint row;
    uint plane;
    bool exists;
};

/* A thread past the end takes the first place, so that it can keep up with its team. */
FN place find_place(context cx, uint group)
{
    uint item = group * THREADS + THREAD_ID;
    place at;

    at.row = at.plane = 0u;
    if (!HAS_MODE(MODE_FLAT)) {
        uint band = item / PARAM(Q_RUNS);
        item -= band * PARAM(Q_RUNS);
        if (PARAM(Q_SHAPE + 2) > 1u) {
            uint bands = DIVIDE_UP(PARAM(Q_SHAPE + 1), PARAM(Q_DEPTH));
            at.plane = band / bands;
            band -= at.plane * bands;
        }
        at.row = band * PARAM(Q_DEPTH);
    }
    uint team_col = (item & (TEAM - 1u)) * PATCH_COLS;
    at.col = item / TEAM * PARAM(Q_TEAM_COLS) + team_col;
    at.exists = team_col < PARAM(Q_TEAM_COLS) && at.col < PARAM(Q_SHAPE) &&
                at.row < PARAM(Q_SHAPE + 1) && at.plane < PARAM(Q_SHAPE + 2);
    if (!at.exists)
        at.col = at.row = at.plane = 0u;
    return at;
}

#define BYTES_ALONG(strides, col, row, plane)                                                      \
    ((col) * PARAM(strides) + (row) * PARAM((strides) + 1) + (plane) * PARAM((strides) + 2))

#define BLOCK_ALONG(axis, index)                                                                   \
    (HAS_MODE(MODE_SHIFTS) ? (index) >> PARAM(Q_BLOCK + (axis))                                    \
                           : ((index) + PARAM(Q_PHASE + (axis))) / PARAM(Q_BLOCK + (axis)))

/* An element past the end stands for the last. */
FN uint scale_at(context cx, uint col, uint row, uint plane)
{
    uint along = BLOCK_ALONG(0, min(col, PARAM(Q_SHAPE) - 1u));
    if (HAS_MODE(MODE_FLAT))
        return along * PARAM(Q_SCALE_STRIDE);
    return BYTES_ALONG(Q_SCALE_STRIDE, along, BLOCK_ALONG(1, min(row, PARAM(Q_SHAPE + 1) - 1u)),
                       BLOCK_ALONG(2, plane));
}

FN word load_source(context cx, uint at)
{
    return SOURCE_TYPE <= ELEMENT_F32 ? LOAD32(SLOT_SOURCE, at) : LOAD16(SLOT_SOURCE, at);
}

FN real source_scale(context cx, word bits)
{
    return given_scale(bits, SOURCE_TYPE, VALUE);
}

FN void store_scale(context cx, uint at, word bits)
{
    STORE_BYTES(SLOT_SCALES, at, bits, SCALE_BYTES(STORED_SCALE));
}
