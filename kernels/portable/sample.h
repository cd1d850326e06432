/* Kernel: chooses an id, a token to each work-group.
 *
 * Top-k, top-p and the draw are one search: for the key at which a running sum of weights passes a
 * target, found ten bits at a time from a histogram. Weights are integers, so no order of adding
 * them shows. A logit's distance is how far its log-probability lies under the largest. */

/* Not every device can fuse, and all must find the same masses. */
FN real multiply_then_add(real a, real b, real c)
{
    EXACT real result = a * b + c;
    return result;
}
#undef multiply_add
#define multiply_add multiply_then_add

#include "layer_launch.h"
#include "math/activation.h"
#include "portable/elements.h"

#define BIN_BITS 10u
#define BINS (1u << BIN_BITS)
#define BIN_ROW 32u
#define FAR (1u << 30u) /* and beyond: a probability under 2e-14 of the largest */

/* Shared memory, in words. */
#define BINS_AT 0u
#define ROWS_AT BINS
#define SECTIONS_AT (ROWS_AT + BIN_ROW) /* the largest rank of each */
#define TOP_AT (SECTIONS_AT + 2048u)
#define FIRST_SECTION_AT (TOP_AT + 1u) /* these two hold complements, to be raised to a minimum */
#define FIRST_ID_AT (TOP_AT + 2u)
#define COARSE_AT (TOP_AT + 3u)
#define FINE_AT (TOP_AT + 4u)

/* What a search orders by, and what it adds up. */
#define SECTIONS_BY_DISTANCE 0u /* of their best: none of the top k is beyond the kth of those */
#define COUNT_BY_DISTANCE 1u
#define MASS_BY_DISTANCE 2u
#define TIES_BY_ID 3u
#define MASS_BY_ID 4u

STRUCT(candidates)
{
    uint ranks_at;
    word top;
    word farthest; /* distance that is still in */
    word last_tie; /* the last id at that distance that is */
    real mass_scale;
};

STRUCT(crossing)
{
    word key;
    word left;   /* of the target, after all lower keys */
    word weight; /* of this key */
};

FN word distance_of(context cx, candidates c, word rank)
{
    EXACT real gap = (ordered_value(c.top) - ordered_value(rank)) * as_real(PARAM(S_GAIN));
    return rank == c.top ? 0u : magnitude_bits(gap) < as_word(to_real(FAR)) ? to_word(gap) : FAR;
}

FN word section_distance(context cx, candidates c, uint section)
{
    return distance_of(cx, c, SHARED32(SECTIONS_AT + section));
}

FN real odds_at(word gap)
{
    return decay(to_real(gap) * (1.0f / DISTANCE_UNIT));
}

FN word mass_at(candidates c, word gap)
{
    return to_word(multiply_add(odds_at(gap), c.mass_scale, 0.5f));
}

/* Does `visit` for each id from first to end whose distance, `gap`, is within reach. The id is
 * `four + i`. */
#define FOR_NEAR_IDS(first, end, reach, visit)                                                     \
    ROLLED                                                                                         \
    for (uint four = (first) + 4u * THREAD_ID; four < (end); four += 4u * THREADS) {               \
        if (section_distance(cx, c, four / SECTION_IDS) > (reach)) {                               \
            four |= (SECTION_IDS - 1u) & ~(4u * THREADS - 1u); /* its last in this section */      \
            continue;                                                                              \
        }                                                                                          \
        quad ranks = LOAD128(SLOT_STAGED, c.ranks_at + 4u * four);                                 \
        if (distance_of(cx, c, max(max(ranks.x, ranks.y), max(ranks.z, ranks.w))) > (reach))       \
            continue;                                                                              \
        UNROLL                                                                                     \
        for (uint i = 0u; i < 4u; i++) {                                                           \
            word gap = distance_of(cx, c, quad_word(ranks, i));                                    \
            if (gap <= (reach))                                                                    \
                visit;                                                                             \
        }                                                                                          \
    }

FN void tally(context cx, candidates c, uint kind, uint id, word gap, word prefix, uint shift)
{
    word key = kind >= TIES_BY_ID ? id : gap;

    if (key >> shift >> BIN_BITS != prefix ||
        (gap == c.farthest ? id > c.last_tie : kind == TIES_BY_ID))
        return;
    word weight = kind == MASS_BY_DISTANCE || kind == MASS_BY_ID ? mass_at(c, gap) : 1u;
    if (weight != 0u)
        SHARED_ADD(BINS_AT + (key >> shift) % BINS, weight);
}

FN void fill_bins(context cx, candidates c, uint kind, word prefix, uint shift)
{
    word past = (prefix + 1u) << BIN_BITS << shift;
    uint first = kind >= TIES_BY_ID ? prefix << BIN_BITS << shift : 0u;
    uint end = min(kind >= TIES_BY_ID ? past : FAR, PARAM(P_BLOCKS) * SECTION_IDS);
    word reach = min(kind >= TIES_BY_ID ? FAR : past, c.farthest);

    group_barrier();
    for (uint bin = THREAD_ID; bin < BINS; bin += THREADS)
        SHARED32(BINS_AT + bin) = 0u;
    group_barrier();
    if (kind == SECTIONS_BY_DISTANCE) {
        for (uint section = THREAD_ID; section < PARAM(P_BLOCKS); section += THREADS)
            SHARED_ADD(BINS_AT + (min(section_distance(cx, c, section), FAR - 1u) >> shift), 1u);
    } else {
        FOR_NEAR_IDS(first, end, reach, tally(cx, c, kind, four + i, gap, prefix, shift))
    }
    group_barrier();
    for (uint row = THREAD_ID; row < BIN_ROW; row += THREADS) {
        word sum = 0u;
        /* Each starts in another bank. LLVM 22 would vectorise a rotation as if it never wrapped.
         */
        for (uint i = 0u; i < BIN_ROW; i++)
            sum += SHARED32(BINS_AT + row * BIN_ROW + (i ^ row));
        SHARED32(ROWS_AT + row) = sum;
    }
    group_barrier();
}

/* Five more bits of the key, from the weights at `at`. */
FN crossing descend(context cx, crossing found, uint at)
{
    uint index = 0u;

    for (; index + 1u < BIN_ROW && SHARED32(at + index) <= found.left; index++)
        found.left -= SHARED32(at + index);
    found.key = found.key * BIN_ROW + index;
    found.weight = SHARED32(at + index);
    return found;
}

/* The first key at which the sum exceeds `count`, plus `share` of the total, or else the last. */
FN crossing search(context cx, candidates c, uint kind, word count, real share)
{
    uint levels = kind >= TIES_BY_ID ? 2u : 3u;
    crossing found;

    found.key = found.left = found.weight = 0u;
    ROLLED
    for (uint level = 0u; level < levels; level++) {
        fill_bins(cx, c, kind, found.key, (levels - 1u - level) * BIN_BITS);
        if (level == 0u) {
            word total = 0u;
            for (uint row = 0u; row < BIN_ROW; row++)
                total += SHARED32(ROWS_AT + row);
            word part = to_word(share * to_real(total));
            if (kind == MASS_BY_DISTANCE) /* top-p asks to reach its share, and has 23 bits of it */
                part -= min(part, 512u);
            found.left = min(count + part, total - 1u);
        }
        found = descend(cx, found, ROWS_AT);
        found = descend(cx, found, BINS_AT + found.key % BIN_ROW * BIN_ROW);
        if (kind == SECTIONS_BY_DISTANCE) { /* a bound need not be tight */
            found.key = ((found.key + 1u) << (2u * BIN_BITS)) - 1u;
            break;
        }
    }
    return found;
}

/* In two words that 2^20 ids cannot overflow, rounding up. */
FN void add_odds(word gap, OUT word sums[2])
{
    word fixed_point = to_word(odds_at(gap) * 4194304.0f) + 1u;
    sums[0] += fixed_point >> 11u;
    sums[1] += fixed_point & 2047u;
}

/* Brings the masses' sum to just under 2^31. */
FN real find_mass_scale(context cx, candidates c)
{
    word sums[2];

    sums[0] = sums[1] = 0u;
    FOR_NEAR_IDS(0u, PARAM(P_BLOCKS) * SECTION_IDS, c.farthest, add_odds(gap, sums))
    SHARED_ADD(COARSE_AT, sums[0]);
    SHARED_ADD(FINE_AT, sums[1]);
    group_barrier();
    return exact_divide(4398046511104.0f,
                        to_real(SHARED32(COARSE_AT) + (SHARED32(FINE_AT) >> 11u) + 1u));
}

FN word scramble(word bits)
{
    bits = (bits ^ (bits >> 16u)) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13u)) * 0xC2B2AE35u;
    return bits ^ (bits >> 16u);
}

FN real uniform_draw(context cx, uint token, word position)
{
    word stream = has_flag(cx, FLAG_HAS_STREAMS) ? LOAD32(SLOT_STREAMS, 4u * token) : 0u;
    word bits = scramble(
        scramble(scramble(scramble(PARAM(S_SEED) + 0x9E3779B9u) + PARAM(S_SEED + 1)) + stream) +
        position * 0x9E3779B9u);
    return to_real(bits >> 8u) * (1.0f / 16777216.0f);
}

/* The stages share one loop, and so one copy of the search. */
FN word draw_id(context cx, candidates c, real draw)
{
    word ties = 0u; /* that top-p keeps, where those are not all */
    word id = 0u;

    ROLLED
    for (uint kind = PARAM(S_TOP_K) < PARAM(P_BLOCKS) ? SECTIONS_BY_DISTANCE : COUNT_BY_DISTANCE;
         kind <= MASS_BY_ID; kind++) {
        word count = kind <= COUNT_BY_DISTANCE ? PARAM(S_TOP_K) : kind == TIES_BY_ID ? ties : 1u;
        real share = kind == MASS_BY_DISTANCE ? as_real(PARAM(S_TOP_P))
                     : kind == MASS_BY_ID     ? draw
                                              : 0.0f;
        if (kind == MASS_BY_DISTANCE)
            c.mass_scale = find_mass_scale(cx, c);
        if (count != 0u && (kind != MASS_BY_DISTANCE || PARAM(S_TOP_P) != 0u)) {
            crossing found = search(cx, c, kind, count - 1u, share);
            word mass = max(mass_at(c, found.key), 1u);
            if (kind == MASS_BY_DISTANCE && found.weight - found.left > mass)
                ties = found.left / mass + 1u;
            c.farthest = kind <= MASS_BY_DISTANCE ? found.key : c.farthest;
            c.last_tie = kind == TIES_BY_ID ? found.key : c.last_tie;
            id = found.key;
        }
    }
    return id;
}

FN word first_maximum(context cx, candidates c)
{
    for (uint section = THREAD_ID; section < PARAM(P_BLOCKS); section += THREADS) {
        if (SHARED32(SECTIONS_AT + section) == c.top)
            SHARED_RAISE(FIRST_SECTION_AT, ~section);
    }
    group_barrier();
    uint first = ~SHARED32(FIRST_SECTION_AT) * SECTION_IDS;
    for (uint id = first + THREAD_ID; id < first + SECTION_IDS; id += THREADS) {
        if (LOAD32(SLOT_STAGED, c.ranks_at + 4u * id) == c.top)
            SHARED_RAISE(FIRST_ID_AT, ~id);
    }
    group_barrier();
    return ~SHARED32(FIRST_ID_AT);
}

FN void run(context cx)
{
    uint token = GROUP_ID;
    candidates c;

    c.ranks_at = token * SAMPLE_TOKEN_BYTES(PARAM(P_BLOCKS));
    c.top = 0u;
    c.farthest = FAR - 1u;
    c.last_tie = FAR;
    c.mass_scale = 0.0f;
    for (uint i = TOP_AT + THREAD_ID; i <= FINE_AT; i += THREADS)
        SHARED32(i) = 0u;
    await_inputs();
    release_successor();
    word position = has_flag(cx, FLAG_HAS_POSITIONS) ? LOAD32(SLOT_POSITIONS, 4u * token) : 0u;
    for (uint section = THREAD_ID; section < PARAM(P_BLOCKS); section += THREADS) {
        word largest =
            LOAD32(SLOT_STAGED, c.ranks_at + 4u * (PARAM(P_BLOCKS) * SECTION_IDS + section));
        SHARED32(SECTIONS_AT + section) = largest;
        c.top = max(c.top, largest);
    }
    group_barrier();
    SHARED_RAISE(TOP_AT, c.top);
    group_barrier();
    c.top = SHARED32(TOP_AT);
    word id = first_maximum(cx, c);
    if (PARAM(S_GAIN) != 0u && c.top != 0u)
        id = draw_id(cx, c, uniform_draw(cx, token, position));
    if (THREAD_ID != 0u)
        return;
    STORE32(SLOT_Y, 4u * token, id);
    if (has_flag(cx, FLAG_ADVANCES) && to_int(position) >= 0) {
        STORE32(SLOT_POSITIONS, 4u * token, position + 1u);
        if (PARAM(S_WINDOW) != 0u)
            STORE32(SLOT_HISTORY,
                    to_address(token) * PARAM(S_HISTORY_STRIDE) +
                        (position + 1u) % PARAM(S_WINDOW) * 4u,
                    id);
    }
}
