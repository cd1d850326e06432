/* A reader for little-endian GGUF files of version 2 or 3. The file is mapped, so it must not be
 * cut short while open. Any number of threads may read an open file. */
#ifndef QUADRIGA_GGUF_H
#define QUADRIGA_GGUF_H
#include "base.h"

/* Files past these limits are refused. */
#define QG_GGUF_MAX_TENSORS 262144u
#define QG_GGUF_MAX_ENTRIES 65536u
#define QG_GGUF_MAX_NAME 65535u
#define QG_GGUF_MAX_STRING (256u << 20)
#define QG_GGUF_MAX_NESTING 8u
#define QG_GGUF_MAX_RANK 4u

typedef struct qg_gguf qg_gguf;

typedef struct qg_gguf_tensor {
    const char *name;
    qg_type type;
    uint32_t rank;
    size_t dims[QG_GGUF_MAX_RANK]; /* the row length first; 1 past the rank */
    size_t rows;                   /* the product of all but the first */
    const void *data;              /* NULL if the type is unknown */
    size_t bytes;
} qg_gguf_tensor;

/* GGUF's ids. */
typedef enum qg_gguf_kind {
    QG_GGUF_U8,
    QG_GGUF_I8,
    QG_GGUF_U16,
    QG_GGUF_I16,
    QG_GGUF_U32,
    QG_GGUF_I32,
    QG_GGUF_F32,
    QG_GGUF_BOOL,
    QG_GGUF_STRING,
    QG_GGUF_ARRAY,
    QG_GGUF_U64,
    QG_GGUF_I64,
    QG_GGUF_F64
} qg_gguf_kind;

typedef struct qg_gguf_value {
    qg_gguf_kind kind;
    double number;    /* of a number or a bool */
    const char *text; /* of a string; not terminated */
    size_t count;     /* a string's bytes, or an array's elements */
    qg_gguf_kind element_kind;
    const void *encoded; /* the value as the file has it, after its kind */
    size_t encoded_bytes;
} qg_gguf_value;

typedef struct qg_gguf_entry {
    const char *key;
    qg_gguf_value value;
} qg_gguf_entry;

QG_API qg_status qg_gguf_open(const char *path, qg_gguf **file);
/* Over the caller's bytes, which must outlive it. */
QG_API qg_status qg_gguf_parse(const void *data, size_t bytes, qg_gguf **file);
QG_API void qg_gguf_close(qg_gguf *file);

/* In the file's order; NULL past the end, or where no such name exists. */
QG_API const qg_gguf_tensor *qg_gguf_tensor_at(const qg_gguf *file, size_t index);
QG_API const qg_gguf_tensor *qg_gguf_find_tensor(const qg_gguf *file, const char *name);
QG_API const qg_gguf_entry *qg_gguf_entry_at(const qg_gguf *file, size_t index);
QG_API const qg_gguf_value *qg_gguf_find_value(const qg_gguf *file, const char *key);
QG_API size_t qg_gguf_alignment(const qg_gguf *file);

/* Steps through an array: start with a zeroed element. False after the last. */
QG_API bool qg_gguf_next(const qg_gguf_value *array, qg_gguf_value *element);

#endif
