/* From a call of the symmetric quantizer to launches. Axes are merged where they can be. A kernel
 * sees three, under 32-bit offsets, so a tensor is then halved until its pieces are that small. */
#include "symmetric.h"

#include <string.h>

#include "cpu/kernel.h"
#include "plan_symmetric.h"

typedef struct box {
    size_t first[QG_MAX_RANK];
    size_t length[QG_MAX_RANK];
} box;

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
    box whole = {};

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
static qg_piece find_piece(const qg_symmetric *call, qg_phase kind, const box *b)
{
    qg_piece p = {.axes = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}};
    bool is_taken[QG_MAX_RANK] = {};

    for (size_t place = 0; place < 3; place++) {
        size_t best = QG_MAX_RANK;
        size_t least = SIZE_MAX;
        for (size_t a = 0; a < call->rank; a++) {
            bool is_packed = call->axes[a].unit > 1 && qg_phase_slots[kind][QG_CODES] >= 0;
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
        if (qg_phase_slots[kind][operand] >= 0)
            p.bindings[operand] = bind(call, operand, b);
    }
    return p;
}

/* A few elements past the last whole span would keep the rest from the CPU's vector kernels. */
static bool has_loose_end(const qg_symmetric *call, const qg_axis *axis, size_t length)
{
    return call->queue->object.device->backend == &qg_cpu_backend &&
           axis->strides[QG_VALUES] == call->operands[QG_VALUES].bytes &&
           length > QG_CPU_SPAN_COLS && length % QG_CPU_SPAN_COLS != 0;
}

/* The axis to halve, or the rank if the box is small enough. Pieces part between units, and in one
 * pass between blocks. */
static size_t find_cut(const qg_symmetric *call, qg_phase kind, const box *b, size_t *cut)
{
    uint64_t reach = QG_MIN(call->queue->object.device->traits->max_binding, INT32_MAX);
    size_t weights[QG_MAX_RANK] = {};
    size_t elements = 1;
    size_t open_axes = 0;
    size_t best = call->rank;

    for (size_t a = 0; a < call->rank; a++) {
        elements *= b->length[a];
        open_axes += b->length[a] > 1 || call->axes[a].unit > 1;
    }
    for (size_t a = 0; a < call->rank; a++) {
        weights[a] = elements > QG_MOST_LAUNCH_ELEMENTS ? b->length[a] : 0;
        for (size_t operand = 0; operand < QG_OPERANDS; operand++) {
            if (qg_phase_slots[kind][operand] >= 0 && bind(call, operand, b).bytes > reach)
                weights[a] = QG_MAX(
                    weights[a], steps_spanned(&call->axes[a], operand, b->first[a], b->length[a]) *
                                    call->axes[a].strides[operand]);
        }
        if (open_axes > 3) /* the shortest makes the fewest launches */
            weights[a] = call->axes[a].unit > 1 ? 0 : SIZE_MAX - b->length[a];

        size_t grain =
            QG_MAX(kind == QUANTIZE_IN_ONE_PASS ? call->axes[a].block : 1, call->axes[a].unit);
        if (b->length[a] > 512 && 256 % grain == 0)
            grain = 256;
        if (kind != QUANTIZE_IN_ONE_PASS && kind < STORE_SCALES &&
            has_loose_end(call, &call->axes[a], b->length[a])) {
            *cut = b->length[a] / QG_CPU_SPAN_COLS * QG_CPU_SPAN_COLS;
            return a;
        }
        if (weights[a] && b->length[a] > grain &&
            (best == call->rank || weights[a] > weights[best])) {
            best = a;
            *cut = QG_ROUND_UP(b->length[a] / 2, grain);
        }
    }
    return best;
}

/* NOLINTNEXTLINE(misc-no-recursion): every level halves the box */
static qg_status emit_pieces(const qg_symmetric *call, qg_phase kind, box b)
{
    size_t cut = 0;
    size_t axis = find_cut(call, kind, &b, &cut);
    box rest = b;

    if (axis == call->rank) {
        for (size_t operand = 0; operand < QG_OPERANDS; operand++) {
            if (qg_phase_slots[kind][operand] >= 0 &&
                bind(call, operand, &b).bytes >
                    QG_MIN(call->queue->object.device->traits->max_binding, INT32_MAX))
                return QG_FAIL(
                    QG_UNSUPPORTED,
                    "the elements of one unit lie further apart than a kernel can reach");
        }
        qg_piece p = find_piece(call, kind, &b);
        qg_step step = qg_plan_piece(call, kind, &p);
        return qg_emit(call->queue, &step);
    }
    b.length[axis] = cut;
    rest.first[axis] += cut;
    rest.length[axis] -= cut;
    QG_TRY(emit_pieces(call, kind, b));
    return emit_pieces(call, kind, rest);
}

/* A phase with a thread for each block. */
static qg_status emit_over_blocks(qg_symmetric call, qg_phase kind, box b)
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

static bool fits_one_pass(const qg_symmetric *call, const box *b)
{
    qg_piece p = find_piece(call, QUANTIZE_IN_ONE_PASS, b);
    return call->rank <= 3 && qg_fits_one_pass(call, &p);
}

qg_status qg_emit_quantize(qg_symmetric *call)
{
    bool has_values = call->operands[QG_VALUES].memory != nullptr;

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
