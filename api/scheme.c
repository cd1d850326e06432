#include "scheme.h"

#include <stdckdint.h>
#include <string.h>

#include "objects.h"

static_assert(QG_E4M3 == VALUE_E4M3 && QG_E2M1 == VALUE_E2M1 && QG_SCALE_UE4M3 == SCALE_UE4M3,
              "the kernels number these alike");

qg_status qg_scheme_preset(const char *name, qg_scheme *scheme)
{
    static const struct {
        const char *name;
        qg_scheme scheme;
    } presets[] = {
        {"mxfp4", {QG_E2M1, QG_SCALE_UE8M0, QG_PACKED_NATIVE, .block_rank = 1, .block = {32}}},
        {"mxfp8", {QG_E4M3, QG_SCALE_UE8M0, QG_NATIVE, .block_rank = 1, .block = {32}}},
        {"int8_rows", {QG_Q8S, QG_SCALE_F32, QG_NATIVE, .block_rank = 1, .block = {QG_WHOLE_AXIS}}},
        {"fp8_rows", {QG_E4M3, QG_SCALE_F32, QG_NATIVE, .block_rank = 1, .block = {QG_WHOLE_AXIS}}},
    };

    QG_REQUIRE(name);
    QG_REQUIRE(scheme);
    for (size_t i = 0; i < QG_COUNT(presets); i++) {
        if (strcmp(presets[i].name, name) == 0) {
            *scheme = presets[i].scheme;
            return QG_OK;
        }
    }
    return QG_FAIL(QG_INVALID,
                   "no preset is named '%s'; there are mxfp4, mxfp8, int8_rows and fp8_rows", name);
}

size_t qg_block_extent(const qg_scheme *scheme, uint32_t rank, const size_t *shape, uint32_t axis)
{
    size_t extent = scheme->block_rank == 0 ? QG_WHOLE_AXIS
                    : axis + scheme->block_rank < rank
                        ? 1
                        : scheme->block[axis + scheme->block_rank - rank];
    return QG_MIN(extent, QG_MAX(shape[axis], 1));
}

size_t qg_unit_codes(const qg_scheme *scheme)
{
    return (scheme->store == QG_PACKED_U32 ? 32 : 8) / VALUE_BITS((uint32_t)scheme->value);
}

static qg_status check_scheme(const qg_scheme *scheme, uint32_t rank)
{
    if ((unsigned)scheme->value > QG_E2M1 || (unsigned)scheme->scale_type > QG_SCALE_UE4M3 ||
        (unsigned)scheme->store > QG_PACKED_NATIVE)
        return QG_FAIL(QG_INVALID, "the scheme's value, scale_type or store is unknown");
    if (rank == 0 || rank > QG_MAX_RANK)
        return QG_FAIL(QG_INVALID, "rank is %u, and must be from 1 to %d", rank, QG_MAX_RANK);
    if (scheme->store == QG_NATIVE && VALUE_BITS((uint32_t)scheme->value) != 8)
        return QG_FAIL(QG_INVALID,
                       "native storage has a byte for each code, and these have %u bits: pack them",
                       VALUE_BITS((uint32_t)scheme->value));
    if (scheme->store == QG_PACKED_NATIVE && scheme->value != QG_E2M1)
        return QG_FAIL(QG_INVALID, "packed native storage is for E2M1 alone");
    if (scheme->packed_dim >= rank)
        return QG_FAIL(QG_INVALID, "packed_dim is %u, and the tensor has %u axes",
                       scheme->packed_dim, rank);
    if (scheme->block_rank > rank)
        return QG_FAIL(QG_INVALID, "the block has %u extents, and the tensor has %u axes",
                       scheme->block_rank, rank);
    for (uint32_t i = 0; i < scheme->block_rank; i++) {
        if (scheme->block[i] == 0)
            return QG_FAIL(QG_INVALID, "block[%u] is 0", i);
    }
    return QG_OK;
}

qg_status qg_scheme_query(const qg_scheme *scheme, uint32_t rank, const size_t *shape,
                          qg_scheme_layout *layout)
{
    size_t room = 1;

    QG_REQUIRE(scheme);
    QG_REQUIRE(shape);
    QG_REQUIRE(layout);
    QG_TRY(check_scheme(scheme, rank));
    *layout = (qg_scheme_layout){
        .unit_bytes = scheme->store == QG_PACKED_U32 ? 4 : 1,
        .scale_rank = scheme->block_rank ? rank : 1,
        .scale_shape = {1},
        .scale_element_bytes = SCALE_BYTES((uint32_t)scheme->scale_type),
    };
    layout->code_bytes = layout->unit_bytes;
    layout->scale_bytes = layout->scale_element_bytes;
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (ckd_mul(&room, room, QG_MAX(shape[axis], 1)) || room > SIZE_MAX / 16)
            return QG_FAIL(QG_INVALID, "the shape overflows");
        layout->code_shape[axis] = DIVIDE_UP(
            shape[axis], axis == rank - 1 - scheme->packed_dim ? qg_unit_codes(scheme) : 1);
        layout->code_bytes *= layout->code_shape[axis];
        if (scheme->block_rank) {
            layout->scale_shape[axis] =
                DIVIDE_UP(shape[axis], qg_block_extent(scheme, rank, shape, axis));
            layout->scale_bytes *= layout->scale_shape[axis];
        }
    }
    return QG_OK;
}
