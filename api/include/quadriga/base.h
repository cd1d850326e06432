/* Statuses and element types. */
#ifndef QUADRIGA_BASE_H
#define QUADRIGA_BASE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define QG_API extern "C" __attribute__((visibility("default")))
#else
#define QG_API __attribute__((visibility("default")))
#endif

typedef enum qg_status {
    QG_OK = 0,
    QG_INVALID,      /* an argument breaks a rule; nothing was done */
    QG_UNSUPPORTED,  /* a valid request that this library or device cannot serve */
    QG_UNAVAILABLE,  /* no such device, driver or compiler on this machine */
    QG_NO_MEMORY,    /* on the host or the device */
    QG_DEVICE_ERROR, /* a driver call failed */
    QG_BAD_FILE      /* a file is unreadable or damaged */
} qg_status;

/* Why this thread's last failing call failed. Valid until its next call. */
QG_API const char *qg_error(void);

QG_API const char *qg_version(void);

/* Below 1000 these are GGUF's ids, and a GGUF file may hold others. */
typedef enum qg_type {
    QG_F32 = 0,
    QG_F16 = 1,
    QG_Q4_0 = 2,
    QG_Q5_0 = 6,
    QG_Q5_1 = 7,
    QG_Q8_0 = 8,
    QG_Q8_1 = 9, /* F16 scale, F16 sum, 32 int8 */
    QG_Q4_K = 12,
    QG_Q5_K = 13,
    QG_Q6_K = 14,
    QG_I32 = 26,
    QG_BF16 = 30,
    QG_MXFP4 = 39,
    QG_Q8_1_TAIL = 1000, /* 32 int8, F16 scale, F16 sum */
    QG_INT4 = 1001,      /* weights with separate scales: see qg_weights_params */
    QG_SYMMETRIC = 1002, /* weights that qg_quantize() made: likewise */
    QG_TYPE_LIMIT = 0x7FFFFFFF
} qg_type;

/* In lower case, such as "q4_k"; "unknown" for an id that the library has no record of. */
QG_API const char *qg_type_name(qg_type type);

/* Takes either case. */
QG_API qg_status qg_type_from_name(const char *name, qg_type *type);

/* Elements in a block: 1 for plain numbers, 0 for an unknown type. */
QG_API size_t qg_type_block(qg_type type);

/* Bytes in a row of `cols` elements; 0 if the type is unknown or cols is not whole blocks. */
QG_API size_t qg_row_bytes(qg_type type, size_t cols);

#endif
