/* quadriga devices */
#include <stdio.h>
#include <stdlib.h>

#include "commands.h"

static json_t *json_words(const char *const *words)
{
    json_t *list = json_array();

    for (; *words; words++)
        json_array_append_new(list, json_string(*words));
    return list;
}

static json_t *describe(const qg_device_info *info)
{
    if (info->unavailable)
        return json_pack("{ss ss sb so}", "name", info->name, "backend", info->backend, "available",
                         false, "reason", json_text(info->unavailable));
    return json_pack("{ss ss sb so sI si sb so so}", "name", info->name, "backend", info->backend,
                     "available", true, "description", json_text(info->description), "memory_bytes",
                     (json_int_t)info->memory_bytes, "units", (int)info->units, "emulated",
                     info->emulated, "features", json_words(info->features), "variants",
                     json_words(info->variants));
}

static void print_words(const char *label, const char *const *words)
{
    printf("%-10s %s:%s", "", label, *words ? "" : " none");
    for (; *words; words++)
        printf(" %s", *words);
    putchar('\n');
}

static void report(const qg_device_info *info, json_t *list)
{
    if (list) {
        json_array_append_new(list, describe(info));
        return;
    }
    char *text = printable(info->unavailable ? info->unavailable : info->description);
    if (info->unavailable) {
        printf("%-10s unavailable: %s\n", info->name, text);
    } else {
        printf("%-10s %s, %u units, %.1f GiB%s\n", info->name, text, info->units,
               (double)info->memory_bytes / (1 << 30),
               info->emulated ? ", emulated on the CPU" : "");
        print_words("features", info->features);
        print_words("variants", info->variants);
    }
    free(text);
}

int run_devices(const options *o)
{
    qg_device_list *devices = nullptr;
    qg_device *device = nullptr;
    int code = o->device_count ? open_device(o, o->devices[0], &device)
                               : complain_of(qg_device_list_create(&devices));

    if (code != 0)
        return code;
    json_t *list = o->json ? json_array() : nullptr;
    if (device)
        report(qg_device_describe(device), list);
    for (size_t i = 0; qg_device_list_get(devices, i); i++)
        report(qg_device_list_get(devices, i), list);
    if (list)
        print_json(json_pack("{so}", "devices", list));
    qg_device_list_free(devices);
    qg_device_close(device);
    return 0;
}
