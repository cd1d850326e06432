/* Kernel: reads P_COLS quads and nothing more, which is the floor under any product of that size.
 * Where P_Y_TYPE is set it copies them.
 */

#define SCAN_STREAMS 4u /* one stream leaves a core's memory bandwidth unused */

void KERNEL_NAME(scan)(const qg_cpu_args *args, uint first, uint end)
{
    size_t begin = (size_t)first * QG_CPU_SCAN_QUADS * 16;
    size_t bytes = (size_t)fewer(end * QG_CPU_SCAN_QUADS, PARAM(P_COLS)) * 16 - begin;
    size_t stream_bytes = bytes / SCAN_STREAMS / sizeof(word) * sizeof(word);
    word seen = {};

    if (PARAM(P_Y_TYPE) != ELEMENT_NONE) {
        memcpy(args->slots[SLOT_Y] + begin, args->slots[SLOT_X] + begin, bytes);
        return;
    }
    for (size_t at = 0; at < stream_bytes; at += sizeof(word)) {
        UNROLL
        for (size_t stream = 0; stream < SCAN_STREAMS; stream++) {
            const char *source = args->slots[SLOT_X] + begin + stream * stream_bytes + at;
            prefetch(source + 4096);
            seen ^= load_word(source);
        }
    }
    volatile word kept = seen;
    (void)kept;
}
