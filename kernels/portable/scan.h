/* Kernel: reads P_COLS quads and nothing more, which is the floor under any product of that size.
 * Where P_Y_TYPE is set it copies them. */

#define SCAN_DEPTH 4u /* loads in flight for each thread */

FN void run(context cx)
{
    word seen = 0u;

    await_inputs();
    release_successor();
    ROLLED
    for (uint first = GROUP_ID * THREADS * SCAN_DEPTH + THREAD_ID; first < PARAM(P_COLS);
         first += PARAM(P_ROWS) * THREADS * SCAN_DEPTH) {
        quad loaded[SCAN_DEPTH];
        UNROLL
        for (uint i = 0u; i < SCAN_DEPTH; i++) {
            loaded[i] =
                LOAD128(SLOT_X, to_address(min(first + i * THREADS, PARAM(P_COLS) - 1u)) * 16u);
            seen += loaded[i].x ^ loaded[i].y ^ loaded[i].z ^ loaded[i].w;
        }
        UNROLL
        for (uint i = 0u; i < SCAN_DEPTH; i++) {
            if (PARAM(P_Y_TYPE) != ELEMENT_NONE && first + i * THREADS < PARAM(P_COLS))
                STORE128(SLOT_Y, to_address(first + i * THREADS) * 16u, loaded[i]);
        }
    }
    if (seen == 0x9E3779B9u) /* keeps the loads alive */
        STORE32(SLOT_STAGED, 0u, seen);
}
