/* Tensor-core instructions, from sm_80. In every shape, lane 4g + t of a warp holds:
 *
 *     A (16 rows)    rows g and g + 8, alternating; part t of the columns, then part t + 4
 *     B (8 tokens)   token g; part t, then part t + 4
 *     C              row g for tokens 2t and 2t + 1, then row g + 8 */
#ifndef QG_CUDA_INSTRUCTIONS_CUH
#define QG_CUDA_INSTRUCTIONS_CUH

FN quad mma_int8_k16(const word a[2], word b, word start)
{
    quad c;
    asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%7, %7, %7, %7};"
        : "=r"(c.x), "=r"(c.y), "=r"(c.z), "=r"(c.w)
        : "r"(a[0]), "r"(a[1]), "r"(b), "r"(start));
    return c;
}

#define MMA_INTO_F32(shape, type)                                                                  \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, "          \
        "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                            \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

FN void mma_half(real c[4], const word a[4], const word b[2])
{
    MMA_INTO_F32("m16n8k16", "f16");
}

/* Operands keep the top 11 bits of their significands. */
FN void mma_tf32(real c[4], const word a[4], const word b[2])
{
    MMA_INTO_F32("m16n8k8", "tf32");
}

FN word pack_halves(real low, real high)
{
    word halves;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(halves) : "f"(high), "f"(low));
    return halves;
}

FN word subtract_halves(word a, word b)
{
    word difference;
    asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
    return difference;
}

#endif
