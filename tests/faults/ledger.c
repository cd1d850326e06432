#include "ledger.h"

#include <stdlib.h>

#define MOST_HOLDINGS 4096u
#define MOST_CALLS 4096u

typedef struct holding {
    resource kind;
    const char *call;
    uintptr_t handle;
    uintptr_t owner;
    size_t bytes;
} holding;

static thread_local bool is_open;
static holding holdings[MOST_HOLDINGS];
static size_t holding_count;
static size_t stray_releases;

static struct {
    bool is_armed;
    size_t remaining;
    size_t repeats;
    fault fired;
    const char *calls[MOST_CALLS];
    size_t call_count;
} plan;

void open_ledger(void)
{
    is_open = true;
    holding_count = stray_releases = 0;
    plan.is_armed = false;
}

void close_ledger(void)
{
    is_open = false;
}

balance current_balance(void)
{
    balance sum = {.stray_releases = stray_releases};

    for (const holding *h = holdings; h < holdings + holding_count; h++) {
        sum.allocations += h->kind == HOST_MEMORY;
        sum.objects += h->kind == DRIVER_OBJECT;
        sum.bytes += h->bytes;
    }
    return sum;
}

const char *newest_holding(void)
{
    return holding_count ? holdings[holding_count - 1].call : "nothing";
}

void arm_fault(size_t number, size_t repeats)
{
    plan.is_armed = true;
    plan.remaining = number;
    plan.repeats = repeats;
    plan.fired = (fault){};
    plan.call_count = 0;
}

fault disarm_fault(void)
{
    plan.is_armed = false;
    return plan.fired;
}

static size_t count_earlier_calls(const char *call)
{
    size_t count = 0;

    for (size_t i = 0; i < plan.call_count; i++)
        count += plan.calls[i] == call;
    if (plan.call_count == MOST_CALLS)
        abort();
    plan.calls[plan.call_count++] = call;
    return count;
}

bool should_fail(resource kind, const char *call)
{
    if (!is_open || !plan.is_armed ||
        (kind == DRIVER_OBJECT && count_earlier_calls(call) >= plan.repeats))
        return false;
    if (plan.remaining-- > 0)
        return false;
    plan.is_armed = false;
    plan.fired = (fault){call, kind};
    return true;
}

void note_held(resource kind, const char *call, uintptr_t handle, uintptr_t owner, size_t bytes)
{
    if (!is_open || !handle)
        return;
    if (holding_count == MOST_HOLDINGS)
        abort();
    holdings[holding_count++] = (holding){kind, call, handle, owner, bytes};
}

/* A handle that was retained twice is listed twice. Host memory may be the C library's own. */
void note_released(resource kind, uintptr_t handle)
{
    bool is_found = false;
    size_t kept = 0;

    if (!is_open || !handle)
        return;
    for (const holding *h = holdings; h < holdings + holding_count; h++) {
        bool is_it = !is_found && h->kind == kind && h->handle == handle;
        is_found |= is_it;
        if (!is_it && !(h->kind == kind && h->owner == handle))
            holdings[kept++] = *h;
    }
    holding_count = kept;
    stray_releases += !is_found && kind == DRIVER_OBJECT;
}
