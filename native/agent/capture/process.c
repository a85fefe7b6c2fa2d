#include "agent/capture/process.h"

#include "agent/capture/lane.h"

enum { MOST_ARGUMENTS = 64, LONGEST_ARGUMENT = 1024, LONGEST_TITLE = 256 };

struct process_state *process;

/* Survives a fork, unlike `process`. */
static uint32_t latest_id;
static uintptr_t title_address;
static uint64_t first_title_digest;

bool process_owns_memory(void)
{
    return process && process->pid == SYSCALL(SYS_getpid);
}

bool process_may_record_again, process_is_confined;
const struct terms *process_terms;

bool process_is_done_recording(void)
{
    static bool is_done;
    if (process_terms)
        return spool_is_closed();
    if (is_done || !process)
        return is_done;
    spool_mind_deadline();
    return is_done = spool_is_closed() && !process_may_record_again;
}

void process_begin(uint32_t exec_id, char *const *arguments)
{
    spool_write_as(&process->id);
    process->pid = (int)SYSCALL(SYS_getpid);
    /* Much is known to be stale by its process's id, so that must differ from one spool to the
     * next. */
    if (process_terms)
        spool_skip_ids(latest_id);
    process->epoch = process->id = spool_new_id();
    struct field words[MOST_ARGUMENTS];
    size_t count = 0;
    if (arguments && *arguments) {
        title_address = (uintptr_t)*arguments;
        first_title_digest = digest_of(*arguments, strnlen(*arguments, LONGEST_TITLE - 1));
    }
    process->title_digest = first_title_digest;
    for (; arguments && *arguments && count < COUNT_OF(words); arguments++)
        words[count++] = (struct field){*arguments, strnlen(*arguments, LONGEST_ARGUMENT)};
    RECORD_FACT(process, .id = process->id,
                .pid = process_terms ? process_terms->pid : (uint32_t)process->pid,
                .exec_id = exec_id, .forked_from = exec_id ? 0 : latest_id,
                .arguments = {.items = words, .count = count});
    latest_id = process->id;
}

void process_record_title(struct lane *lane)
{
    char title[LONGEST_TITLE];
    size_t length = memory_string(lane->memory, title_address, title, sizeof title);
    uint64_t digest = digest_of(title, length);
    if (length && atomic_exchange(&process->title_digest, digest) != digest)
        write_title_fact(
            &lane->writer,
            (struct title_fact){.process = process->id, .title = {.bytes = title, .size = length}});
}

uint64_t process_cpu_time(void)
{
    struct timespec used = {0};
    SYSCALL(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &used);
    uint64_t ours = process->visitor_tid ? thread_cpu_time(process->visitor_tid, CPU_EXACT) : 0;
    /* The visitor's clock is read later, and may have passed that of a program that only waits. */
    return nanoseconds(used) > ours ? nanoseconds(used) - ours : 0;
}

void process_end(void)
{

    RECORD_FACT(process_end, .process = process->id,
                .cpu_time = process_cpu_time() - process->unrecorded_time);
}

void process_notice(enum notice_kind notice)
{
    RECORD_FACT(notice, .kind = notice, .process = process->id);
}
