#include "methods/calls/counter.h"

#include "agent/capture/process.h"

#include <fcntl.h>
#include <linux/perf_event.h>

struct reading {
    uint64_t value, time_enabled, time_running;
};

/* A count can be read only through a descriptor, which the program may close and reuse. */
static bool is_still_ours(const struct counter_part *part)
{
    uint64_t id;
    return SYSCALL(SYS_ioctl, part->descriptor, PERF_EVENT_IOC_ID, &id) == 0 && id == part->id;
}

static bool is_whole(const struct counter *counter)
{
    for (size_t i = 0; i < counter->open_count; i++)
        if (!is_still_ours(&counter->parts[i]))
            return false;
    return counter->open_count;
}

static bool open_part(struct counter_part *part, uint32_t type, uint64_t config)
{
    enum { OUT_OF_THE_WAY = 512 };
    bool is_hardware = type != PERF_TYPE_SOFTWARE;
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = type,
        .config = config,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        /* No scaling could tell what a short call did while the event waited for its turn. */
        .pinned = is_hardware,
        /* Hardware would count the reading itself. */
        .exclude_kernel = is_hardware || !settings.may_see_kernel,
        .exclude_guest = is_hardware,
        .exclude_hv = 1};
    long first = SYSCALL(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (first < 0)
        return false;
    long moved = -1;
    for (long lowest = OUT_OF_THE_WAY; moved < 0 && lowest > 2; lowest /= 2)
        moved = SYSCALL(SYS_fcntl, first, F_DUPFD_CLOEXEC, lowest);
    SYSCALL(SYS_close, first);
    part->descriptor = (int)moved;
    if (moved >= 0)
        SYSCALL(SYS_ioctl, moved, PERF_EVENT_IOC_ID, &part->id);
    return moved >= 0;
}

static void reopen(struct counter *counter)
{
    static atomic_flag is_noticed = ATOMIC_FLAG_INIT;
    counter_close(counter);
    for (size_t i = 0; i < settings.call_event_count && i < MOST_CORE_KINDS; i++)
        if (open_part(&counter->parts[counter->open_count], settings.call_event_types[i],
                      settings.call_event_configs[i]))
            counter->open_count++;
        else if (!atomic_flag_test_and_set(&is_noticed))
            process_notice(NOTICE_NO_COUNTER);
}

static void notice_gap(void)
{
    static atomic_flag is_noticed = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&is_noticed))
        process_notice(NOTICE_COUNTER_TAKEN);
}

uint64_t counter_advance(struct counter *counter)
{
    if (!is_whole(counter))
        reopen(counter);
    struct reading sum = {0}, reading;
    /* The newest part is read first. Unless there was a gap, the parts together have then run for
     * at least as long as it was enabled. */
    for (size_t i = counter->open_count; i-- > 0;) {
        int descriptor = counter->parts[i].descriptor;
        if (SYSCALL(SYS_read, descriptor, &reading, sizeof reading) != sizeof reading) {
            /* A pinned event that has found no counter stays off until it is enabled again. */
            SYSCALL(SYS_ioctl, descriptor, PERF_EVENT_IOC_ENABLE, 0);
            notice_gap();
            counter->has_gap = true;
            return 0;
        }
        sum.value += reading.value;
        sum.time_running += reading.time_running;
        if (i + 1 == counter->open_count)
            sum.time_enabled = reading.time_enabled;
    }
    /* With several parts, the kernel's switch between them is in none. */
    if (sum.time_running < sum.time_enabled - sum.time_enabled / 100)
        notice_gap();
    /* What was counted around a gap may be of any of the calls in it. */
    uint64_t events = counter->has_gap ? 0 : sum.value - counter->value;
    counter->value = sum.value;
    counter->has_gap = false;
    return events;
}

void counter_close(struct counter *counter)
{
    for (size_t i = 0; i < counter->open_count; i++)
        if (is_still_ours(&counter->parts[i]))
            SYSCALL(SYS_close, counter->parts[i].descriptor);
    *counter = (struct counter){0};
}
