/* From a call of the symmetric quantizer to launches. Axes are merged where they can be. A kernel
 * sees three, under 32-bit offsets, so a tensor is then halved until its pieces are that small. */
#include "symmetric.h"

#include <string.h>

#include "cpu/kernel.h"
#include "symmetric_launch.h"

#define MOST_PIECE_ELEMENTS ((size_t)1 << 28)
#define MOST_DEPTH 32u
#define SPAN_COLS 32u /* of kernels/cpu/quantize.h */

typedef struct box {
    size_t first[QG_MAX_RANK];
    size_t length[QG_MAX_RANK];
} box;

typedef enum phase {
    QUANTIZE,
    QUANTIZE_IN_ONE_PASS,
    DEQUANTIZE,
    FIND_LARGEST,
    STORE_SCALES,
    CLEAR_LARGEST
} phase;

static const struct {
    const char *kernel;
    uint32_t run_cols;
    int slots[QG_OPERANDS]; /* -1 where it does not use the operand */
} phases[] = {
    [QUANTIZE] = {"quantize", RUN_COLS, {SLOT_X, SLOT_CODES, -1, SLOT_SOURCE}},
    [QUANTIZE_IN_ONE_PASS] = {"quantize", RUN_COLS, {SLOT_X, SLOT_CODES, SLOT_SCALES, -1}},
    [DEQUANTIZE] = {"dequantize", 4, {SLOT_Y, SLOT_CODES, SLOT_SCALES, -1}},
    [FIND_LARGEST] = {"find_largest", RUN_COLS, {SLOT_X, -1, -1, SLOT_SOURCE}},
    [STORE_SCALES] = {"store_scales", 1, {-1, -1, SLOT_SCALES, SLOT_SOURCE}},
    [CLEAR_LARGEST] = {"store_scales", 1, {-1, -1, -1, SLOT_SOURCE}},
};

/* A piece as a kernel sees it. */
typedef struct piece {
    qg_axis axes[3];
    size_t phases[3];
    qg_binding bindings[QG_OPERANDS];
} piece;

static size_t elements_per_step(const qg_axis *axis, size_t operand)
{
    return operand == QG_VALUES ? 1 : operand == QG_CODES ? axis->unit : axis->block;
}

/* Whether the operand runs on from the end of `inner` with the next step of `outer`. */
static bool runs_on(const qg_axis *outer, const qg_axis *inner, size_t operand)
{
    size_t step = elements_per_step(inner, operand);
    size_t stride = inner->strides[operand];

    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): units and blocks are at least 1 */
    return elements_per_step(outer, operand) == 1 && inner->length % step == 0 &&
           (inner->length == step || outer->strides[operand] == inner->length / step * stride);
}

static bool merge(const qg_axis *outer, qg_axis *inner)
{
    bool is_whole = inner->block == inner->length;

    if (outer->length == 1 && outer->unit == 1)
        return true;
    if (!runs_on(outer, inner, QG_VALUES) || !runs_on(outer, inner, QG_CODES) ||
        !(is_whole || (runs_on(outer, inner, QG_SCALES) && runs_on(outer, inner, QG_SOURCE))))
        return false;
    for (size_t operand = 0; operand < QG_OPERANDS; operand++) {
        if (inner->length == elements_per_step(inner, operand))
            inner->strides[operand] = outer->strides[operand];
    }
    inner->block *= is_whole ? outer->block : 1;
    inner->length *= outer->length;
    return true;
}

/* Leaves the axes innermost first. */
static box merge_axes(qg_symmetric *call)
{
    qg_axis merged[QG_MAX_RANK] = {call->axes[call->rank - 1]};
    uint32_t count = 1;
    box whole = {0};

    for (uint32_t axis = call->rank - 1; axis-- > 0;) {
        if (!merge(&call->axes[axis], &merged[count - 1]))
            merged[count++] = call->axes[axis];
    }
    memcpy(call->axes, merged, sizeof merged);
    call->rank = count;
    for (uint32_t axis = 0; axis < count; axis++)
        whole.length[axis] = merged[axis].length;
    return whole;
}

static size_t steps_spanned(const qg_axis *axis, size_t operand, size_t first, size_t length)
{
    size_t step = elements_per_step(axis, operand);
    return (first + length - 1) / step - first / step;
}

static qg_binding bind(const qg_symmetric *call, size_t operand, const box *b)
{
    qg_binding binding = {call->operands[operand].memory, call->operands[operand].offset,
                          call->operands[operand].bytes};

    for (uint32_t a = 0; a < call->rank; a++) {
        const qg_axis *axis = &call->axes[a];
        binding.offset += b->first[a] / elements_per_step(axis, operand) * axis->strides[operand];
        binding.bytes +=
            steps_spanned(axis, operand, b->first[a], b->length[a]) * axis->strides[operand];
    }
    return binding;
}

/* Axis 0 is where values lie closest, and the packed axis is 0 or 1. */
static piece find_piece(const qg_symmetric *call, phase kind, const box *b)
{
    piece p = {.axes = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}};
    bool is_taken[QG_MAX_RANK] = {0};

    for (size_t place = 0; place < 3; place++) {
        size_t best = QG_MAX_RANK;
        size_t least = SIZE_MAX;
        for (size_t a = 0; a < call->rank; a++) {
            bool is_packed = call->axes[a].unit > 1 && phases[kind].slots[QG_CODES] >= 0;
            size_t cost = is_packed && place == 1 ? 0
                          : b->length[a] == 1     ? SIZE_MAX - is_packed
                                                  : 1 + call->axes[a].strides[QG_VALUES];
            if (!is_taken[a] && cost < least) {
                least = cost;
                best = a;
            }
        }
        if (best == QG_MAX_RANK)
            break;
        is_taken[best] = true;
        qg_axis *axis = memcpy(&p.axes[place], &call->axes[best], sizeof *axis);
        axis->length = b->length[best];
        p.phases[place] = b->first[best] % axis->block;
        if (axis->block > axis->length) { /* at most one edge lies inside: keep its place only */
            size_t to_edge = QG_MIN(axis->block - p.phases[place], axis->length);
            axis->block = axis->length;
            p.phases[place] = axis->length - to_edge;
        }
    }
    for (size_t operand = 0; operand < QG_OPERANDS; operand++) {
        if (phases[kind].slots[operand] >= 0)
            p.bindings[operand] = bind(call, operand, b);
    }
    return p;
}

static bool lies_on_end(const qg_symmetric *call, const piece *p, size_t operand, size_t alignment)
{
    const qg_binding *binding = &p->bindings[operand];
    size_t all = binding->memory->origin + binding->offset;

    for (size_t a = 1; a < 3; a++)
        all |= p->axes[a].length > 1 ? p->axes[a].strides[operand] : 0;
    return p->axes[0].strides[operand] == call->operands[operand].bytes && all % alignment == 0;
}

/* The largest power of two that divides the blocks of an axis, and no more than `most`. */
static uint32_t even_part(const piece *p, size_t axis, uint32_t most)
{
    size_t all = most | (p->phases[axis] || p->axes[axis].block < p->axes[axis].length
                             ? p->axes[axis].block | p->phases[axis]
                             : 0);
    return (uint32_t)(all & -all);
}

static void describe_piece(const qg_symmetric *call, phase kind, const piece *p, qg_launch *launch)
{
    size_t first = kind >= STORE_SCALES ? QG_SOURCE : QG_VALUES;
    size_t scales = kind == QUANTIZE || kind == FIND_LARGEST ? QG_SOURCE : QG_SCALES;
    uint32_t *params = launch->params;

    for (size_t a = 0; a < 3; a++) {
        params[Q_SHAPE + a] = (uint32_t)p->axes[a].length;
        params[Q_BLOCK + a] = (uint32_t)p->axes[a].block;
        params[Q_PHASE + a] = (uint32_t)p->phases[a];
        params[Q_X_STRIDE + a] = (uint32_t)p->axes[a].strides[first];
        params[Q_CODE_STRIDE + a] = (uint32_t)p->axes[a].strides[QG_CODES];
        params[Q_SCALE_STRIDE + a] = (uint32_t)p->axes[a].strides[scales];
    }
    for (size_t operand = 0; operand < QG_OPERANDS; operand++) {
        if (phases[kind].slots[operand] >= 0)
            launch->slots[phases[kind].slots[operand]] = p->bindings[operand];
    }
    params[P_X_TYPE] = params[P_Y_TYPE] = call->operands[QG_VALUES].element;
    params[Q_SOURCE_TYPE] = call->operands[QG_SOURCE].element;
    params[P_FLAGS] = kind == CLEAR_LARGEST ? FLAG_CLEAR : 0;
    if (first == QG_VALUES && lies_on_end(call, p, QG_VALUES, 16))
        params[P_FLAGS] |= FLAG_X_ALIGNED | FLAG_Y_ALIGNED;
    if (kind <= QUANTIZE_IN_ONE_PASS && lies_on_end(call, p, QG_CODES, 16))
        params[P_FLAGS] |= FLAG_CODES_ALIGNED;
}

static bool is_cpu(const qg_symmetric *call)
{
    return call->queue->object.device->backend == &qg_cpu_backend;
}

/* Whether the CPU's vector kernels can take the piece. */
static bool has_spans(const qg_symmetric *call, phase kind, const piece *p)
{
    return is_cpu(call) && phases[kind].run_cols == RUN_COLS &&
           p->axes[0].length % SPAN_COLS == 0 && even_part(p, 0, SPAN_COLS) == SPAN_COLS &&
           lies_on_end(call, p, QG_VALUES, 1) &&
           (kind == FIND_LARGEST || (p->axes[1].unit == 1 && lies_on_end(call, p, QG_CODES, 1)));
}

static qg_status emit_piece(const qg_symmetric *call, phase kind, const box *b)
{
    const qg_device *device = call->queue->object.device;
    piece p = find_piece(call, kind, b);
    bool is_vector = has_spans(call, kind, &p);
    const char *name = !is_vector             ? phases[kind].kernel
                       : kind == FIND_LARGEST ? "find_largest_spans"
                                              : "quantize_spans";
    qg_step step = qg_plain_step(device->variant, device->traits, name);
    uint32_t threads = QG_MAX(step.launch.threads, 1);
    uint32_t mode = MODE_SET | (kind == FIND_LARGEST
                                    ? 0
                                    : MODE_TYPES((uint32_t)call->scheme.value,
                                                 (uint32_t)call->scheme.scale_type) |
                                          (call->scheme.store == QG_PACKED_U32 ? MODE_WORDS : 0));
    size_t runs =
        DIVIDE_UP(p.axes[0].length, is_vector ? QG_CPU_QUANTIZE_COLS : phases[kind].run_cols);
    uint32_t team = 1;
    uint32_t depth = 1;

    if (phases[kind].slots[QG_CODES] >= 0 && p.axes[1].unit > 1)
        mode |= MODE_ACROSS;
    if (phases[kind].run_cols == RUN_COLS && !is_vector) {
        uint32_t even = even_part(&p, 0, RUN_COLS * threads);
        mode |= even < RUN_COLS ? MODE_SCALE_EACH : 0;
        while (2 * team * RUN_COLS <= even &&
               (runs % (2 * (size_t)team) == 0 || p.axes[1].length * p.axes[2].length == 1))
            team *= 2;
        depth = even_part(&p, 1, mode & MODE_SCALE_EACH ? MOST_DEPTH : 4);
        if (mode & MODE_ACROSS)
            depth = QG_MAX(depth, (uint32_t)p.axes[1].unit);
    }
    if (kind == QUANTIZE_IN_ONE_PASS)
        mode |= MODE_ONE_PASS;
    describe_piece(call, kind, &p, &step.launch);
    step.launch.params[Q_TEAM] = team;
    step.launch.params[Q_DEPTH] = depth;
    step.launch.shared_bytes = 4 * threads;
    step.spec.constants[C_SHARED_QUADS] = DIVIDE_UP(threads, 4);
    qg_set_mode(device->traits, mode, &step);
    if (kind >= STORE_SCALES || kind == DEQUANTIZE) /* one kernel serves these well enough */
        step.spec.constants[C_MODE] = 0;
    qg_spread_items(runs * DIVIDE_UP(p.axes[1].length, depth) * p.axes[2].length, &step);
    return qg_emit(call->queue, &step);
}

/* The axis to halve, or the rank if the box is small enough. Pieces part between units, and in one
 * pass between blocks. */
static size_t find_cut(const qg_symmetric *call, phase kind, const box *b, size_t *cut)
{
    uint64_t reach = QG_MIN(call->queue->object.device->traits->max_binding, INT32_MAX);
    size_t weights[QG_MAX_RANK] = {0};
    size_t elements = 1;
    size_t open_axes = 0;
    size_t best = call->rank;

    for (size_t a = 0; a < call->rank; a++) {
        elements *= b->length[a];
        open_axes += b->length[a] > 1 || call->axes[a].unit > 1;
    }
    for (size_t a = 0; a < call->rank; a++) {
        weights[a] = elements > MOST_PIECE_ELEMENTS ? b->length[a] : 0;
        for (size_t operand = 0; operand < QG_OPERANDS; operand++) {
            if (phases[kind].slots[operand] >= 0 && bind(call, operand, b).bytes > reach)
                weights[a] = QG_MAX(
                    weights[a], steps_spanned(&call->axes[a], operand, b->first[a], b->length[a]) *
                                    call->axes[a].strides[operand]);
        }
        if (open_axes > 3) /* the shortest makes the fewest launches */
            weights[a] = call->axes[a].unit > 1 ? 0 : SIZE_MAX - b->length[a];

        size_t grain = kind == QUANTIZE_IN_ONE_PASS ? call->axes[a].block : call->axes[a].unit;
        if (b->length[a] > 512)
            grain = QG_MAX(grain, 256);
        if (weights[a] && b->length[a] > grain &&
            (best == call->rank || weights[a] > weights[best])) {
            best = a;
            *cut = QG_ROUND_UP(b->length[a] / 2, grain);
        }
    }
    return best;
}

/* NOLINTNEXTLINE(misc-no-recursion): every level halves the box */
static qg_status emit_pieces(const qg_symmetric *call, phase kind, box b)
{
    size_t cut = 0;
    size_t axis = find_cut(call, kind, &b, &cut);
    box rest = b;

    if (axis == call->rank) {
        for (size_t operand = 0; operand < QG_OPERANDS; operand++) {
            if (phases[kind].slots[operand] >= 0 &&
                bind(call, operand, &b).bytes >
                    QG_MIN(call->queue->object.device->traits->max_binding, INT32_MAX))
                return QG_FAIL(
                    QG_UNSUPPORTED,
                    "the elements of one unit lie further apart than a kernel can reach");
        }
        return emit_piece(call, kind, &b);
    }
    b.length[axis] = cut;
    rest.first[axis] += cut;
    rest.length[axis] -= cut;
    QG_TRY(emit_pieces(call, kind, b));
    return emit_pieces(call, kind, rest);
}

/* A phase with a thread for each block. */
static qg_status emit_over_blocks(qg_symmetric call, phase kind, box b)
{
    for (size_t a = 0; a < call.rank; a++) {
        b.first[a] /= call.axes[a].block;
        b.length[a] = DIVIDE_UP(b.length[a], call.axes[a].block);
        call.axes[a].block = call.axes[a].unit = 1;
    }
    return emit_pieces(&call, kind, b);
}

/* The largest magnitudes of as many blocks as the scratch area holds, then their scales and codes.
 * NOLINTNEXTLINE(misc-no-recursion): every level halves the box */
static qg_status emit_two_passes(qg_symmetric call, box b)
{
    qg_operand *source = &call.operands[QG_SOURCE];
    size_t bytes = 4;
    size_t widest = 0;
    size_t most_grains = 0;

    *source = (qg_operand){&call.queue->scratch, 0, 4, ELEMENT_NONE};
    for (size_t a = 0; a < call.rank; a++) {
        size_t grains = DIVIDE_UP(b.length[a], call.axes[a].block * call.axes[a].unit);
        call.axes[a].strides[QG_SOURCE] = bytes;
        source->offset -= b.first[a] / call.axes[a].block * bytes; /* bind() adds it back */
        bytes *= DIVIDE_UP(b.length[a], call.axes[a].block);
        widest = grains > most_grains ? a : widest;
        most_grains = QG_MAX(grains, most_grains);
    }
    if (bytes > QG_SCRATCH_BYTES) {
        box rest = b;
        b.length[widest] = most_grains / 2 * call.axes[widest].block * call.axes[widest].unit;
        rest.first[widest] += b.length[widest];
        rest.length[widest] -= b.length[widest];
        QG_TRY(emit_two_passes(call, b));
        return emit_two_passes(call, rest);
    }
    QG_TRY(emit_over_blocks(call, CLEAR_LARGEST, b));
    if (call.operands[QG_VALUES].memory)
        QG_TRY(emit_pieces(&call, FIND_LARGEST, b));
    QG_TRY(emit_over_blocks(call, STORE_SCALES, b));
    return call.operands[QG_VALUES].memory ? emit_pieces(&call, QUANTIZE, b) : QG_OK;
}

/* Blocks must be a power of two along the axis of the runs, and nothing along the others. */
static bool fits_one_pass(const qg_symmetric *call, const box *b)
{
    const qg_device *device = call->queue->object.device;
    piece p = find_piece(call, QUANTIZE_IN_ONE_PASS, b);
    size_t block = p.axes[0].block;
    size_t elements = 1;
    size_t most = (size_t)RUN_COLS *
                  QG_MAX(qg_plain_step(device->variant, device->traits, "").launch.threads, 1);

    for (size_t a = 0; a < call->rank; a++)
        elements *= call->axes[a].block;
    if (has_spans(call, QUANTIZE_IN_ONE_PASS, &p))
        most = QG_CPU_QUANTIZE_COLS;
    return elements == block && block >= RUN_COLS && block <= most && (block & (block - 1)) == 0 &&
           p.axes[0].length % block == 0 && p.axes[1].unit == 1 && call->rank <= 3;
}

qg_status qg_emit_quantize(qg_symmetric *call)
{
    bool has_values = call->operands[QG_VALUES].memory != NULL;

    if (!call->operands[QG_SCALES].memory)
        return QG_OK;
    for (size_t a = 0; a < call->rank && !has_values;
         a++) /* an empty tensor still has its one scale */
        call->axes[a] = (qg_axis){1, 1, 1};

    box whole = merge_axes(call);
    if (call->operands[QG_SOURCE].memory) {
        QG_TRY(emit_over_blocks(*call, STORE_SCALES, whole));
        return has_values ? emit_pieces(call, QUANTIZE, whole) : QG_OK;
    }
    if (has_values && fits_one_pass(call, &whole))
        return emit_pieces(call, QUANTIZE_IN_ONE_PASS, whole);
    return emit_two_passes(*call, whole);
}

qg_status qg_emit_dequantize(qg_symmetric *call)
{
    return call->operands[QG_VALUES].memory ? emit_pieces(call, DEQUANTIZE, merge_axes(call))
                                            : QG_OK;
}
