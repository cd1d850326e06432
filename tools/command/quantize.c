/* quadriga quantize */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "commands.h"
#include "harness/reference.h"
#include "mix.h"
#include "safe_file.h"

#define CHUNK_VALUES ((size_t)4 << 20) /* no fewer than QG_MAX_COLS */
#define QUANTIZATION_VERSION 2u

typedef struct job {
    mix mix;
    safe_file out;
    size_t written;
    qg_queue *queue;
    qg_buffer *buffers[3];     /* a chunk's values, its blocks, and those decoded */
    void *host;                /* room for any of them */
    float widened[2][1 << 16]; /* every F16 and BF16 */
    json_t *results;
} job;

static void put(job *j, const void *data, size_t bytes)
{
    j->written += fwrite(data, 1, bytes, j->out.stream);
}

static void put_number(job *j, uint64_t value, size_t bytes)
{
    put(j, &value, bytes);
}

static void put_name(job *j, const char *name)
{
    put_number(j, strlen(name), 8);
    put(j, name, strlen(name));
}

static size_t aligned(const job *j, size_t bytes)
{
    return DIVIDE_UP(bytes, qg_gguf_alignment(j->mix.model)) * qg_gguf_alignment(j->mix.model);
}

static void pad(job *j)
{
    for (size_t count = aligned(j, j->written) - j->written; count > 0; count--)
        put_number(j, 0, 1);
}

static size_t output_bytes(const job *j, const qg_gguf_tensor *tensor)
{
    return tensor->rows * qg_row_bytes(mixed_type(&j->mix, tensor), tensor->dims[0]);
}

static void put_header(job *j, size_t tensors)
{
    const qg_gguf *model = j->mix.model;
    const struct {
        const char *key;
        uint32_t value;
    } ours[] = {{"general.quantization_version", QUANTIZATION_VERSION},
                {"general.file_type", j->mix.file_type}};
    size_t entries = 0;

    while (qg_gguf_entry_at(model, entries))
        entries++;
    put(j, "GGUF\3\0\0", 8);
    put_number(j, tensors, 8);
    put_number(j,
               entries + !qg_gguf_find_value(model, ours[0].key) +
                   !qg_gguf_find_value(model, ours[1].key),
               8);
    for (size_t i = 0; i < entries; i++) {
        const qg_gguf_entry *entry = qg_gguf_entry_at(model, i);
        if (strcmp(entry->key, ours[0].key) == 0 || strcmp(entry->key, ours[1].key) == 0)
            continue;
        put_name(j, entry->key);
        put_number(j, entry->value.kind, 4);
        put(j, entry->value.encoded, entry->value.encoded_bytes);
    }
    for (size_t i = 0; i < COUNT(ours); i++) {
        put_name(j, ours[i].key);
        put_number(j, QG_GGUF_U32, 4);
        put_number(j, ours[i].value, 4);
    }
    for (size_t i = 0, offset = 0; i < tensors; i++) {
        const qg_gguf_tensor *tensor = qg_gguf_tensor_at(model, i);
        put_name(j, tensor->name);
        put_number(j, tensor->rank, 4);
        put(j, tensor->dims, sizeof(uint64_t) * tensor->rank);
        put_number(j, mixed_type(&j->mix, tensor), 4);
        put_number(j, offset, 8);
        offset += aligned(j, output_bytes(j, tensor));
    }
    pad(j);
}

static float widen(const job *j, qg_type type, const void *values, size_t index)
{
    uint16_t bits = 0;

    if (type == QG_F32)
        return (float)get_element(type, values, index);
    memcpy(&bits, (const char *)values + 2 * index, 2);
    return j->widened[type == QG_BF16][bits];
}

/* Writes the rows in the new type, and leaves what they now stand for in `host`. */
static qg_status encode_rows(job *j, qg_type from, qg_type to, const void *values, size_t rows,
                             size_t cols)
{
    qg_view blocks = {j->buffers[1], to};

    if (to == QG_F16) {
        for (size_t i = 0; i < rows * cols; i++) {
            uint16_t bits = 0;
            set_element(QG_F16, &bits, 0, widen(j, from, values, i));
            put(j, &bits, 2);
            ((float *)j->host)[i] = j->widened[0][bits];
        }
        return QG_OK;
    }
    TRY(qg_buffer_write(j->queue, j->buffers[0], 0, values, rows * qg_row_bytes(from, cols)));
    TRY(qg_convert(j->queue, &(qg_convert_params){{j->buffers[0], from}, blocks, rows, cols}));
    TRY(qg_convert(j->queue, &(qg_convert_params){blocks, {j->buffers[2]}, rows, cols}));
    TRY(qg_buffer_read(j->queue, blocks.buffer, 0, j->host, rows * qg_row_bytes(to, cols)));
    put(j, j->host, rows * qg_row_bytes(to, cols));
    return qg_buffer_read(j->queue, j->buffers[2], 0, j->host, rows * cols * sizeof(float));
}

/* Pages of the input that have been read would otherwise count as this process's memory. */
static void drop_pages(const void *data, size_t bytes)
{
    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)data - into_page, bytes + into_page, MADV_DONTNEED);
}

static int put_quantized(job *j, const qg_gguf_tensor *tensor, qg_type type, double *error)
{
    size_t cols = tensor->dims[0];
    double misses = 0;
    double squares = 0;

    for (size_t first = 0; first < tensor->rows && !ferror(j->out.stream);
         first += CHUNK_VALUES / cols) {
        size_t rows = MIN(CHUNK_VALUES / cols, tensor->rows - first);
        const char *values = (const char *)tensor->data + first * qg_row_bytes(tensor->type, cols);
        qg_status status = encode_rows(j, tensor->type, type, values, rows, cols);
        if (status != QG_OK)
            return complain(EXIT_FAILED, "%s: %s", tensor->name, qg_error());
#pragma omp parallel for reduction(+ : misses, squares)
        for (size_t i = 0; i < rows * cols; i++) {
            double value = widen(j, tensor->type, values, i);
            misses += pow(((const float *)j->host)[i] - value, 2);
            squares += value * value;
        }
        drop_pages(values, rows * qg_row_bytes(tensor->type, cols));
    }
    if (!isfinite(misses))
        return complain(EXIT_BAD_FILE, "%s holds NaN, infinity or a value too large for %s",
                        tensor->name, qg_type_name(type));
    *error = squares > 0 ? sqrt(misses / squares) : 0;
    return 0;
}

static int put_tensor(job *j, const qg_gguf_tensor *tensor)
{
    qg_type type = mixed_type(&j->mix, tensor);
    double error = 0;
    int code = type == tensor->type ? 0 : put_quantized(j, tensor, type, &error);

    if (type == tensor->type) {
        put(j, tensor->data, tensor->bytes);
        drop_pages(tensor->data, tensor->bytes);
    }
    pad(j);
    if (code != 0 || ferror(j->out.stream))
        return code ? code : complain(EXIT_BAD_FILE, "cannot write %s: %m", j->out.path);

    char *name = printable(tensor->name);
    clear_progress();
    if (j->results)
        json_array_append_new(j->results,
                              json_pack("{so ss ss sf}", "tensor", json_text(tensor->name), "from",
                                        qg_type_name(tensor->type), "to", qg_type_name(type),
                                        "error", error));
    else if (type != tensor->type)
        printf("%-36s %7zux%-6zu %-4s to %-5s error %.5f\n", name, tensor->rows, tensor->dims[0],
               qg_type_name(tensor->type), qg_type_name(type), error);
    free(name);
    return 0;
}

static int check_model(const job *j, size_t *tensors)
{
    const qg_gguf_value *parts = qg_gguf_find_value(j->mix.model, "split.count");
    const qg_gguf_tensor *tensor = nullptr;

    if (parts && parts->number > 1)
        return complain(EXIT_BAD_FILE,
                        "the input is one part of a split model: merge the parts first");
    for (; (tensor = qg_gguf_tensor_at(j->mix.model, *tensors)); ++*tensors) {
        if (!tensor->data ||
            (mixed_type(&j->mix, tensor) != tensor->type && !is_float_type(tensor->type)))
            return complain(EXIT_BAD_FILE,
                            "%s is of type %s (id %d): quantize from an F32, F16 or BF16 model",
                            tensor->name, qg_type_name(tensor->type), tensor->type);
        if (mixed_type(&j->mix, tensor) != tensor->type && tensor->dims[0] > QG_MAX_COLS)
            return complain(EXIT_BAD_FILE, "%s has rows of %zu, and the limit is %zu", tensor->name,
                            tensor->dims[0], QG_MAX_COLS);
    }
    return 0;
}

static int write_model(job *j, qg_device *device, size_t tensors)
{
    int code = 0;

    j->queue = qg_device_queue(device);
    for (size_t i = 0; i < COUNT(j->buffers) && code == 0; i++)
        code = complain_of(qg_buffer_create(device, CHUNK_VALUES * sizeof(float), &j->buffers[i]));
    for (uint32_t bits = 0; bits < 1 << 16; bits++) {
        j->widened[0][bits] = (float)get_element(QG_F16, &bits, 0);
        j->widened[1][bits] = (float)get_element(QG_BF16, &bits, 0);
    }
    put_header(j, tensors);
    for (size_t i = 0; i < tensors && code == 0; i++) {
        show_progress(i, tensors, qg_gguf_tensor_at(j->mix.model, i)->name);
        code = put_tensor(j, qg_gguf_tensor_at(j->mix.model, i));
    }
    return code;
}

int run_quantize(const options *o)
{
    static job j;
    qg_gguf *model = nullptr;
    qg_device *device = nullptr;
    size_t tensors = 0;

    if (!find_mix(o->type ? o->type : "q4_k_m", &j.mix))
        return complain(EXIT_USAGE, "--type: a model cannot be quantized to '%s'; see --help",
                        o->type);
    j.out = (safe_file){o->operands[2], o->force};
    j.host = allocate(CHUNK_VALUES, sizeof(float));
    j.results = o->json ? json_array() : nullptr;

    int code = open_model(o->operands[1], &model);
    j.mix.model = model;
    code = code ? code : check_model(&j, &tensors);
    code = code ? code : open_device(o, o->devices[0], &device);
    code = code ? code : safe_file_open(&j.out, o->operands[1]);
    if (code == 0)
        code = safe_file_close(&j.out, write_model(&j, device, tensors));
    clear_progress();
    if (code == 0 && j.results)
        print_json(json_pack("{sI sO}", "bytes", (json_int_t)j.written, "tensors", j.results));
    else if (code == 0)
        printf("%zu tensors, %.1f MB\n", tensors, 1e-6 * (double)j.written);
    json_decref(j.results);
    qg_device_close(device);
    qg_gguf_close(model);
    free(j.host);
    return code;
}
