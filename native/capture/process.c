#include "capture/process.h"

#include "capture/modules.h"
#include "capture/thread.h"

enum { MOST_ARGUMENTS = 64, LONGEST_TITLE = 256 };

struct process_state *process;

/* Survives a fork, unlike `process`. */
static uint32_t latest_id;
static uintptr_t title_address;
static uint64_t first_title_digest;

bool process_owns_memory(void)
{
    return process && process->pid == SYSCALL(SYS_getpid);
}

bool process_may_record_again;

bool process_is_done_recording(void)
{
    static bool is_done;
    if (is_done || !process)
        return is_done;
    spool_mind_deadline();
    return is_done = spool->closed && !process_may_record_again;
}

void process_begin(uint32_t exec_id, char *const *arguments)
{
    process->pid = (int)SYSCALL(SYS_getpid);
    process->epoch = process->id = spool_new_id();
    uint64_t numbers[] = {(uint64_t)process->pid, exec_id ? 0 : latest_id};
    struct field fields[2 + MOST_ARGUMENTS] = {{&numbers[0], 8}, {&numbers[1], 8}};
    size_t count = 2;
    if (arguments && *arguments) {
        title_address = (uintptr_t)*arguments;
        first_title_digest = digest_of(*arguments, strnlen(*arguments, LONGEST_TITLE - 1));
    }
    process->title_digest = first_title_digest;
    for (; arguments && *arguments && count < COUNT_OF(fields); arguments++)
        fields[count++] = (struct field){*arguments, strnlen(*arguments, 1024)};
    record_fact((struct fact_record){.type = RECORD_PROCESS, .id = process->id, .value = exec_id},
                fields, count);
    latest_id = process->id;
    own_address_space.tag = process->id % KERNEL_TAG;
}

void process_record_title(struct lane *lane)
{
    char title[LONGEST_TITLE];
    size_t length = memory_string(lane->memory, title_address, title, sizeof title);
    uint64_t digest = digest_of(title, length);
    if (length && atomic_exchange(&process->title_digest, digest) != digest)
        spool_write_fact(&lane->writer, (struct fact_record){RECORD_TITLE, .id = process->id},
                         FIELDS({title, length}));
}

uint64_t process_cpu_time(void)
{
    struct timespec used = {0};
    SYSCALL(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &used);
    return nanoseconds(used);
}

void process_end(void)
{
    threads_record_clocks(CLOCK_LAST);
    record_fact((struct fact_record){RECORD_PROCESS_END, .id = process->id,
                                     .value = process_cpu_time() - process->unrecorded_time},
                NULL, 0);
}

void process_notice(enum notice notice)
{
    record_fact((struct fact_record){.type = RECORD_NOTICE, .flags = notice, .id = process->id},
                NULL, 0);
}
