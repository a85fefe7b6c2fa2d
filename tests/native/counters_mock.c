/* Preloaded into the recorder, it stands in for a processor's counters, and answers as Linux does.
 *
 * A hardware event becomes a software one: cycles a clock, and instructions a clock at half the
 * speed. COUNTERS holds words that say what the processor is like:
 *
 *   hybrid   All processors but the first have a unit of their own, which must be named.
 *   precise  It allows precise_ip up to 2.
 *   shared   On those other processors, events have a counter for a third of the time.
 *   real     None of that: the counters are the machine's own, but instructions leave out the
 *            kernel while cycles do not.
 *
 * If COUNTERS_CAUSE is an address, every sample names that as its precise one. Each event
 * that is opened for sampling is noted in the file that COUNTERS_LOG names. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SECOND_UNIT = 10, TURNS = 3, MOST_DESCRIPTORS = 1 << 16 };

static bool is_shared[MOST_DESCRIPTORS];

static bool is(const char *word)
{
    return getenv("COUNTERS") && strstr(getenv("COUNTERS"), word);
}

static long refuse(int error)
{
    errno = error;
    return -1;
}

static long open_as_is(struct perf_event_attr *event, int task, int cpu, int leader, long flags)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(SYS_perf_event_open, event, task, cpu, leader, flags);
}

static long open_event(struct perf_event_attr event, int task, int cpu, int leader, long flags)
{
    bool is_generic = event.type == PERF_TYPE_HARDWARE;
    uint32_t code = (uint32_t)event.config, unit = is_generic ? event.config >> 32 : event.type;
    bool is_instructions = is_generic && code == PERF_COUNT_HW_INSTRUCTIONS;
    event.exclude_kernel |= is("real") && is_instructions;
    if (event.type == PERF_TYPE_SOFTWARE || is("real"))
        return open_as_is(&event, task, cpu, leader, flags);
    if ((unit ? unit : PERF_TYPE_RAW) != (is("hybrid") && cpu > 0 ? SECOND_UNIT : PERF_TYPE_RAW))
        return refuse(ENOENT);
    if (event.precise_ip > (is("precise") ? 2 : 0) || event.exclude_idle)
        return refuse(EOPNOTSUPP);
    FILE *log = event.inherit ? fopen(getenv("COUNTERS_LOG"), "a") : NULL;
    if (log) {
        fprintf(log, "%d %u %d %d\n", cpu, code, (int)event.precise_ip, leader >= 0);
        fclose(log);
    }
    bool shares = is("shared") && cpu > 0;
    event.type = PERF_TYPE_SOFTWARE;
    event.config = PERF_COUNT_SW_TASK_CLOCK;
    event.sample_period *= (is_instructions ? 2 : 1) * (shares ? TURNS : 1);
    long descriptor = open_as_is(&event, task, cpu, leader, flags);
    if (descriptor >= 0 && descriptor < MOST_DESCRIPTORS)
        is_shared[descriptor] = shares && event.inherit;
    return descriptor;
}

long syscall(long number, ...)
{
    long words[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(list, long);
    va_end(list);
    if ((int)number == SYS_perf_event_open)
        return open_event(*(struct perf_event_attr *)words[0], (int)words[1], (int)words[2],
                          (int)words[3], words[4]);
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

ssize_t read(int descriptor, void *buffer, size_t size)
{
    struct reading {
        uint64_t value, time_enabled, time_running;
    } *reading = buffer;
    ssize_t length = syscall(SYS_read, descriptor, buffer, size);
    if (length == sizeof *reading && descriptor < MOST_DESCRIPTORS && is_shared[descriptor] &&
        size == sizeof *reading)
        reading->time_running /= TURNS;
    return length;
}

/* The kernel's rings cannot be written, so the recorder gets copies. */
static struct ring {
    struct perf_event_mmap_page *real, *copy;
} rings[MOST_DESCRIPTORS];
static size_t ring_count;

void *mmap64(void *start, size_t size, int access, int flags, int descriptor, off64_t offset)
{
    void *real = (void *)syscall(SYS_mmap, start, size, access, flags, descriptor, offset);
    uint64_t id;
    if (!getenv("COUNTERS_CAUSE") || real == MAP_FAILED ||
        syscall(SYS_ioctl, descriptor, PERF_EVENT_IOC_ID, &id))
        return real;
    rings[ring_count] =
        (struct ring){real, mmap64(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    return rings[ring_count++].copy;
}

/* Rings that were too large for what other recorders have left must give their memory back. */
int munmap(void *start, size_t size)
{
    for (struct ring *ring = rings; ring < rings + ring_count; ring++)
        if (ring->copy == start) {
            syscall(SYS_munmap, ring->real, size);
            *ring = rings[--ring_count];
            break;
        }
    return (int)syscall(SYS_munmap, start, size);
}

static uint64_t *word_at(const struct ring *ring, void *pages, uint64_t position)
{
    return (void *)((char *)pages + ring->real->data_offset + position % ring->real->data_size);
}

/* As PEBS does: in the sample's address and among the registers, but not in the call chain. */
static void make_precise(const struct ring *ring, uint64_t sample)
{
    enum { ADDRESS_AT = 16, CHAIN_LENGTH_AT = 48, MOST_REGISTERS = 34 };
    uint64_t *address = word_at(ring, ring->copy, sample + ADDRESS_AT);
    uint64_t cause = strtoull(getenv("COUNTERS_CAUSE"), NULL, 16);
    ((struct perf_event_header *)word_at(ring, ring->copy, sample))->misc |=
        PERF_RECORD_MISC_EXACT_IP;
    uint64_t chain = sample + CHAIN_LENGTH_AT;
    uint64_t registers = chain + 8 * (*word_at(ring, ring->copy, chain) + 1);
    for (size_t i = 0; i < MOST_REGISTERS; i++)
        if (*word_at(ring, ring->copy, registers + 8 * i) == *address) {
            *address = *word_at(ring, ring->copy, registers + 8 * i) = cause;
            return;
        }
}

/* The sampler sleeps between its looks at the rings. */
int nanosleep(const struct timespec *length, struct timespec *left)
{
    long result = syscall(SYS_nanosleep, length, left);
    for (const struct ring *ring = rings; ring < rings + ring_count; ring++) {
        uint64_t head = __atomic_load_n(&ring->real->data_head, __ATOMIC_ACQUIRE);
        for (uint64_t at = ring->copy->data_head; at < head;) {
            const struct perf_event_header *header = (void *)word_at(ring, ring->real, at);
            for (uint64_t offset = 0; offset < header->size; offset += 8)
                *word_at(ring, ring->copy, at + offset) = *word_at(ring, ring->real, at + offset);
            if (header->type == PERF_RECORD_SAMPLE)
                make_precise(ring, at);
            at += header->size;
        }
        ring->copy->data_head = head;
        ring->real->data_tail = ring->copy->data_tail;
    }
    return (int)result;
}
