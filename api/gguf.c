/* The GGUF reader. Every count is checked against the bytes that remain before it sizes anything.
 */
#include "quadriga/gguf.h"

#include <stdckdint.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"

#define DEFAULT_ALIGNMENT 32u
#define SMALLEST_ENTRY 13u
#define SMALLEST_TENSOR 24u
#define FIRST_PRIVATE_TYPE 1000u

/* Tensors or entries. Both start with their name, which the table owns. */
typedef struct table {
    char *items;
    size_t item_bytes;
    size_t count;
    const char ***by_name;
} table;

struct qg_gguf {
    const char *data;
    size_t bytes;
    bool is_mapped;
    size_t alignment;
    table entries;
    table tensors;
};

typedef struct cursor {
    const char *at;
    const char *end;
} cursor;

#define DAMAGED(...) QG_FAIL(QG_BAD_FILE, __VA_ARGS__)

static size_t remaining(const cursor *c)
{
    return (size_t)(c->end - c->at);
}

static qg_status take(cursor *c, void *value, size_t bytes)
{
    if (bytes > remaining(c))
        return DAMAGED("the file ends inside its header");
    memcpy(value, c->at, bytes);
    c->at += bytes;
    return QG_OK;
}

#define TAKE(c, value) take(c, &(value), sizeof(value))

static qg_status take_count(cursor *c, const char *what, uint64_t limit, size_t item_bytes,
                            size_t *count)
{
    uint64_t value = 0;

    QG_TRY(TAKE(c, value));
    if (value > limit)
        return DAMAGED("%s is %" PRIu64 ", and the limit is %" PRIu64, what, value, limit);
    if (value > remaining(c) / item_bytes)
        return DAMAGED("%s is %" PRIu64 ", more than the file has room for", what, value);
    *count = value;
    return QG_OK;
}

static qg_status take_name(cursor *c, const char **name)
{
    size_t length = 0;

    QG_TRY(take_count(c, "a name's length", QG_GGUF_MAX_NAME, 1, &length));
    if (memchr(c->at, 0, length))
        return DAMAGED("a name holds a zero byte");
    char *copy = calloc(length + 1, 1);
    if (!copy)
        return QG_OUT_OF_HOST_MEMORY();
    *name = copy;
    return take(c, copy, length);
}

/* Of a string or an array, the least. */
static const uint8_t kind_bytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

static qg_status take_kind(cursor *c, qg_gguf_kind *kind)
{
    uint32_t id = 0;

    QG_TRY(TAKE(c, id));
    if (id >= QG_COUNT(kind_bytes))
        return DAMAGED("value type %u is unknown", id);
    *kind = (qg_gguf_kind)id;
    return QG_OK;
}

static qg_status take_number(cursor *c, qg_gguf_kind kind, double *number)
{
    union {
        uint64_t whole;
        float f32;
        double f64;
    } value = {};
    unsigned spare_bits = 64 - 8 * kind_bytes[kind];

    QG_TRY(take(c, &value, kind_bytes[kind]));
    if (kind == QG_GGUF_F32 || kind == QG_GGUF_F64)
        *number = kind == QG_GGUF_F32 ? value.f32 : value.f64;
    else if (kind == QG_GGUF_I8 || kind == QG_GGUF_I16 || kind == QG_GGUF_I32 ||
             kind == QG_GGUF_I64)
        *number = (double)((int64_t)(value.whole << spare_bits) >> spare_bits);
    else
        *number = (double)value.whole;
    return QG_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): QG_GGUF_MAX_NESTING deep at most */
static qg_status take_value(cursor *c, qg_gguf_kind kind, unsigned depth, qg_gguf_value *value)
{
    *value = (qg_gguf_value){.kind = kind, .encoded = c->at};
    if (kind == QG_GGUF_STRING) {
        QG_TRY(take_count(c, "a string's length", QG_GGUF_MAX_STRING, 1, &value->count));
        value->text = c->at;
        c->at += value->count;
    } else if (kind == QG_GGUF_ARRAY) {
        if (depth == QG_GGUF_MAX_NESTING)
            return DAMAGED("arrays nest deeper than the limit of %u", QG_GGUF_MAX_NESTING);
        QG_TRY(take_kind(c, &value->element_kind));
        QG_TRY(take_count(c, "an array's length", UINT64_MAX, kind_bytes[value->element_kind],
                          &value->count));
        bool is_sized =
            value->element_kind != QG_GGUF_STRING && value->element_kind != QG_GGUF_ARRAY;
        if (is_sized)
            c->at += value->count * kind_bytes[value->element_kind];
        for (size_t i = 0; i < value->count && !is_sized; i++)
            QG_TRY(take_value(c, value->element_kind, depth + 1, &(qg_gguf_value){}));
    } else {
        QG_TRY(take_number(c, kind, &value->number));
    }
    value->encoded_bytes = (size_t)(c->at - (const char *)value->encoded);
    return QG_OK;
}

bool qg_gguf_next(const qg_gguf_value *array, qg_gguf_value *element)
{
    if (!array || !element || array->kind != QG_GGUF_ARRAY)
        return false;

    const char *start = array->encoded;
    cursor c = {start + kind_bytes[QG_GGUF_ARRAY], start + array->encoded_bytes};
    if (element->encoded)
        c.at = (const char *)element->encoded + element->encoded_bytes;
    return c.at < c.end && take_value(&c, array->element_kind, 1, element) == QG_OK;
}

static qg_status take_entry(cursor *c, void *item)
{
    qg_gguf_entry *entry = item;
    qg_gguf_kind kind = QG_GGUF_U8;

    QG_TRY(take_kind(c, &kind));
    return take_value(c, kind, 0, &entry->value);
}

/* Leaves the offset in `bytes` until the data section's start is known. */
static qg_status take_tensor(cursor *c, void *item)
{
    qg_gguf_tensor *tensor = item;
    uint32_t type = 0;
    size_t extent = 1;

    QG_TRY(TAKE(c, tensor->rank));
    if (tensor->rank > QG_GGUF_MAX_RANK)
        return DAMAGED("its rank is %u, and the limit is %u", tensor->rank, QG_GGUF_MAX_RANK);
    tensor->rows = 1;
    for (uint32_t axis = 0; axis < QG_GGUF_MAX_RANK; axis++) {
        tensor->dims[axis] = 1;
        if (axis < tensor->rank)
            QG_TRY(TAKE(c, tensor->dims[axis]));
        if (ckd_mul(&extent, extent, QG_MAX(tensor->dims[axis], 1)) || extent > SIZE_MAX / 16)
            return DAMAGED("its dimensions overflow");
        tensor->rows *= axis ? tensor->dims[axis] : 1;
    }
    QG_TRY(TAKE(c, type));
    if (type >= FIRST_PRIVATE_TYPE)
        return DAMAGED("%u is no tensor type", type);
    tensor->type = (qg_type)type;
    return TAKE(c, tensor->bytes);
}

static qg_status place_tensor(const qg_gguf *file, size_t data_at, qg_gguf_tensor *tensor)
{
    size_t offset = tensor->bytes;
    size_t block = qg_type_block(tensor->type);
    size_t room = file->bytes - QG_MIN(data_at, file->bytes);

    if (offset % file->alignment != 0)
        return DAMAGED("its offset %zu breaks the alignment of %zu", offset, file->alignment);
    if (block && tensor->dims[0] % block != 0)
        return DAMAGED("its rows of %zu are not whole %s blocks", tensor->dims[0],
                       qg_type_name(tensor->type));
    tensor->bytes = tensor->rows * qg_row_bytes(tensor->type, tensor->dims[0]);
    if (offset > room || tensor->bytes > room - offset)
        return DAMAGED("its data runs past the end of the file, which may have been cut short");
    tensor->data = block ? file->data + (file->bytes - room) + offset : nullptr;
    return QG_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(**(const char **const *)a, **(const char **const *)b);
}

static void *item_at(const table *t, size_t index)
{
    return index < t->count ? t->items + index * t->item_bytes : nullptr;
}

static void *find_item(const table *t, const char *name)
{
    const char **key = &name;
    const char ***found =
        name ? bsearch(&key, t->by_name, t->count, sizeof *t->by_name, compare_names) : nullptr;

    return found ? *found : nullptr;
}

static qg_status take_table(cursor *c, const char *what, qg_status (*take_item)(cursor *, void *),
                            table *t)
{
    t->items = calloc(t->count + 1, t->item_bytes);
    t->by_name = calloc(t->count + 1, sizeof *t->by_name);
    if (!t->items || !t->by_name)
        return QG_OUT_OF_HOST_MEMORY();

    for (size_t i = 0; i < t->count; i++) {
        const char **name = t->by_name[i] = item_at(t, i);
        QG_TRY(take_name(c, name));
        if (take_item(c, name) != QG_OK)
            return DAMAGED("%s '%.200s': %s", what, *name, qg_error());
    }
    qsort(t->by_name, t->count, sizeof *t->by_name, compare_names);
    for (size_t i = 1; i < t->count; i++) {
        if (compare_names(&t->by_name[i - 1], &t->by_name[i]) == 0)
            return DAMAGED("%s '%.200s' appears twice", what, *t->by_name[i]);
    }
    return QG_OK;
}

static void free_table(table *t)
{
    for (size_t i = 0; t->items && i < t->count; i++)
        free(*(char **)item_at(t, i));
    free(t->items);
    free(t->by_name);
}

static qg_status take_version(cursor *c)
{
    uint32_t version = 0;

    if (remaining(c) < 4 || memcmp(c->at, "GGUF", 4) != 0)
        return DAMAGED("not a GGUF file: it does not start with 'GGUF'");
    c->at += 4;
    QG_TRY(TAKE(c, version));
    if (version != 0 && (version & 0xFFFF) == 0)
        return QG_FAIL(QG_UNSUPPORTED, "big-endian GGUF files are not supported");
    if (version != 2 && version != 3)
        return QG_FAIL(QG_UNSUPPORTED, "GGUF version %u is not supported; 2 and 3 are", version);
    return QG_OK;
}

static qg_status find_alignment(qg_gguf *file)
{
    const qg_gguf_value *declared = qg_gguf_find_value(file, "general.alignment");

    file->alignment = DEFAULT_ALIGNMENT;
    if (!declared)
        return QG_OK;
    if (declared->kind != QG_GGUF_U32 || declared->number == 0)
        return DAMAGED("general.alignment must be a uint32 above 0");
    file->alignment = (size_t)declared->number;
    return QG_OK;
}

static qg_status parse(qg_gguf *file)
{
    cursor c = {file->data, file->data + file->bytes};

    file->entries.item_bytes = sizeof(qg_gguf_entry);
    file->tensors.item_bytes = sizeof(qg_gguf_tensor);
    QG_TRY(take_version(&c));
    QG_TRY(take_count(&c, "the tensor count", QG_GGUF_MAX_TENSORS, SMALLEST_TENSOR,
                      &file->tensors.count));
    QG_TRY(take_count(&c, "the metadata count", QG_GGUF_MAX_ENTRIES, SMALLEST_ENTRY,
                      &file->entries.count));
    QG_TRY(take_table(&c, "key", take_entry, &file->entries));
    QG_TRY(find_alignment(file));
    QG_TRY(take_table(&c, "tensor", take_tensor, &file->tensors));

    size_t data_at = QG_ROUND_UP((size_t)(c.at - file->data), file->alignment);
    for (size_t i = 0; i < file->tensors.count; i++) {
        qg_gguf_tensor *tensor = item_at(&file->tensors, i);
        if (place_tensor(file, data_at, tensor) != QG_OK)
            return DAMAGED("tensor '%.200s': %s", tensor->name, qg_error());
    }
    return QG_OK;
}

qg_status qg_gguf_parse(const void *data, size_t bytes, qg_gguf **file)
{
    if (!file || (!data && bytes))
        return QG_FAIL(QG_INVALID, "data and file are required");
    *file = calloc(1, sizeof **file);
    if (!*file)
        return QG_OUT_OF_HOST_MEMORY();

    (*file)->data = bytes ? data : "";
    (*file)->bytes = bytes;
    qg_status status = parse(*file);
    if (status != QG_OK) {
        qg_gguf_close(*file);
        *file = nullptr;
    }
    return status;
}

static qg_status map_file(int descriptor, qg_gguf **file)
{
    struct stat about;

    if (descriptor < 0 || fstat(descriptor, &about) != 0)
        return DAMAGED("%m");
    if (!S_ISREG(about.st_mode) || about.st_size == 0)
        return DAMAGED(S_ISREG(about.st_mode) ? "the file is empty" : "not a regular file");

    void *data = mmap(nullptr, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return QG_FAIL(errno == ENOMEM ? QG_NO_MEMORY : QG_BAD_FILE, "cannot be mapped: %m");
    qg_status status = qg_gguf_parse(data, (size_t)about.st_size, file);
    if (status == QG_OK)
        (*file)->is_mapped = true;
    else
        munmap(data, (size_t)about.st_size);
    return status;
}

qg_status qg_gguf_open(const char *path, qg_gguf **file)
{
    if (!path || !file)
        return QG_FAIL(QG_INVALID, "path and file are required");

    *file = nullptr;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block */
    qg_status status = map_file(descriptor, file);
    if (descriptor >= 0)
        close(descriptor);
    return status == QG_OK ? QG_OK : QG_FAIL(status, "%s: %s", path, qg_error());
}

void qg_gguf_close(qg_gguf *file)
{
    if (!file)
        return;
    free_table(&file->entries);
    free_table(&file->tensors);
    if (file->is_mapped)
        munmap((void *)file->data, file->bytes);
    free(file);
}

const qg_gguf_tensor *qg_gguf_tensor_at(const qg_gguf *file, size_t index)
{
    return file ? item_at(&file->tensors, index) : nullptr;
}

const qg_gguf_tensor *qg_gguf_find_tensor(const qg_gguf *file, const char *name)
{
    return file ? find_item(&file->tensors, name) : nullptr;
}

const qg_gguf_entry *qg_gguf_entry_at(const qg_gguf *file, size_t index)
{
    return file ? item_at(&file->entries, index) : nullptr;
}

const qg_gguf_value *qg_gguf_find_value(const qg_gguf *file, const char *key)
{
    const qg_gguf_entry *entry = file ? find_item(&file->entries, key) : nullptr;
    return entry ? &entry->value : nullptr;
}

size_t qg_gguf_alignment(const qg_gguf *file)
{
    return file ? file->alignment : 0;
}
