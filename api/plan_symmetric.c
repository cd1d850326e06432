/* Geometry of the symmetric quantizer's kernels. */
#include "plan_symmetric.h"

#include "cpu/kernel.h"
#include "symmetric_launch.h"

#define RUN_BYTES 64u /* of x in a row of a patch; with more, a warp's loads lie too far apart */
#define MOST_TEAM 512u
#define MOST_SEARCHING_TEAM 256u
#define MOST_DEPTH 32u

#define MOST_STRIP_REACH (1u << 30)

const int qg_phase_slots[][QG_OPERANDS] = {
    [QUANTIZE] = {SLOT_X, SLOT_CODES, -1, SLOT_SOURCE},
    [QUANTIZE_IN_ONE_PASS] = {SLOT_X, SLOT_CODES, SLOT_SCALES, -1},
    [DEQUANTIZE] = {SLOT_Y, SLOT_CODES, SLOT_SCALES, -1},
    [FIND_LARGEST] = {SLOT_X, -1, -1, SLOT_SOURCE},
    [STORE_SCALES] = {-1, -1, SLOT_SCALES, SLOT_SOURCE},
    [CLEAR_LARGEST] = {-1, -1, -1, SLOT_SOURCE},
};

static const char *const kernel_names[] = {"quantize",     "quantize",     "dequantize",
                                           "find_largest", "store_scales", "store_scales"};

typedef struct patch {
    uint32_t cols;
    uint32_t rows;
    uint32_t team;
    uint32_t team_cols;
    uint32_t depth;
    bool scales_cols;
    bool scales_rows;
} patch;

static const qg_device *device_of(const qg_symmetric *call)
{
    return call->queue->object.device;
}

static bool lies_on_end(const qg_symmetric *call, const qg_piece *p, size_t operand,
                        size_t alignment)
{
    const qg_binding *binding = &p->bindings[operand];
    size_t all = binding->memory->origin + binding->offset;

    for (size_t a = 1; a < 3; a++)
        all |= p->axes[a].length > 1 ? p->axes[a].strides[operand] : 0;
    return p->axes[0].strides[operand] == call->operands[operand].bytes && all % alignment == 0;
}

/* The largest power of two that divides the blocks of an axis, and no more than `most`. */
static uint32_t even_part(const qg_piece *p, size_t axis, uint32_t most)
{
    size_t all = most | (p->phases[axis] || p->axes[axis].block < p->axes[axis].length
                             ? p->axes[axis].block | p->phases[axis]
                             : 0);
    return (uint32_t)(all & -all);
}

static uint32_t power_above(size_t count, uint32_t most)
{
    uint32_t power = 1;
    while (power < count && power < most)
        power *= 2;
    return power;
}

static uint32_t most_team(const qg_symmetric *call)
{
    const qg_device *device = device_of(call);
    uint32_t usual = qg_plain_step(device->variant, device->traits, "").launch.threads;
    return usual == 0 || device->traits->emulated
               ? QG_MAX(usual, 1)
               : power_above(device->traits->max_threads / 2 + 1, MOST_TEAM);
}

/* An emulated device indexes a patch at run time, and takes long to compile that for a large one.
 */
static uint32_t most_values(const qg_symmetric *call)
{
    return device_of(call)->traits->emulated ? MOST_PATCH_SCALES : MOST_PATCH_VALUES;
}

/* Each row of a patch's codes is whole words. Within that, it has few scales and long rows. */
static patch choose_patch(const qg_symmetric *call, qg_phase kind, const qg_piece *p)
{
    bool has_codes = kind != FIND_LARGEST;
    uint32_t unit_rows = has_codes ? (uint32_t)p->axes[1].unit : 1;
    uint32_t least_cols = has_codes ? 32 / VALUE_BITS((uint32_t)call->scheme.value) / unit_rows : 1;
    uint32_t most = most_values(call);
    uint32_t run = QG_MIN((uint32_t)(RUN_BYTES / call->operands[QG_VALUES].bytes), most);
    uint32_t height = power_above(p->axes[1].length, most);
    patch t = {.cols = even_part(p, 0, run), .rows = unit_rows};

    t.scales_cols = t.cols < QG_MAX(least_cols, 4);
    if (t.scales_cols) {
        t.rows = QG_MAX(unit_rows,
                        even_part(p, 1, QG_MIN(height, kind == QUANTIZE_IN_ONE_PASS ? 32 : 8)));
        t.cols = 8;
    } else if (unit_rows == 1) {
        t.rows = QG_MIN(height, run / t.cols);
        t.rows =
            kind == QUANTIZE_IN_ONE_PASS ? 1 : QG_MAX(t.rows, even_part(p, 1, QG_MIN(height, 2)));
    }
    t.scales_rows = even_part(p, 1, t.rows) < t.rows;
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): height and run / t.cols are at least 1 */
    t.cols = QG_MIN(t.cols, (t.scales_cols && t.scales_rows ? MOST_PATCH_SCALES : most) / t.rows);
    t.cols = QG_MAX(t.cols, least_cols);
    t.rows = QG_MIN(t.rows, (t.scales_cols && t.scales_rows ? MOST_PATCH_SCALES : most) / t.cols);
    t.team = 1;
    t.depth = t.rows;
    if (kind == FIND_LARGEST && !t.scales_rows) {
        t.depth = QG_MAX(t.rows, even_part(p, 1, t.scales_cols ? MOST_DEPTH : 4));
        if (!t.scales_cols)
            t.team =
                power_above(DIVIDE_UP(QG_MIN(even_part(p, 0, 1u << 20), p->axes[0].length), t.cols),
                            QG_MIN(most_team(call), MOST_SEARCHING_TEAM));
    }
    t.team_cols = t.team * t.cols;
    if (kind == QUANTIZE_IN_ONE_PASS && !t.scales_cols) {
        t.team_cols = (uint32_t)QG_MIN(p->axes[0].block, UINT32_MAX);
        t.team = power_above(DIVIDE_UP(t.team_cols, t.cols), most_team(call));
    }
    return t;
}

/* The CPU's vector kernels need whole spans of x and of codes. */
static bool has_vectors(const qg_symmetric *call, qg_phase kind, const qg_piece *p)
{
    return device_of(call)->backend == &qg_cpu_backend && kind < STORE_SCALES &&
           p->axes[0].length % QG_CPU_SPAN_COLS == 0 && lies_on_end(call, p, QG_VALUES, 1) &&
           (kind == FIND_LARGEST || lies_on_end(call, p, QG_CODES, 1));
}

/* The quickest of them also need a span to have one scale, and its own units. */
static bool has_spans(const qg_symmetric *call, qg_phase kind, const qg_piece *p)
{
    return has_vectors(call, kind, p) && kind != DEQUANTIZE &&
           even_part(p, 0, QG_CPU_SPAN_COLS) == QG_CPU_SPAN_COLS &&
           (kind == FIND_LARGEST || p->axes[1].unit == 1);
}

bool qg_fits_one_pass(const qg_symmetric *call, const qg_piece *whole)
{
    const qg_axis *axes = whole->axes;
    patch t = choose_patch(call, QUANTIZE_IN_ONE_PASS, whole);

    if (axes[2].block > 1 || axes[0].length % axes[0].block != 0)
        return false;
    if (has_spans(call, QUANTIZE_IN_ONE_PASS, whole))
        return axes[1].block == 1 && axes[0].block <= QG_CPU_MOST_BLOCK;
    if (has_vectors(call, QUANTIZE_IN_ONE_PASS, whole))
        return axes[0].block == 1 &&
               (axes[1].block % axes[1].unit == 0 || axes[1].block == axes[1].length) &&
               axes[1].block * axes[1].strides[QG_VALUES] <= MOST_STRIP_REACH;
    if (t.scales_cols)
        return axes[0].block == 1 && axes[1].block == t.rows && axes[0].length % t.cols == 0;
    return axes[1].block == 1 && t.rows == 1 && axes[0].block % t.cols == 0 &&
           axes[0].block <= (size_t)t.team * t.cols;
}

static void describe_piece(const qg_symmetric *call, qg_phase kind, const qg_piece *p,
                           qg_launch *launch)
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
        if (qg_phase_slots[kind][operand] >= 0)
            launch->slots[qg_phase_slots[kind][operand]] = p->bindings[operand];
    }
    params[P_X_TYPE] = params[P_Y_TYPE] = call->operands[QG_VALUES].element;

    /* Codes are found from the source, so they need not wait for the stored scales. */
    params[P_FLAGS] = kind == CLEAR_LARGEST ? FLAG_CLEAR : kind == QUANTIZE ? FLAG_BESIDE : 0;
}

static uint32_t find_alignment(const qg_symmetric *call, qg_phase kind, const qg_piece *p, patch t)
{
    size_t x_bytes = t.cols * call->operands[QG_VALUES].bytes;
    size_t code_bytes = t.cols * p->axes[1].unit * VALUE_BITS((uint32_t)call->scheme.value) / 8;

    if (kind >= STORE_SCALES)
        return 0;
    if (kind == DEQUANTIZE)
        return lies_on_end(call, p, QG_VALUES, 16) ? FLAG_Y_ALIGNED : 0;
    return (x_bytes >= 4 && lies_on_end(call, p, QG_VALUES, x_bytes < 16 ? 4 : 16) ? FLAG_X_ALIGNED
                                                                                   : 0) |
           (kind == FIND_LARGEST || lies_on_end(call, p, QG_CODES, code_bytes < 16 ? 4 : 16)
                ? FLAG_CODES_ALIGNED
                : 0);
}

/* Division is dear, and most blocks are a power of two or a whole axis. */
static uint32_t use_shifts(const qg_piece *p, qg_launch *launch)
{
    for (const qg_axis *axis = p->axes; axis < p->axes + 3; axis++) {
        if (p->phases[axis - p->axes] ||
            (axis->block < axis->length && (axis->block & (axis->block - 1))))
            return 0;
    }
    for (size_t a = 0; a < 3; a++)
        launch->params[Q_BLOCK + a] =
            (uint32_t)__builtin_ctz(power_above(p->axes[a].block, 1u << 31));
    return MODE_SHIFTS;
}

static uint32_t spread_patches(const qg_symmetric *call, qg_phase kind, const qg_piece *p,
                               qg_step *step)
{
    bool holds_values = kind != DEQUANTIZE && kind < STORE_SCALES;
    uint32_t cols = kind == DEQUANTIZE ? 4 : 1;
    patch t = holds_values ? choose_patch(call, kind, p) : (patch){cols, 1, 1, cols, 1};
    uint32_t aligned = find_alignment(call, kind, p, t);
    bool is_whole = aligned == (FLAG_X_ALIGNED | FLAG_CODES_ALIGNED) &&
                    p->axes[0].length % t.cols == 0 && p->axes[1].length % t.rows == 0;
    qg_launch *launch = &step->launch;

    if (launch->threads)
        step->spec.constants[C_THREADS] = launch->threads = QG_MAX(launch->threads, t.team);
    step->spec.constants[C_TOKENS] = most_values(call) + 1;
    launch->shared_bytes = 4 * launch->threads;
    step->spec.constants[C_SHARED_QUADS] = DIVIDE_UP(launch->threads, 4);
    launch->params[P_FLAGS] |= aligned;
    launch->params[Q_RUNS] = (uint32_t)DIVIDE_UP(p->axes[0].length, t.team_cols) * t.team;
    launch->params[Q_TEAM_COLS] = t.team_cols;
    launch->params[Q_DEPTH] = t.depth;
    qg_spread_items(
        launch->params[Q_RUNS] * DIVIDE_UP(p->axes[1].length, t.depth) * p->axes[2].length, step);
    launch->params[Q_GROUPS] = launch->groups;
    return use_shifts(p, launch) |
           MODE_PATCH(call->operands[QG_VALUES].element, (uint32_t)__builtin_ctz(t.cols),
                      (uint32_t)__builtin_ctz(t.rows), (uint32_t)__builtin_ctz(t.team)) |
           (t.scales_cols ? MODE_SCALE_COLS : 0) | (t.scales_rows ? MODE_SCALE_ROWS : 0) |
           (is_whole ? MODE_WHOLE : 0) |
           (p->axes[1].length * p->axes[2].length == 1 ? MODE_FLAT : 0);
}

static void spread_vectors(const qg_piece *p, uint32_t cols, uint32_t rows, qg_step *step)
{
    step->launch.params[Q_TEAM_COLS] = cols;
    step->launch.params[Q_DEPTH] = rows;
    qg_spread_items(DIVIDE_UP(p->axes[0].length, cols) * DIVIDE_UP(p->axes[1].length, rows) *
                        p->axes[2].length,
                    step);
}

qg_step qg_plan_piece(const qg_symmetric *call, qg_phase kind, const qg_piece *p)
{
    const qg_device *device = device_of(call);
    qg_step step = qg_plain_step(device->variant, device->traits, kernel_names[kind]);
    uint32_t mode = MODE_SET | (kind == QUANTIZE_IN_ONE_PASS ? MODE_ONE_PASS : 0);

    if (kind != FIND_LARGEST)
        mode |= MODE_TYPES((uint32_t)call->scheme.value, (uint32_t)call->scheme.scale_type,
                           call->operands[QG_SOURCE].element) |
                (call->scheme.store == QG_PACKED_U32 ? MODE_WORDS : 0);
    if (qg_phase_slots[kind][QG_CODES] >= 0 && p->axes[1].unit > 1)
        mode |= MODE_ACROSS;
    describe_piece(call, kind, p, &step.launch);
    if (has_spans(call, kind, p)) {
        uint32_t block = kind == QUANTIZE_IN_ONE_PASS ? (uint32_t)p->axes[0].block : 1;
        step.spec.name = kind == FIND_LARGEST ? "find_largest_spans" : "quantize_spans";
        spread_vectors(p, QG_MAX(QG_CPU_QUANTIZE_COLS / block, 1) * block, 1, &step);
    } else if (has_vectors(call, kind, p) && kind != FIND_LARGEST) {
        uint32_t block = kind == QUANTIZE_IN_ONE_PASS ? (uint32_t)p->axes[1].block : 1;
        step.spec.name = kind == DEQUANTIZE ? "dequantize_strips" : "quantize_strips";
        spread_vectors(p, QG_CPU_STRIP_COLS, QG_ROUND_UP(MOST_DEPTH, block), &step);
    } else {
        mode |= spread_patches(call, kind, p, &step);
    }
    qg_set_mode(device->traits, mode, &step);
    if (kind >= STORE_SCALES || kind == DEQUANTIZE) /* one kernel serves these well enough */
        step.spec.constants[C_MODE] = 0;
    return step;
}
