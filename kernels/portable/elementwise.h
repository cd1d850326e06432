/* Kernel: an activation, a product or a sum, four elements to a thread. */
#include "layer_launch.h"
#include "math/activation.h"
#include "portable/elements.h"

FN void run(context cx)
{
    uint row_items = DIVIDE_UP(PARAM(P_COLS), 4u);
    uint item = GROUP_ID * THREADS + THREAD_ID;
    address token = to_address(item / row_items);
    uint first = item % row_items * 4u;
    bool has_other = PARAM(E_OTHER_TYPE) != ELEMENT_NONE;
    real values[4];
    real others[4] = {0.0f, 0.0f, 0.0f, 0.0f};

    await_inputs();
    release_successor();
    if (token >= PARAM(P_TOKENS))
        return;
    LOAD_FOUR(SLOT_X, token * PARAM(P_X_STRIDE), first, PARAM(P_COLS), PARAM(P_X_TYPE), values);
    if (has_other)
        LOAD_FOUR(SLOT_OTHER, token * PARAM(E_OTHER_STRIDE), first, PARAM(P_COLS),
                  PARAM(E_OTHER_TYPE), others);
    UNROLL
    for (uint i = 0u; i < 4u; i++)
        values[i] =
            combine(values[i], others[i], PARAM(P_ACTIVATION), has_other, has_flag(cx, FLAG_SUM));
    store_four(cx, token * PARAM(P_Y_STRIDE), first, PARAM(P_COLS), values);
}
