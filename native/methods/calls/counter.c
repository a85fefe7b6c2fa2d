#include "methods/calls/counter.h"

#include "agent/capture/process.h"

#include <fcntl.h>
#include <linux/perf_event.h>

/* A count can be read only through a descriptor, which the program may close and reuse. */
static bool is_still_ours(const struct counter *counter)
{
    uint64_t id;
    return counter->is_open &&
           SYSCALL(SYS_ioctl, counter->descriptor, PERF_EVENT_IOC_ID, &id) == 0 &&
           id == counter->id;
}

static void reopen(struct counter *counter)
{
    enum { OUT_OF_THE_WAY = 512 };
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = settings.call_event_type - 1,
                                         .config = settings.call_event_config,
                                         /* Hardware would count the reading itself. */
                                         .exclude_kernel =
                                             !settings.may_see_kernel ||
                                             settings.call_event_type - 1 != PERF_TYPE_SOFTWARE,
                                         .exclude_hv = 1};
    long first = SYSCALL(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    long moved = -1;
    for (long lowest = OUT_OF_THE_WAY; first >= 0 && moved < 0 && lowest > 2; lowest /= 2)
        moved = SYSCALL(SYS_fcntl, first, F_DUPFD_CLOEXEC, lowest);
    if (first >= 0)
        SYSCALL(SYS_close, first);
    *counter = (struct counter){.is_open = moved >= 0, .descriptor = (int)moved};
    static atomic_flag is_noticed = ATOMIC_FLAG_INIT;
    if (counter->is_open)
        SYSCALL(SYS_ioctl, moved, PERF_EVENT_IOC_ID, &counter->id);
    else if (!atomic_flag_test_and_set(&is_noticed))
        process_notice(NOTICE_NO_COUNTER);
}

uint64_t counter_advance(struct counter *counter)
{
    if (!is_still_ours(counter))
        reopen(counter);
    uint64_t before = counter->value;
    if (counter->is_open)
        SYSCALL(SYS_read, counter->descriptor, &counter->value, sizeof counter->value);
    return counter->value - before;
}

void counter_close(struct counter *counter)
{
    if (is_still_ours(counter))
        SYSCALL(SYS_close, counter->descriptor);
    counter->is_open = false;
}
