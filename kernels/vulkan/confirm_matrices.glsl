/* Kernel: one subgroup loads a matrix of counting numbers, and each lane writes how many of its
 * elements are not those that matrices.glsl describes. */
#include "vulkan/matrices.glsl"

void run(context cx)
{
    total_matrix totals;
    uint wrong = 0u;

    SHARED128(OWN_LANE) = 4u * OWN_LANE + make_quad(0u, 1u, 2u, 3u);
    group_barrier();
    coopMatLoadNV(totals, shared_memory, 0u, 2u, false);
    UNROLL
    for (uint i = 0u; i < 4u; i++)
        wrong += uint(to_word(totals[i]) != 8u * TOTAL_ROW(i) + TOTAL_TOKEN(i));
    STORE32(SLOT_Y, 4u * OWN_LANE, wrong);
}
