/* Any bytes are refused with a reason, or give a file whose every part lies within them. */
#include <stdckdint.h>

#include "fuzz.h"

typedef struct extent {
    uintptr_t start;
    size_t bytes;
} extent;

static bool holds(extent outer, const void *start, size_t bytes)
{
    size_t offset = (uintptr_t)start - outer.start;
    return offset <= outer.bytes && bytes <= outer.bytes - offset;
}

/* NOLINTNEXTLINE(misc-no-recursion): QG_GGUF_MAX_NESTING deep at most */
static void check_value(extent outer, const qg_gguf_value *value, unsigned depth)
{
    extent own = {(uintptr_t)value->encoded, value->encoded_bytes};
    qg_gguf_value element = {};
    size_t count = 0;

    REQUIRE(depth <= QG_GGUF_MAX_NESTING && holds(outer, value->encoded, value->encoded_bytes));
    REQUIRE(value->kind != QG_GGUF_STRING || holds(own, value->text, value->count));
    for (; qg_gguf_next(value, &element); count++) {
        REQUIRE(element.kind == value->element_kind);
        check_value(own, &element, depth + 1);
    }
    REQUIRE(count == (value->kind == QG_GGUF_ARRAY ? value->count : 0));
}

static void check_tensor(extent whole, const qg_gguf_tensor *tensor)
{
    size_t bytes = 0;

    REQUIRE(tensor->rank <= QG_GGUF_MAX_RANK);
    REQUIRE(tensor->rows == tensor->dims[1] * tensor->dims[2] * tensor->dims[3]);
    REQUIRE(!ckd_mul(&bytes, tensor->rows, qg_row_bytes(tensor->type, tensor->dims[0])));
    REQUIRE(tensor->bytes == bytes);
    REQUIRE(qg_type_block(tensor->type) ? holds(whole, tensor->data, bytes) : !tensor->data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    extent whole = {(uintptr_t)data, bytes};
    qg_gguf *file = nullptr;
    const qg_gguf_entry *entry = nullptr;
    const qg_gguf_tensor *tensor = nullptr;
    qg_status status = qg_gguf_parse(data, bytes, &file);

    if (status != QG_OK) {
        REQUIRE((status == QG_BAD_FILE || status == QG_UNSUPPORTED) && !file && *qg_error());
        return 0;
    }
    for (size_t i = 0; (entry = qg_gguf_entry_at(file, i)); i++) {
        REQUIRE(qg_gguf_find_value(file, entry->key) == &entry->value);
        check_value(whole, &entry->value, 0);
    }
    for (size_t i = 0; (tensor = qg_gguf_tensor_at(file, i)); i++) {
        REQUIRE(qg_gguf_find_tensor(file, tensor->name) == tensor);
        check_tensor(whole, tensor);
    }
    qg_gguf_close(file);
    return 0;
}
