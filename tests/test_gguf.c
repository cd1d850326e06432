/* The GGUF reader, on files that are written here byte by byte. */
#include <stdlib.h>
#include <string.h>

#include "suite.h"

typedef struct draft {
    uint8_t bytes[2048];
    size_t count;
} draft;

/* What a test may change in the sample file. */
typedef struct recipe {
    uint32_t version;
    uint64_t tensors;
    uint64_t entries;
    qg_gguf_kind alignment_kind;
    uint32_t alignment;
    uint32_t nesting;
    uint64_t array_length;
    const char *second_name;
    uint32_t rank;
    uint64_t cols;
    uint64_t rows;
    uint32_t type;
    uint64_t offset;
} recipe;

static const recipe sample = {3, 2, 3, QG_GGUF_U32, 64, 1, 2, "second", 2, 256, 2, QG_Q4_K, 64};

static void put(draft *d, uint64_t value, size_t bytes)
{
    memcpy(d->bytes + d->count, &value, bytes);
    d->count += bytes;
}

static void put_text(draft *d, const char *text)
{
    put(d, strlen(text), 8);
    for (; *text; text++)
        put(d, (uint8_t)*text, 1);
}

static void put_entries(draft *d, recipe r)
{
    put_text(d, "general.alignment");
    put(d, r.alignment_kind, 4);
    if (r.alignment_kind == QG_GGUF_STRING)
        put_text(d, "64");
    else
        put(d, r.alignment, 4);
    put_text(d, "words");
    put(d, QG_GGUF_ARRAY, 4);
    for (uint32_t depth = 1; depth < r.nesting; depth++) {
        put(d, QG_GGUF_ARRAY, 4);
        put(d, 1, 8);
    }
    put(d, QG_GGUF_STRING, 4);
    put(d, r.array_length, 8);
    put_text(d, "");
    put_text(d, "two");
    put_text(d, "minus.five");
    put(d, QG_GGUF_I16, 4);
    put(d, (uint64_t)-5, 2);
}

/* The first tensor is one float, 1.5; the second is 288 bytes of 7. */
static draft write_file(recipe r)
{
    draft d = {"GGUF", 4};

    put(&d, r.version, 4);
    put(&d, r.tensors, 8);
    put(&d, r.entries, 8);
    put_entries(&d, r);
    put_text(&d, "first");
    put(&d, 1, 4);
    put(&d, 1, 8);
    put(&d, QG_F32, 4);
    put(&d, 0, 8);
    put_text(&d, r.second_name);
    put(&d, r.rank, 4);
    put(&d, r.cols, 8);
    put(&d, r.rows, 8);
    put(&d, r.type, 4);
    put(&d, r.offset, 8);
    if (DIVIDE_UP(d.count, 32) % 2 == 0 && r.nesting == 1 && r.alignment_kind == QG_GGUF_U32 &&
        strlen(r.second_name) == 6)
        fail_msg("the header's %zu bytes do not tell an alignment of 64 from 32", d.count);
    d.count = DIVIDE_UP(d.count, 64) * 64;
    put(&d, 0x3FC00000, 4);
    memset(d.bytes + d.count + 60, 7, 288);
    d.count += 60 + 288;
    return d;
}

static void a_file_reads_right([[maybe_unused]] void **state)
{
    for (uint32_t version = 2; version <= 3; version++) {
        recipe r = sample;
        qg_gguf *file = nullptr;
        qg_gguf_value word = {};
        r.version = version;
        draft d = write_file(r);
        assert_ok(qg_gguf_parse(d.bytes, d.count, &file));

        const qg_gguf_tensor *second = qg_gguf_find_tensor(file, "second");
        assert_ptr_equal(second, qg_gguf_tensor_at(file, 1));
        assert_null(qg_gguf_tensor_at(file, 2));
        assert_null(qg_gguf_find_tensor(file, "third"));
        assert_exactly(get_element(QG_F32, qg_gguf_tensor_at(file, 0)->data, 0), 1.5);
        assert_true(second->type == QG_Q4_K && second->dims[0] == 256 && second->rows == 2 &&
                    second->bytes == 288);
        assert_ptr_equal(second->data, d.bytes + d.count - 288);
        assert_int_equal(qg_gguf_alignment(file), 64);
        assert_exactly(qg_gguf_find_value(file, "minus.five")->number, -5);

        const qg_gguf_value *words = &qg_gguf_entry_at(file, 1)->value;
        assert_true(qg_gguf_next(words, &word) && word.count == 0);
        assert_true(qg_gguf_next(words, &word) && word.count == 3);
        assert_memory_equal(word.text, "two", 3);
        assert_false(qg_gguf_next(words, &word));
        qg_gguf_close(file);
    }
}

static void odd_tensors_are_listed([[maybe_unused]] void **state)
{
    recipe unknown = sample;
    recipe empty = sample;
    qg_gguf *file = nullptr;

    unknown.type = 133;
    draft d = write_file(unknown);
    assert_ok(qg_gguf_parse(d.bytes, d.count, &file));
    assert_int_equal(qg_gguf_tensor_at(file, 1)->type, 133);
    assert_null(qg_gguf_tensor_at(file, 1)->data);
    qg_gguf_close(file);

    empty.rows = 0;
    d = write_file(empty);
    assert_ok(qg_gguf_parse(d.bytes, d.count, &file));
    assert_int_equal(qg_gguf_tensor_at(file, 1)->bytes, 0);
    qg_gguf_close(file);
}

#define ASSERT_REFUSED(change, status, words)                                                      \
    do {                                                                                           \
        recipe r = sample;                                                                         \
        r.change;                                                                                  \
        draft d = write_file(r);                                                                   \
        assert_fails(qg_gguf_parse(d.bytes, d.count, &(qg_gguf *){}), status, words);              \
    } while (0)

static void damage_is_named([[maybe_unused]] void **state)
{
    ASSERT_REFUSED(version = 1, QG_UNSUPPORTED, "version 1");
    ASSERT_REFUSED(version = 3 << 24, QG_UNSUPPORTED, "big-endian");
    ASSERT_REFUSED(tensors = UINT64_MAX, QG_BAD_FILE, "the tensor count");
    ASSERT_REFUSED(tensors = 1000, QG_BAD_FILE, "more than the file has room for");
    ASSERT_REFUSED(entries = QG_GGUF_MAX_ENTRIES + 1, QG_BAD_FILE, "the limit is");
    ASSERT_REFUSED(alignment = 0, QG_BAD_FILE, "general.alignment");
    ASSERT_REFUSED(alignment_kind = QG_GGUF_STRING, QG_BAD_FILE, "general.alignment");
    ASSERT_REFUSED(alignment_kind = 13, QG_BAD_FILE, "value type 13");
    ASSERT_REFUSED(nesting = QG_GGUF_MAX_NESTING + 1, QG_BAD_FILE, "nest deeper");
    ASSERT_REFUSED(array_length = (uint64_t)1 << 61, QG_BAD_FILE, "key 'words': an array's length");
    ASSERT_REFUSED(second_name = "first", QG_BAD_FILE, "'first' appears twice");
    ASSERT_REFUSED(rank = 5, QG_BAD_FILE, "rank");
    ASSERT_REFUSED(cols = 100, QG_BAD_FILE, "whole q4_k blocks");
    ASSERT_REFUSED(rows = (uint64_t)1 << 60, QG_BAD_FILE, "overflow");
    ASSERT_REFUSED(rows = 3, QG_BAD_FILE, "tensor 'second': its data runs past the end");
    ASSERT_REFUSED(type = QG_INT4, QG_BAD_FILE, "no tensor type");
    ASSERT_REFUSED(offset = 32, QG_BAD_FILE, "alignment");
    ASSERT_REFUSED(offset = UINT64_MAX - 63, QG_BAD_FILE, "past the end");
    assert_fails(qg_gguf_open("/nonexistent.gguf", &(qg_gguf *){}), QG_BAD_FILE,
                 "/nonexistent.gguf: No such file");
    assert_fails(qg_gguf_open("/", &(qg_gguf *){}), QG_BAD_FILE, "not a regular file");
}

static void every_truncation_is_an_error([[maybe_unused]] void **state)
{
    draft d = write_file(sample);

    for (size_t bytes = 0; bytes < d.count; bytes++) {
        void *copy =
            memcpy(allocate(bytes, 1), d.bytes, bytes); /* so that a sanitizer sees its end */
        assert_fails(qg_gguf_parse(copy, bytes, &(qg_gguf *){}), QG_BAD_FILE, "");
        free(copy);
    }
}

const test gguf_tests[] = {
    TEST(a_file_reads_right, ONCE),
    TEST(odd_tensors_are_listed, ONCE),
    TEST(damage_is_named, ONCE),
    TEST(every_truncation_is_an_error, ONCE),
    {},
};
