/* The passes that take all of a work item's tokens over some blocks. */

/* Bytes beyond the blocks in hand, whose scales come last and are read first. */
#define PREFETCH_NEAR 6144u
#define UNPACKED_BYTES (21u << 10) /* that leave the first-level cache room for activations */

typedef real unpacked_float[ITEM_TILES][BLOCK_COLS]; /* the largest kind */

/* Packed passes decode weights as they go. For more tokens it pays to unpack a few blocks once, and
 * sweep those. Both do the same arithmetic, so they give the same bits. */
typedef struct precision {
    size_t block_bytes; /* of staged activations */
    const pass_set *packed;
    const pass_set *unpacked; /* optional, with the rest */
    uint most_packed_tokens;
    uint unpacked_bytes;
    void (*unpack)(const pass *p, size_t index);
} precision;

/* Sweeps once for every few tokens. Each prefetches its share of the weights that lie `ahead`. */
static void sweep(const pass_set *passes, pass p, size_t ahead, uint tokens,
                  real totals[][ITEM_TILES])
{
    p.upcoming_step =
        block_words(p.tiles[0]) * sizeof(word) / SUBS / DIVIDE_UP(tokens, passes->most_tokens);
    for (uint tile = 0; tile < ITEM_TILES; tile++)
        p.upcoming[tile] = (const char *)p.tiles[tile].words + ahead;
    for (uint token = 0; token < tokens;) {
        uint count = fewer(tokens - token, passes->most_tokens);
        while (!passes->by_tokens[count])
            count--;
        if (count > 2 && tokens - token == count + 1 && passes->by_tokens[count - 1])
            count--; /* a lone token would wait on its own sums */
        passes->by_tokens[count](&p, &totals[token]);
        token += count;
        p.staged += count * p.token_bytes;
        for (uint tile = 0; tile < ITEM_TILES; tile++)
            p.upcoming[tile] += p.upcoming_step * SUBS * p.blocks;
    }
}

static void multiply_blocks(const precision *plan, pass p, uint tokens, real totals[][ITEM_TILES])
{
    size_t block_bytes = block_words(p.tiles[0]) * sizeof(word);
    union {
        char few[UNPACKED_BYTES];
        unpacked_float one;
    } room;

    if (!plan->unpacked || tokens <= plan->most_packed_tokens) {
        bool is_one_sweep = tokens <= plan->packed->most_tokens;
        sweep(plan->packed, p, is_one_sweep ? block_bytes + PREFETCH_NEAR : p.blocks * block_bytes,
              tokens, totals);
        return;
    }
    p.unpacked = &room;
    for (uint left = p.blocks; left > 0; left -= p.blocks) {
        p.blocks = plan->unpacked_bytes > UNPACKED_BYTES
                       ? 1
                       : fewer(left, UNPACKED_BYTES / plan->unpacked_bytes);
        for (size_t index = 0; index < p.blocks; index++)
            plan->unpack(&p, index);
        sweep(plan->unpacked, p, p.blocks * block_bytes + PREFETCH_NEAR, tokens, totals);
        p.staged += p.blocks * plan->block_bytes;
        for (uint tile = 0; tile < ITEM_TILES; tile++)
            p.tiles[tile] = later_block(p.tiles[tile], p.blocks);
    }
}
