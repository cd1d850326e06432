/* Between a format's public layout and the words that its decoder reads. */
#ifndef QG_PACKING_H
#define QG_PACKING_H
#include "backend.h"
#include "quadriga.h"

#define QG_MOST_BLOCK_WORDS 256u
#define QG_MOST_TILE_ROWS 16u
#define QG_NO_COLUMN UINT32_MAX

/* A field of a GGUF block. A packed block holds each field of its 8 or 1 public blocks on end. */
typedef struct qg_field {
    uint8_t at;
    uint8_t bytes;
    bool is_bit_plane; /* a bit for each of 32 columns, which packing deals out to four bytes */
} qg_field;

typedef struct qg_public_matrix qg_public_matrix;

/* One block of some rows, as words [row][block_words]. Packing starts from zeros. */
typedef struct qg_tile {
    uint32_t *words;
    size_t first_row;
    size_t rows;
    size_t block;
    bool is_packing; /* otherwise the words go back to the public layout */
} qg_tile;

typedef struct qg_format {
    qg_type type;
    const char *decoder;
    uint32_t block_words;
    void (*move)(const qg_public_matrix *matrix, const qg_tile *tile);
    qg_field fields[4];
    uint32_t scaling; /* C_SCALING, where the decoder has any. Its scales add to block_words. */
    bool has_offsets; /* HAS_OFFSET */
} qg_format;

/* Weights as the caller has them. */
struct qg_public_matrix {
    qg_weights_params params;
    qg_format format;
    size_t blocks; /* in a packed row */
    /* INT4 in irregular groups is sorted by group, and each group padded to whole sub-blocks. */
    uint32_t *columns;    /* the source of each packed column, or QG_NO_COLUMN */
    uint32_t *sub_groups; /* the group of each packed sub-block */
};

/* NULL if the type cannot be weights. */
const qg_format *qg_find_format(qg_type type);

/* Checks params, and finds the format and block count. The caller frees columns and sub_groups. */
qg_status qg_inspect_matrix(qg_public_matrix *matrix);
qg_status qg_inspect_int4(qg_public_matrix *matrix);
qg_status qg_inspect_symmetric(qg_public_matrix *matrix);
void qg_move_int4(const qg_public_matrix *matrix, const qg_tile *tile);
void qg_move_symmetric(const qg_public_matrix *matrix, const qg_tile *tile);

/* Gives the format a scale of `group_bytes` for each largest power of two that divides `common`. */
void qg_add_scales(qg_format *format, uint32_t type, uint32_t group_bytes, size_t common);

typedef struct qg_tiling {
    size_t tile_rows;
    size_t run_words;
} qg_tiling;

/* Packs rows from `first_row` into whole rows of tiles, or unpacks them. */
void qg_move_tiles(const qg_public_matrix *matrix, qg_tiling tiling, size_t first_row, size_t rows,
                   uint32_t *tiles, bool is_packing);

#endif
