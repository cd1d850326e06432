/* Kernel: raises each block's word in SLOT_SOURCE to the block's largest finite magnitude. The rows
 * that a thread takes lie in one block. */
#include "portable/runs.h"

FN void run(context cx)
{
    place at = find_place(cx, RUN_COLS);
    uint end = at.exists ? min(at.row + PARAM(Q_DEPTH), PARAM(Q_SHAPE + 1)) : 0u;
    word each[RUN_COLS];
    word largest = 0u;

    UNROLL
    for (uint i = 0u; i < RUN_COLS; i++)
        each[i] = 0u;
    await_inputs();
    ROLLED
    for (uint row = at.row; row < end; row++) {
        real values[RUN_COLS];
        load_run(cx, at.col, row, at.plane, values);
        if (HAS_MODE(MODE_SCALE_EACH)) {
            UNROLL
            for (uint i = 0u; i < RUN_COLS; i++)
                each[i] = max(each[i], finite_magnitude(values[i]));
        } else {
            largest = max(largest, finite_largest(values, run_largest(values)));
        }
    }
    release_successor();
    largest = team_largest(cx, largest, false);
    UNROLL
    for (uint i = 0u; i < RUN_COLS; i++) {
        word found = HAS_MODE(MODE_SCALE_EACH)                             ? each[i]
                     : i == 0u && (THREAD_ID & (PARAM(Q_TEAM) - 1u)) == 0u ? largest
                                                                           : 0u;
        if (found != 0u)
            RAISE32(SLOT_SOURCE, scale_at(cx, at.col + i, at.row, at.plane), found);
    }
}
