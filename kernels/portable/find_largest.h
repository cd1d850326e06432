/* Kernel: raises each block's word in SLOT_SOURCE to the block's largest finite magnitude. The
 * patches that a thread takes have the same scales. It starts at the tensor's end, so that the
 * start is still in cache for the next pass. */
#include "portable/patch.h"

FN void run(context cx)
{
    place first = find_place(cx, PARAM(Q_GROUPS) - 1u - GROUP_ID);
    uint end = first.exists ? min(first.row + PARAM(Q_DEPTH), PARAM(Q_SHAPE + 1)) : 0u;
    word largest[SCALE_ROOM];

    UNROLL
    for (uint i = 0u; i < PATCH_SCALES; i++)
        largest[i] = 0u;
    await_inputs();
    ROLLED
    for (place at = first; at.row < end; at.row += PATCH_ROWS) {
        real values[PATCH_ROOM];

        load_patch(cx, at, values);
        bool are_tame = is_tame(cx, values);
        UNROLL
        for (uint i = 0u; i < PATCH_SCALES; i++)
            largest[i] = max(largest[i], find_largest(cx, values, are_tame, i));
    }
    release_successor();
    largest[0] = team_largest(cx, largest[0]);
    UNROLL
    for (uint i = 0u; i < PATCH_SCALES; i++) {
        if (LEADS_TEAM && largest[i] != 0u)
            RAISE32(SLOT_SOURCE, patch_scale_at(cx, first, i), largest[i]);
    }
}
