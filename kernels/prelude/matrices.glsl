/* The dialect's int8 matrices, from VK_NV_cooperative_matrix. Setting a matrix's elements takes
 * NVIDIA's driver six instructions a word, and it loads codes from a buffer a byte at a time, so
 * both come from shared memory. */

/* clang-format off */
#define weight_matrix icoopmatNV<8, gl_ScopeSubgroup, 16, 32>
#define code_matrix icoopmatNV<8, gl_ScopeSubgroup, 32, 8>
#define total_matrix icoopmatNV<32, gl_ScopeSubgroup, 16, 8>
/* clang-format on */

#define MATRIX_LANE gl_SubgroupInvocationID

void matrix_barrier()
{
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                   gl_SemanticsAcquireRelease);
}

weight_matrix load_weight_matrix(context cx, uint at, uint stride)
{
    weight_matrix weights;
    coopMatLoadNV(weights, shared_memory, at, stride, false);
    return weights;
}

code_matrix load_code_matrix(context cx, uint at, uint stride)
{
    code_matrix codes;
    coopMatLoadNV(codes, shared_memory, at, stride, true);
    return codes;
}

quad multiply_matrices(weight_matrix weights, code_matrix codes, word start)
{
    total_matrix totals = coopMatMulAddNV(weights, codes, total_matrix(to_int(start)));
    return make_quad(totals[0], totals[1], totals[2], totals[3]);
}
