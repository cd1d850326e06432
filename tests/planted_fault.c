/* The command, with one CPU kernel made wrong in one output. The linker puts this in its place. */
#include "cpu/kernel.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's names */
qg_cpu_kernel __real_qg_product_q8_q4_k_plain;

void __wrap_qg_product_q8_q4_k_plain(const qg_cpu_args *args, uint32_t first, uint32_t end)
{
    __real_qg_product_q8_q4_k_plain(args, first, end);
    if (first == 0 && args->params[P_Y_TYPE] == ELEMENT_F32 && args->params[P_ROWS] > 2)
        ((float *)args->slots[SLOT_Y])[2] += 0.001f;
}
/* NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage) */
