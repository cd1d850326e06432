/* Stands between the library and the drivers, by answering its dlsym() with thunks. Every function
 * here takes at most nine integers or pointers, so on x86-64 and AArch64 one signature serves all.
 */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/driver.h"
#include "driver_calls.h"
#include "ledger.h"

#define POOL_WORD 2 /* of a VkCommandBufferAllocateInfo */

typedef void *word;
typedef intptr_t driver_function(word, word, word, word, word, word, word, word, word);
typedef void *vulkan_lookup(void *handle, const char *name);

typedef struct slot {
    driver_call call;
    driver_function *_Atomic real;
} slot;

static slot slots[128];
static size_t slot_count;

static uintptr_t handle_at(place where, const word *arguments, intptr_t result)
{
    word argument = arguments[where.argument];

    switch (where.kind) {
    case RESULT:
        return (uintptr_t)result;
    case GIVEN:
        return (uintptr_t)argument;
    case POINTED:
        return *(uintptr_t *)argument;
    case ORDINAL:
        return (uint32_t)(uintptr_t)argument + 1;
    default:
        return 0;
    }
}

static intptr_t report_failure(const driver_call *call, const word *arguments)
{
    if (call->spoils_output)
        *(uintptr_t *)arguments[call->makes.argument] = UINTPTR_MAX;
    if (call->makes.kind != RESULT)
        return failure_code(call->name);
    *(int32_t *)arguments[call->makes.argument] = failure_code(call->name);
    return 0;
}

static intptr_t intercept(const slot *s, const word *a)
{
    const driver_call *call = &s->call;
    bool fails = !call->cannot_fail && should_fail(DRIVER_OBJECT, call->name);
    bool is_release = call->releases.kind != NOWHERE ||
                      (call->sets_capture_mode && *(int *)a[0] != CUDA_CAPTURE_RELAXED);

    if (fails && !is_release)
        return report_failure(call, a);

    uintptr_t released = handle_at(call->releases, a, 0);
    intptr_t result = s->real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8]);
    /* Popping a context tells only afterwards which it was. */
    note_released(DRIVER_OBJECT, released ? released : handle_at(call->releases, a, 0));
    if (call->makes.kind == RESULT || (int32_t)result == 0)
        note_held(DRIVER_OBJECT, call->name, handle_at(call->makes, a, result),
                  call->is_pooled ? ((uintptr_t *)a[1])[POOL_WORD] : 0, 0);
    return fails ? report_failure(call, a) : result;
}

/* Slots are numbered in octal. */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n)                                                                           \
    EIGHT(X, n##0)                                                                                 \
    EIGHT(X, n##1)                                                                                 \
    EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EVERY_SLOT(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)
#define DEFINE_THUNK(n)                                                                            \
    static intptr_t thunk_##n(word a, word b, word c, word d, word e, word f, word g, word h,      \
                              word i)                                                              \
    {                                                                                              \
        return intercept(&slots[n], (word[]){a, b, c, d, e, f, g, h, i});                          \
    }
#define LIST_THUNK(n) thunk_##n,

EVERY_SLOT(DEFINE_THUNK)
static driver_function *const thunks[COUNT(slots)] = {EVERY_SLOT(LIST_THUNK)};

/* Opening a device once fills its slots, so threads that open it again add none. */
static void *interpose(const char *name, void *real)
{
    driver_call call;
    size_t index = 0;

    if (!real || !describe_call(name, &call))
        return real;
    while (index < slot_count && strcmp(slots[index].call.name, name) != 0)
        index++;
    if (index == COUNT(slots))
        abort();
    if (index == slot_count)
        slots[slot_count++].call = call;
    slots[index].real = real;
    return thunks[index];
}

static vulkan_lookup *real_instance_lookup;
static vulkan_lookup *real_device_lookup;
static void *vulkan_instance;

/* A device's own functions suit one driver, and the instance's suit them all. */
static void *look_up_in_device(void *device, const char *name)
{
    if (describe_call(name, &(driver_call){}))
        return interpose(name, real_instance_lookup(vulkan_instance, name));
    return real_device_lookup(device, name);
}

static void *look_up_in_instance(void *instance, const char *name)
{
    void *real = real_instance_lookup(instance, name);

    if (strcmp(name, "vkGetDeviceProcAddr") != 0)
        return interpose(name, real);
    vulkan_instance = instance;
    real_device_lookup = real;
    return look_up_in_device;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage,*-parentheses): for the linker
 */
typeof(dlsym) __real_dlsym;

void *__wrap_dlsym(void *library, const char *name)
{
    void *real = __real_dlsym(library, name);

    if (!real || strcmp(name, "vkGetInstanceProcAddr") != 0)
        return interpose(name, real);
    real_instance_lookup = real;
    return look_up_in_instance;
}
/* NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage,*-parentheses) */
