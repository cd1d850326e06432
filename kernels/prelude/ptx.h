/* What CUDA and NVIDIA's OpenCL both reach through inline assembly. The including file defines
 * shared_address(). */

#define HAS_BYTE_PERMUTE
FN word byte_permute(word low, word high, word selectors)
{
    word bytes;
    __asm__("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selectors));
    return bytes;
}

#if HAS_MATRIX
#define weight_matrix quad
#define code_matrix uint2
#define MATRIX_LANE (THREAD_ID % MATRIX_LANES)
#define matrix_barrier() __asm__ volatile("bar.warp.sync -1;" ::: "memory")

/* Four 8 x 16-byte matrices. Lane 8m + r names row r of matrix m; lane 4g + t gets word t of row g.
 */
FN quad load_matrices(uint row_address)
{
    word x, y, z, w;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(row_address));
    return make_quad(x, y, z, w);
}

FN weight_matrix load_weight_matrix(context cx, uint at, uint stride)
{
    return load_matrices(
        shared_address(&SHARED128(at + MATRIX_LANE % 16u * stride + MATRIX_LANE / 16u)));
}

FN code_matrix load_code_matrix(context cx, uint at, uint stride)
{
    word x, y;
    code_matrix codes;

    __asm__ volatile(
        "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
        : "=r"(x), "=r"(y)
        : "r"(shared_address(&SHARED128(at + MATRIX_LANE % 8u * stride + MATRIX_LANE / 8u % 2u))));
    codes.x = x;
    codes.y = y;
    return codes;
}

#define MULTIPLY_BYTES(weight_type)                                                                \
    __asm__("mma.sync.aligned.m16n8k32.row.col.s32." weight_type ".s8.s32 {%0, %1, %2, %3}, "      \
            "{%4, %5, %6, %7}, {%8, %9}, {%10, %10, %10, %10};"                                    \
            : "=r"(x), "=r"(y), "=r"(z), "=r"(w)                                                   \
            : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "r"(codes.x),        \
              "r"(codes.y), "r"(start))

FN quad multiply_bytes(weight_matrix weights, bool are_signed, code_matrix codes, word start)
{
    word x, y, z, w;

    if (are_signed)
        MULTIPLY_BYTES("s8");
    else
        MULTIPLY_BYTES("u8");
    return make_quad(x, y, z, w);
}
#define multiply_matrices(weights, codes, start) multiply_bytes(weights, true, codes, start)
#endif
