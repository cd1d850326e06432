/* Opening and closing a device, and the lifetime of what it owns. */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"

qg_status qg_take_params(void *params, size_t size, const void *given, size_t given_size)
{
    if (!given)
        return QG_FAIL(QG_INVALID, "params is required");
    memset(params, 0, size);
    memcpy(params, given, QG_MIN(size, given_size));
    for (size_t i = size; i < given_size; i++) {
        if (((const char *)given)[i] != 0)
            return QG_FAIL(QG_UNSUPPORTED,
                           "params sets a field that is newer than this library (%s)",
                           qg_version());
    }
    return QG_OK;
}

qg_status qg_take_positive(const char *name, float otherwise, float *value)
{
    if (*value == 0)
        *value = otherwise;
    if (!(*value >= FLT_MIN && *value <= FLT_MAX))
        return QG_FAIL(QG_INVALID, "%s is %g, and must be a positive normal number", name, *value);
    return QG_OK;
}

void qg_adopt(qg_device *device, qg_object *object, void (*destroy)(qg_object *))
{
    *object = (qg_object){.device = device, .older = device->newest, .destroy = destroy};
    if (device->newest)
        device->newest->newer = object;
    device->newest = object;
}

void qg_destroy(qg_object *object)
{
    if (!object)
        return;
    if (object->older)
        object->older->newer = object->newer;
    if (object->newer)
        object->newer->older = object->older;
    else
        object->device->newest = object->older;
    object->destroy(object);
    free(object);
}

qg_status qg_allocate(qg_device *device, uint64_t bytes, qg_memory *memory)
{
    if (bytes > device->traits->max_allocation || bytes > device->traits->memory_bytes)
        return QG_FAIL(QG_NO_MEMORY, "%s cannot allocate %zu bytes at once", device->described.name,
                       (size_t)bytes);
    return device->backend->allocate(device->state, QG_MAX(bytes, 16), memory);
}

void qg_release(qg_device *device, qg_memory *memory, bool is_wrapped)
{
    if (!memory->handle)
        return;
    for (qg_queue *queue = device->queues; queue && !is_wrapped; queue = queue->next)
        device->backend->finish(device->state, queue->stream);
    for (qg_object *object = device->newest; object && memory->is_borrowed;
         object = object->older) {
        if (object->lose_memory)
            object->lose_memory(object, memory);
    }
    device->backend->release(device->state, memory, is_wrapped);
}

void qg_device_close(qg_device *device)
{
    if (!device)
        return;
    while (device->newest)
        qg_destroy(device->newest); /* NOLINT(clang-analyzer-unix.Malloc): it unlinks the object */
    while (device->kernels) {
        qg_built_kernel *built = device->kernels;
        device->kernels = built->next;
        device->backend->discard(device->state, built->kernel);
        free(built);
    }
    if (device->state)
        device->backend->close(device->state);
    free(device);
}

static qg_status pick_variant(qg_device *device, const char *name)
{
    char known[128] = "";

    device->variant = nullptr;
    while ((device->variant = qg_next_variant(device->backend, device->traits, device->variant))) {
        if (!name || strcmp(device->variant->name, name) == 0)
            return QG_OK;
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", device->variant->name);
    }
    return QG_FAIL(QG_UNAVAILABLE, "no such variant on this device, which has:%s", known);
}

/* Takes backend[:index][/variant]. */
static qg_status parse_name(const char *name, qg_described *described, const char **variant)
{
    size_t length = strcspn(name, ":/");
    const char *rest = name + length;

    for (size_t i = 0; i < QG_BACKEND_COUNT; i++) {
        if (strlen(qg_backends[i]->name) == length &&
            strncmp(qg_backends[i]->name, name, length) == 0)
            described->backend = qg_backends[i];
    }
    size_t digits = *rest == ':' ? strspn(rest + 1, "0123456789") : 0;
    if (digits > 0 && digits < 6) {
        described->index = (uint32_t)strtoul(rest + 1, nullptr, 10);
        rest += 1 + digits;
    }
    if (!described->backend || (*rest && *rest != '/'))
        return QG_FAIL(QG_INVALID, "a device's name is auto, cpu, cuda:N, vulkan:N or opencl:N");
    *variant = *rest ? rest + 1 : nullptr;
    return QG_OK;
}

static qg_status connect(qg_device *device, const qg_device_params *params)
{
    qg_described *described = &device->described;
    const char *variant = nullptr;
    uint32_t count = 0;

    QG_TRY(parse_name(params->name, described, &variant));
    device->backend = described->backend;
    device->traits = &described->traits;
    if (params->context && !device->backend->wrap_stream)
        return QG_FAIL(QG_INVALID, "context is for CUDA and OpenCL");
    QG_TRY(device->backend->count(&count));
    if (described->index >= count)
        return QG_FAIL(QG_UNAVAILABLE, "the backend has %u device%s", count, count == 1 ? "" : "s");

    qg_open_request request = {described->index, params->threads, params->context};
    QG_TRY(device->backend->open(&request, &described->traits, &device->state));
    QG_TRY(pick_variant(device, variant));
    device->preparing_queue.object.device = device;
    device->preparing_queue.only_prepares = true;
    QG_TRY(qg_queue_create(device, &device->default_queue));

    bool is_sound = false;
    QG_TRY(qg_confirm_variant(device, &is_sound));
    if (!is_sound)
        described->traits.features &= ~(uint32_t)QG_HAS_TENSOR;
    qg_fill_description(described);
    return pick_variant(device, variant);
}

static qg_status open_named(const qg_device_params *params, qg_device **opened)
{
    qg_device *device = calloc(1, sizeof *device);
    qg_status status = device ? connect(device, params) : QG_OUT_OF_HOST_MEMORY();

    if (status == QG_OK) {
        *opened = device;
        return QG_OK;
    }
    qg_device_close(device);
    return QG_FAIL(status, "%s: %s", params->name, qg_error());
}

static qg_status open_best(qg_device_params params, qg_device **device)
{
    qg_device_list *list = nullptr;
    qg_status status = QG_UNAVAILABLE;

    if (params.context)
        return QG_FAIL(QG_INVALID, "context needs the device's name");
    params.name =
        "cuda:0"; /* it ranks first, and trying it first spares loading the other drivers */
    if (open_named(&params, device) == QG_OK)
        return QG_OK;
    QG_TRY(qg_device_list_create(&list));
    for (size_t i = 0; status != QG_OK && qg_device_list_get(list, i) &&
                       !qg_device_list_get(list, i)->unavailable;
         i++) {
        params.name = qg_device_list_get(list, i)->name;
        status = open_named(&params, device);
    }
    qg_device_list_free(list);
    return status;
}

qg_status qg_device_open_sized(const qg_device_params *params, size_t size, qg_device **device)
{
    qg_device_params taken = {};

    QG_REQUIRE(device);
    *device = nullptr;
    if (params)
        QG_TRY(qg_take_params(&taken, sizeof taken, params, size));
    if (!taken.name || strcmp(taken.name, "auto") == 0)
        return open_best(taken, device);
    return open_named(&taken, device);
}

const qg_device_info *qg_device_describe(const qg_device *device)
{
    return device ? &device->described.info : nullptr;
}
