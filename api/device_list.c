/* Listing devices, without opening them. */
#include <stdio.h>
#include <stdlib.h>

#include "objects.h"

struct qg_device_list {
    size_t count;
    qg_described devices[];
};

static void name_device(qg_described *described, bool has_index)
{
    const char *backend = described->backend->name;

    has_index &= described->backend != &qg_cpu_backend;
    snprintf(described->name, sizeof described->name, has_index ? "%s:%u" : "%s", backend,
             described->index);
}

void qg_fill_description(qg_described *described)
{
    static const char *const feature_names[QG_FEATURE_COUNT] = {
        "dot",       "shuffle",          "inline-ptx", "tensor-cores",
        "bulk-copy", "dependent-launch", "avx2",       "avx512-vnni",
    };
    const qg_traits *traits = &described->traits;
    bool is_available = described->reason[0] == '\0';
    size_t count = 0;

    for (size_t bit = 0; bit < QG_FEATURE_COUNT; bit++) {
        if (traits->features >> bit & 1)
            described->features[count++] = feature_names[bit];
    }
    count = 0;
    for (const qg_variant *variant = nullptr;
         is_available && (variant = qg_next_variant(described->backend, traits, variant));)
        described->variants[count++] = variant->name;
    if (!described->name[0])
        name_device(described, true);
    described->info = (qg_device_info){
        .name = described->name,
        .backend = described->backend->name,
        .unavailable = is_available ? nullptr : described->reason,
        .description = traits->description,
        .features = described->features,
        .variants = described->variants,
        .memory_bytes = traits->memory_bytes,
        .units = traits->units,
        .emulated = traits->emulated,
    };
}

/* Separate GPUs, GPUs that share the host's memory, the CPU, then GPU APIs that run on the CPU. */
static unsigned rank(const qg_described *device)
{
    unsigned kind = device->traits.integrated && device->backend != &qg_cuda_backend;
    unsigned backend = 0;

    if (device->backend == &qg_cpu_backend)
        kind = 2;
    if (device->traits.emulated)
        kind = 3;
    if (device->reason[0])
        kind = 4;
    while (qg_backends[backend] != device->backend)
        backend++;
    return (kind * QG_BACKEND_COUNT + backend) << 16 | device->index;
}

static int compare_devices(const void *a, const void *b)
{
    return (rank(a) > rank(b)) - (rank(a) < rank(b));
}

/* The list grows here, since a driver that is asked twice may not give the same count. */
static qg_status list_backend(qg_device_list **list, const qg_backend *backend)
{
    uint32_t count = 0;
    bool is_present = backend->count(&count) == QG_OK;
    size_t entries = is_present ? count : 1;
    qg_device_list *grown =
        realloc(*list, sizeof *grown + ((*list)->count + entries) * sizeof grown->devices[0]);

    if (!grown)
        return QG_OUT_OF_HOST_MEMORY();
    *list = grown;
    for (uint32_t index = 0; index < entries; index++) {
        qg_described *device = &grown->devices[grown->count++];
        *device = (qg_described){.backend = backend, .index = index};
        name_device(device, is_present);
        if (!is_present || backend->describe(index, &device->traits) != QG_OK)
            snprintf(device->reason, sizeof device->reason, "%s", qg_error());
    }
    return QG_OK;
}

qg_status qg_device_list_create(qg_device_list **list)
{
    QG_REQUIRE(list);
    *list = nullptr;

    qg_device_list *made = calloc(1, sizeof *made);
    qg_status status = made ? QG_OK : QG_OUT_OF_HOST_MEMORY();
    for (size_t i = 0; i < QG_BACKEND_COUNT && status == QG_OK; i++)
        status = list_backend(&made, qg_backends[i]);
    if (status != QG_OK) {
        free(made);
        return status;
    }
    qsort(made->devices, made->count, sizeof made->devices[0], compare_devices);
    for (size_t i = 0; i < made->count; i++)
        qg_fill_description(&made->devices[i]);
    *list = made;
    return QG_OK;
}

const qg_device_info *qg_device_list_get(const qg_device_list *list, size_t index)
{
    return list && index < list->count ? &list->devices[index].info : nullptr;
}

void qg_device_list_free(qg_device_list *list)
{
    free(list);
}
