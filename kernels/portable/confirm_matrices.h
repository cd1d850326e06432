/* Kernel: one subgroup multiplies matrices whose product counts upwards, and each lane writes how
 * many of its totals are not those that TOTAL_ROW() and TOTAL_TOKEN() name. */

FN void run(context cx)
{
    uint line = MATRIX_LANE; /* 16 rows of weights, then 8 tokens */
    uint wrong = 0u;

    SHARED128(2u * line) =
        make_quad(line < 16u ? line | 0x100u : 8u | (line - 16u) << 8u, 0u, 0u, 0u);
    SHARED128(2u * line + 1u) = make_quad(0u, 0u, 0u, 0u);
    group_barrier();
    quad totals =
        multiply_matrices(load_weight_matrix(cx, 0u, 2u), load_code_matrix(cx, 32u, 2u), 0u);
    UNROLL
    for (uint i = 0u; i < 4u; i++)
        wrong += quad_word(totals, i) != 8u * TOTAL_ROW(i) + TOTAL_TOKEN(i) ? 1u : 0u;
    STORE32(SLOT_Y, 4u * MATRIX_LANE, wrong);
}
