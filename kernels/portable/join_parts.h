/* Kernel: from the parts of attention to y, an element to each thread. */
#include "math/activation.h"
#include "portable/cache.h"

#define DEPTH 8u /* parts whose loads are in flight; the first ones do not wait for their count */

FN void run(context cx)
{
    uint token = small_quotient(GROUP_ID, PARAM(A_TOKEN_GROUPS));
    uint index = (GROUP_ID - token * PARAM(A_TOKEN_GROUPS)) * THREADS + THREAD_ID;
    uint head = small_quotient(index, PARAM(P_COLS));
    uint results_at = part_result_at(cx, token, head, 0u);
    real largest = LOWEST_SCORE;
    EXACT real sum = 0.0f;
    EXACT real total = 0.0f;

    release_successor(); /* the product that follows loads its weights during attention */
    await_inputs();
    if (head >= PARAM(P_ROWS))
        return;
    cache_place at = find_cache_place(cx, token);
    uint count = at.exists ? at.position + 1u : 0u;
    uint first = 0u;
    do {
        real sums[DEPTH];
        quad ends[DEPTH];
        real earlier = largest;
        UNROLL
        for (uint i = 0u; i < DEPTH; i++) {
            uint part_at =
                results_at + min(first + i, PARAM(A_PARTS) - 1u) * PART_RESULT_BYTES(PARAM(P_COLS));
            sums[i] = as_real(LOAD32(SLOT_STAGED, part_at + 4u * (index - head * PARAM(P_COLS))));
            ends[i] = LOAD128(SLOT_STAGED, part_at + 4u * PARAM(P_COLS));
        }
        UNROLL
        for (uint i = 0u; i < DEPTH; i++) {
            bool is_present = (first + i) * part_keys(count) < count;
            sums[i] = is_present ? sums[i] : 0.0f;
            ends[i].x = is_present ? ends[i].x : as_word(LOWEST_SCORE);
            ends[i].y = is_present ? ends[i].y : 0u;
            largest = real_max(largest, as_real(ends[i].x));
        }
        sum *= quick_decay(largest - earlier);
        total *= quick_decay(largest - earlier);
        UNROLL
        for (uint i = 0u; i < DEPTH; i++) {
            real weight = quick_decay(largest - as_real(ends[i].x));
            sum = multiply_add(weight, sums[i], sum);
            total = multiply_add(weight, as_real(ends[i].y), total);
        }
        first += DEPTH;
    } while (first * part_keys(count) < count);
    real result =
        at.exists ? quick_divide(sum, total) : as_real(to_int(at.position) < 0 ? 0u : F32_NAN);
    STORE_ELEMENT(SLOT_Y, to_address(token) * PARAM(P_Y_STRIDE), index, TYPE_OF(P_Y_TYPE), result);
}
