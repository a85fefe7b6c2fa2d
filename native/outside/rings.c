/* src/cutaway/recorder/perf.py chooses the fields that these records have. */
#include "outside/rings.h"

#include "outside/endings.h"
#include "outside/holders.h"
#include "outside/outside.h"
#include "outside/samples.h"

#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>

enum { FEWEST_SAMPLES = 7 }; /* that a ring has room for */

static struct ring {
    struct perf_event_mmap_page *control;
    uint64_t size, head;
    int cpu, descriptor;
    bool has_holder;
    uint64_t head_when_full;
} *rings;
static size_t ring_count;

static struct event_id {
    uint64_t id, event, watch;
    int descriptor;
} *ids; /* The kernel gives them out in rising order. */
static size_t id_count;

void cutaway_add_ring(void *start, uint64_t size, int cpu, int descriptor)
{
    sampler_lock();
    if (!(rings = realloc(rings, (ring_count + 1) * sizeof *rings)))
        abort();
    rings[ring_count++] =
        (struct ring){.control = start, .size = size, .cpu = cpu, .descriptor = descriptor};
    sampler_unlock();
}

void cutaway_add_event_id(uint64_t id, uint64_t event, int descriptor, uint64_t watch)
{
    sampler_lock();
    if (!(ids = realloc(ids, (id_count + 1) * sizeof *ids)))
        abort();
    ids[id_count++] =
        (struct event_id){.id = id, .event = event, .watch = watch, .descriptor = descriptor};
    sampler_unlock();
}

void cutaway_forget_watch(uint64_t watch)
{
    sampler_lock();
    rings_drain();
    size_t count = 0;
    for (size_t i = 0; i < id_count; i++)
        if (ids[i].watch != watch)
            ids[count++] = ids[i];
    id_count = count;
    sampler_unlock();
}

static int by_id(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* A thread that began while events were being opened may have inherited some and got its own too.
 * It goes by those that are heard from first. */
static bool is_second_watch(struct thread *thread, uint64_t id)
{
    const struct event_id *found = bsearch(&id, ids, id_count, sizeof *ids, by_id);
    if (found && !thread->watch)
        thread->watch = found->watch;
    return found && thread->watch != found->watch;
}

struct sample_start {
    struct perf_event_header header;
    uint64_t id, address;
    int32_t pid, tid;
    uint64_t time;
    uint32_t cpu, padding;
    uint64_t chain_length, rest[];
};

static bool is_in_kernel(const struct sample_start *sample)
{
    return (sample->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

static struct sampled unpack(const struct sample_start *sample)
{
    const uint64_t *word = sample->rest + sample->chain_length;
    /* Each part of the chain has a marker, the sampled address, and then return addresses. */
    const uint64_t *user = sample->rest;
    while (user < word && *user != (uint64_t)PERF_CONTEXT_USER)
        user++;
    bool has_marker = user > sample->rest && sample->rest[0] >= (uint64_t)PERF_CONTEXT_MAX;
    struct sampled sampled = {.kernel = sample->rest + has_marker,
                              .kernel_count = (size_t)(user - sample->rest) - has_marker};
    if (sampled.kernel_count && is_in_kernel(sample))
        sampled.kernel_address = sample->address;
    if (word - user > 1 && !is_in_kernel(sample))
        sampled.interrupted_at = user[1];
    if (word - user > 2)
        sampled.by_frame_pointers = (struct return_addresses){user + 2, (size_t)(word - user) - 2};
    if (*word++ == PERF_SAMPLE_REGS_ABI_NONE)
        return sampled;
    registers_from_perf(&sampled.registers, word);
    word += REGISTER_COUNT;
    if (word[0])
        sampled.copy = (struct stack_copy){.start = sampled.registers.value[REGISTER_SP],
                                           .size = word[1 + word[0] / 8],
                                           .bytes = (const void *)(word + 1)};
    return sampled;
}

static const void *bytes_at(const struct ring *ring, uint64_t position)
{
    return (const char *)ring->control + page_bytes() + position % ring->size;
}

static uint64_t time_at(const struct ring *ring, uint64_t position)
{
    const struct perf_event_header *header = bytes_at(ring, position);
    /* Other records end in their time, their processor and their event's id. */
    uint64_t offset = header->type == PERF_RECORD_SAMPLE ? offsetof(struct sample_start, time)
                                                         : header->size - 3 * sizeof(uint64_t);
    return *(const uint64_t *)bytes_at(ring, position + offset);
}

static uint64_t next_time(const struct ring *ring)
{
    return time_at(ring, ring->control->data_tail);
}

struct context_switch {
    struct perf_event_header header;
    int32_t pid, tid;
};

enum direction { ONTO_PROCESSOR = 0, OFF_PROCESSOR = PERF_RECORD_MISC_SWITCH_OUT };

/* Looks among the records that are yet to be taken. */
static bool has_switch(const struct ring *ring, int tid, enum direction direction, uint64_t before)
{
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    for (uint64_t at = ring->control->data_tail; at != head && time_at(ring, at) < before;) {
        const struct perf_event_header *header = bytes_at(ring, at);
        if (header->type == PERF_RECORD_SWITCH &&
            (header->misc & PERF_RECORD_MISC_SWITCH_OUT) == direction &&
            *(const int32_t *)bytes_at(ring, at + offsetof(struct context_switch, tid)) == tid)
            return true;
        at += header->size;
    }
    return false;
}

/* Since the record that is being taken. The kernel notes a return before the thread runs. */
static bool has_stayed_off(struct thread *thread)
{
    for (const struct ring *ring = rings; ring < rings + ring_count; ring++)
        if (has_switch(ring, thread->tid, ONTO_PROCESSOR, UINT64_MAX))
            return false;
    return true;
}

/* To wake a ring's reader, the kernel goes through all its events, and the thread waits for that.
 */
static uint64_t longest_handover(void)
{
    enum { FOR_EACH_EVENT = 150 };
    return LONGEST_HANDOVER + FOR_EACH_EVENT * id_count / ring_count;
}

static void take_sample(struct ring *ring, const struct sample_start *sample)
{
    const struct event_id *found = bsearch(&sample->id, ids, id_count, sizeof *ids, by_id);
    /* Idle, in another PID namespace, all but gone, or too early. */
    if (!found || sample->pid <= 0 || sample->tid <= 0 || sample->time < request.start)
        return;
    struct thread *thread = thread_for(sample->pid, sample->tid, 0);
    if (is_second_watch(thread, sample->id))
        return;
    struct outside_sample_record record = {.type = RECORD_OUTSIDE_SAMPLE,
                                           .event = (uint8_t)found->event,
                                           .cpu = (int16_t)sample->cpu,
                                           .tid = sample->tid,
                                           .timestamp = sample->time,
                                           .periods = 1};
    thread->has_run = true;
    /* Only a sample tells. Arm's kernel accepts any precision, and delivers none. */
    if (request.events[found->event].type != PERF_TYPE_SOFTWARE &&
        !(sample->header.misc & PERF_RECORD_MISC_EXACT_IP))
        notice_once(NOTICE_SKID);
    struct sampled sampled = unpack(sample);
    sampled.is_in_user_mode =
        (sample->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
    sampled.has_stayed_off = has_stayed_off;
    if (thread->process->target.has_python ||
        (thread->process->target.has_cut_go && !request.is_wide)) {
        sampled.is_held =
            has_switch(ring, thread->tid, OFF_PROCESSOR, sample->time + longest_handover());
        if (!ring->has_holder)
            holders_add(ring->cpu, ring->descriptor, rings_drain);
        ring->has_holder = true;
    }
    samples_take(thread, record, &sampled);
}

struct news {
    struct perf_event_header header;
    union {
        struct {
            int32_t pid, parent_pid, tid, parent_tid;
        } thread;
        struct {
            int32_t pid, tid;
            char name[16];
        } comm;
        struct {
            int32_t pid, tid;
            uint64_t start, size, offset, device, inode, generation, access;
            char path[8];
        } map;
        struct {
            uint64_t id, count;
        } lost;
    };
};

static void take_news(const struct news *news, uint64_t time)
{
    if (news->header.type == PERF_RECORD_LOST) {
        write_notice_fact(&writer, (struct notice_fact){.kind = NOTICE_SAMPLES_LOST,
                                                        .lost_count = news->lost.count});
        return;
    }
    if (news->header.type == PERF_RECORD_THROTTLE)
        notice_once(NOTICE_THROTTLED);
    if (news->thread.pid <= 0)
        return;
    struct thread *thread =
        thread_find(news->header.type == PERF_RECORD_COMM ? news->comm.tid : news->thread.tid);
    switch (news->header.type) {
    case PERF_RECORD_FORK:
        if (thread && thread->exited_at) /* Its id has been reused. */
            thread_end(thread, time);
        threads_note_fork(news->thread.parent_pid, news->thread.pid, time);
        thread = thread_for(news->thread.pid, news->thread.tid, time);
        const struct thread *parent = thread_find(news->thread.parent_tid);
        if (parent && parent != thread) /* By now, /proc may have its name after an exec. */
            thread_rename(thread, parent->name, time);
        break;
    case PERF_RECORD_EXIT:
        if (thread)
            thread_note_exit(thread, time);
        break;
    case PERF_RECORD_COMM:
        if (news->header.misc & PERF_RECORD_MISC_COMM_EXEC)
            threads_note_exec(news->comm.pid, news->comm.name, time);
        else if (thread)
            thread_rename(thread, news->comm.name, time);
        break;
    case PERF_RECORD_MMAP2:
        target_add_mapping(&thread_for(news->map.pid, news->map.tid, 0)->process->target,
                           (struct mapping){.start = news->map.start,
                                            .end = news->map.start + news->map.size,
                                            .offset = news->map.offset,
                                            .inode = news->map.inode,
                                            .path = (char *)news->map.path});
        break;
    }
}

static void take_next(struct ring *ring, uint64_t time)
{
    static uint64_t joined[(1 << 16) / sizeof(uint64_t)];
    uint64_t tail = ring->control->data_tail, before_wrap = ring->size - tail % ring->size;
    const struct perf_event_header *header = bytes_at(ring, tail);
    if (header->size > before_wrap) {
        memcpy(mempcpy(joined, header, before_wrap), bytes_at(ring, 0), header->size - before_wrap);
        header = (const void *)joined;
    }
    if (header->type == PERF_RECORD_SAMPLE)
        take_sample(ring, (const void *)header);
    else if (header->type != PERF_RECORD_SWITCH)
        take_news((const void *)header, time);
    __atomic_store_n(&ring->control->data_tail, tail + header->size, __ATOMIC_RELEASE);
}

void rings_drain(void)
{
    /* Later records may be about to arrive in a ring that has been looked at. */
    uint64_t horizon = now();
    for (struct ring *ring = rings; ring < rings + ring_count; ring++) {
        ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
        if (ring->head - ring->control->data_tail > ring->size - ring->size / FEWEST_SAMPLES)
            ring->head_when_full = ring->head;
    }
    for (;;) {
        struct ring *earliest = NULL;
        uint64_t time = horizon;
        for (struct ring *ring = rings; ring < rings + ring_count; ring++)
            if (ring->control->data_tail != ring->head && next_time(ring) <= time) {
                earliest = ring;
                time = next_time(ring);
            }
        if (!earliest)
            return;
        take_next(earliest, time);
    }
}

void rings_stop_events(void)
{
    for (size_t i = 0; i < id_count; i++)
        ioctl(ids[i].descriptor, PERF_EVENT_IOC_DISABLE, 0);
    rings_drain();
}

/* The kernel tells of a loss with the next record that fits, so of none at the very end. */
void rings_finish(void)
{
    rings_drain();
    for (const struct ring *ring = rings; ring < rings + ring_count; ring++)
        if (ring->head && ring->head == ring->head_when_full)
            notice_once(NOTICE_SAMPLES_LOST);
}
