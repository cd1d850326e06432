/* Kernel: converts scales, one to a thread, or clears the largest magnitudes. The source has x's
 * strides. */
#include "portable/place.h"

FN void run(context cx)
{
    place at = find_place(cx, GROUP_ID);
    uint source_at = BYTES_ALONG(Q_X_STRIDE, at.col, at.row, at.plane);

    await_inputs();
    release_successor();
    if (at.exists && has_flag(cx, FLAG_CLEAR))
        STORE32(SLOT_SOURCE, source_at, 0u);
    else if (at.exists)
        store_scale(cx, BYTES_ALONG(Q_SCALE_STRIDE, at.col, at.row, at.plane),
                    scale_bits(source_scale(cx, load_source(cx, source_at)), STORED_SCALE));
}
