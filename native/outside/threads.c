#include "outside/threads.h"

#include "outside/guests.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 64 };

struct thread *threads;
struct process *processes;
static struct thread *buckets[1 << 12];

static void *zeroed(size_t size)
{
    void *block = calloc(1, size);
    if (!block)
        abort();
    return block;
}

bool read_name(int pid, int tid, char name[NAME_ROOM])
{
    ssize_t length = proc_read(pid, tid, "comm", NULL, name, NAME_ROOM);
    name[strcspn(name, "\n")] = 0;
    return length > 0;
}

bool thread_read(const struct thread *thread, const char *name, int *descriptor, char *text,
                 size_t size)
{
    return proc_read(thread->process->pid, thread->tid, name, descriptor, text, size) > 0;
}

struct blocked_call thread_read_call(const struct thread *thread, int *descriptor)
{
    char text[SYSCALL_FILE_ROOM];
    thread_read(thread, "syscall", descriptor, text, sizeof text);
    return blocked_call_in(text);
}

bool thread_read_schedule(struct thread *thread, struct schedule *schedule)
{
    bool is_polled =
        settings.methods & METHOD_WALL || request.stops == STOPS_ALWAYS || thread->was_looked_at;
    return proc_read_schedule(thread->process->pid, thread->tid,
                              is_polled ? &thread->schedstat : NULL, schedule);
}

static int status_number(int pid, int tid, const char *label)
{
    return (int)proc_number(pid, tid, "status", label, 10);
}

/* An agent tells of processes and threads itself. A time of 0 is the recording's start. */
#define UNLESS_AGENT_TELLS(owner, name, time, ...) \
    do { \
        if (!(owner)->has_agent) \
            write_##name##_fact( \
                &writer, \
                (struct name##_fact){.timestamp = (time) ? (time) : request.start, __VA_ARGS__}); \
    } while (0)

/* A process in another mount namespace has files of its own. The descriptors stay open, which
 * keeps them within reach until the recording is written. */
static void record_address_space(struct process *process)
{
    static struct root {
        ino_t space, folder;
        int descriptor;
    } roots[256];
    char folder[40], space[40], root[48] = "";
    snprintf(folder, sizeof folder, "/proc/%d/root", process->pid);
    snprintf(space, sizeof space, "/proc/%d/ns/mnt", process->pid);
    struct stat theirs[2], ours[2];
    if (!stat(space, &theirs[0]) && !stat(folder, &theirs[1]) &&
        !stat("/proc/self/ns/mnt", &ours[0]) && !stat("/", &ours[1]) &&
        (theirs[0].st_ino != ours[0].st_ino || theirs[1].st_ino != ours[1].st_ino))
        for (struct root *each = roots; each < roots + COUNT_OF(roots) && !root[0]; each++) {
            if (!each->space && open(space, O_RDONLY | O_CLOEXEC) >= 0)
                *each = (struct root){.space = theirs[0].st_ino,
                                      .folder = theirs[1].st_ino,
                                      .descriptor = open(folder, O_PATH | O_CLOEXEC)};
            if (each->space == theirs[0].st_ino && each->folder == theirs[1].st_ino)
                snprintf(root, sizeof root, "/proc/%d/fd/%d", getpid(), each->descriptor);
        }
    int inner = status_number(process->pid, process->pid, "\nNSpid:");
    process->is_in_other_namespace = inner != process->pid;
    write_address_space_fact(&writer,
                             (struct address_space_fact){.process = process->id,
                                                         .inner_pid = inner ? inner : process->pid,
                                                         .root = string_field(root)});
}

struct process *find_process(int pid)
{
    struct process *process = processes;
    while (process && process->pid != pid)
        process = process->next;
    return process;
}

/* News comes late, and /proc may by then tell of the program that followed. */
static bool is_still_named(int pid, const char *name)
{
    char current[NAME_ROOM];
    read_name(pid, pid, current);
    return strcmp(current, name) == 0;
}

struct process *begin_process(int pid, const struct process *parent, const char *name,
                              uint64_t time)
{
    struct process *process = zeroed(sizeof *process);
    *process = (struct process){.next = processes, .pid = pid, .id = spool_new_id()};
    uint32_t announced = name && time ? guests_take(pid) : 0;
    process->has_agent = request.has_agent && !announced && (!parent || parent->has_agent);
    target_open(&process->target, pid, process->id,
                request.event_count && !(request.is_for_guests && process->has_agent));
    char line[4096];
    struct field words[MOST_ARGUMENTS];
    size_t count = 0;
    ssize_t length = name ? proc_read(pid, pid, "cmdline", NULL, line, sizeof line) : 0;
    if (length > 0 && !is_still_named(pid, name))
        length = 0;
    for (const char *word = line; word < line + length && count < COUNT_OF(words);
         word += strlen(word) + 1)
        words[count++] = string_field(word);
    if (name && !count)
        words[count++] = string_field(name);
    static bool is_first = true;
    uint64_t exec_id = announced ? announced : is_first ? FIRST_EXEC_ID : name ? process->id : 0;
    is_first = false;
    UNLESS_AGENT_TELLS(process, process, time, .id = process->id, .pid = pid, .exec_id = exec_id,
                       .forked_from = parent ? parent->id : 0,
                       .arguments = {.items = words, .count = count});
    record_address_space(process);
    return processes = process;
}

struct process *process_for(int pid, uint64_t born)
{
    struct process *process = find_process(pid);
    if (process)
        return process;
    char name[NAME_ROOM];
    read_name(pid, pid, name);
    process = begin_process(pid, find_process(status_number(pid, pid, "\nPPid:")), name, born);
    target_read_maps(&process->target);
    return process;
}

struct thread *thread_find(int tid)
{
    struct thread *thread = buckets[(unsigned)tid % COUNT_OF(buckets)];
    while (thread && thread->tid != tid)
        thread = thread->next_in_bucket;
    return thread;
}

struct thread *thread_known_inside_as(const struct process *process, int inner_tid)
{
    struct thread *thread = thread_find(inner_tid);
    if (thread && thread->process == process && thread->inner_tid == inner_tid)
        return thread;
    for (thread = process->is_in_other_namespace ? threads : NULL; thread; thread = thread->next)
        if (thread->process == process && thread->inner_tid == inner_tid)
            break;
    return thread;
}

static void record_name(struct thread *thread, const char *name, uint64_t time)
{
    snprintf(thread->name, sizeof thread->name, "%.*s", LONGEST_NAME, name);
    UNLESS_AGENT_TELLS(thread->process, kernel_thread_name, time, .thread = thread->id,
                       .name = string_field(name));
}

void thread_rename(struct thread *thread, const char *name, uint64_t time)
{
    record_name(thread, name, time);
    /* setproctitle gives the thread the title's start. After an exec, the two would not agree. */
    char title[256];
    int pid = thread->process->pid;
    if (*name && proc_read(pid, pid, "cmdline", NULL, title, sizeof title) > 0 &&
        strncmp(title, name, LONGEST_NAME) == 0)
        UNLESS_AGENT_TELLS(thread->process, title, time, .process = thread->process->id,
                           .title = string_field(title));
}

struct thread *begin_thread(struct process *process, int tid, uint64_t born, bool has_run)
{
    struct thread *thread = zeroed(sizeof *thread),
                  **bucket = &buckets[(unsigned)tid % COUNT_OF(buckets)];
    *thread = (struct thread){.next = threads,
                              .next_in_bucket = *bucket,
                              .process = process,
                              .tid = tid,
                              .id = spool_new_id(),
                              .schedstat = -1,
                              .syscall = -1};
    threads = *bucket = thread;
    thread->process->thread_count++;
    thread->inner_tid =
        process->is_in_other_namespace ? status_number(process->pid, tid, "\nNSpid:") : tid;
    thread->polled_at = born ? born : now();
    if (has_run)
        thread_read_schedule(thread, &thread->schedule);
    thread->stops.sampled_clock = thread->recorded_clock = thread->schedule.running;
    thread->runnable_before = thread->schedule.runnable;
    UNLESS_AGENT_TELLS(process, thread, born, .id = thread->id, .process = process->id, .tid = tid,
                       .cpu_time = thread->schedule.running, .was_running = true);
    char name[NAME_ROOM];
    if (read_name(process->pid, tid, name))
        record_name(thread, name, born);
    return thread;
}

struct thread *thread_for(int pid, int tid, uint64_t born)
{
    struct thread *thread = thread_find(tid);
    return thread ? thread : begin_thread(process_for(pid, born), tid, born, !born);
}

static void end_process(struct process *process, uint64_t time)
{
    UNLESS_AGENT_TELLS(process, process_end, time, .process = process->id);
    struct process **link = &processes;
    while (*link != process)
        link = &(*link)->next;
    *link = process->next;
    target_close(&process->target);
    for (size_t i = 0; i < COUNT_OF(process->recalled); i++)
        free(process->recalled[i]);
    free(process);
}

void thread_note_exit(struct thread *thread, uint64_t time)
{
    thread->process->exited_count += !thread->exited_at;
    thread->exited_at = time;
}

void thread_remove(struct thread *thread, uint64_t time)
{
    thread->process->exited_count -= thread->exited_at != 0;
    time = thread->exited_at ? thread->exited_at : time;

    UNLESS_AGENT_TELLS(thread->process, thread_end, time, .thread = thread->id);
    close(thread->schedstat);
    close(thread->syscall);
    struct thread **link = &threads,
                  **in_bucket = &buckets[(unsigned)thread->tid % COUNT_OF(buckets)];
    while (*link != thread)
        link = &(*link)->next;
    while (*in_bucket != thread)
        in_bucket = &(*in_bucket)->next_in_bucket;
    *link = thread->next;
    *in_bucket = thread->next_in_bucket;
    if (!--thread->process->thread_count)
        end_process(thread->process, time);
    free(thread);
}

void threads_note_fork(int parent_pid, int pid, uint64_t time)
{
    const struct process *parent = find_process(parent_pid);
    if (!parent || find_process(pid))
        return;
    struct target *target = &begin_process(pid, parent, NULL, time)->target;
    for (size_t i = 0; i < parent->target.mapping_count; i++)
        target_add_mapping(target, parent->target.mappings[i]);
    target->python = parent->target.python;
    target->has_python = parent->target.has_python;
}

void threads_reopen(struct process *process)
{
    target_close(&process->target);
    target_open(&process->target, process->pid, process->id, process->target.had_events);
    struct thread *leader = thread_find(process->pid);
    if (leader)
        leader->handle = leader->python_state = 0;
}

void threads_discover_threads(struct process *process, uint64_t born)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", process->pid);
    struct stat status; /* It has a link for each thread. */
    DIR *folder = stat(path, &status) == 0 &&
                          (int)status.st_nlink - 2 != process->thread_count - process->exited_count
                      ? opendir(path)
                      : NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (atoi(entry->d_name))
            thread_for(process->pid, atoi(entry->d_name), born);
    if (folder)
        closedir(folder);
}

bool threads_discover_children(const struct thread *thread, uint64_t born)
{
    char text[4096], *rest = text;
    thread_read(thread, "children", NULL, text, sizeof text);
    for (int pid; (pid = (int)strtol(rest, &rest, 10)) && *rest;)
        if (pid != getpid())
            thread_for(pid, pid, born);
    return rest != text;
}

bool process_read_program(const struct process *process, char name[NAME_ROOM])
{
    return proc_read(process->pid, process->pid, "cmdline", NULL, name, NAME_ROOM) > 0 &&
           read_name(process->pid, process->pid, name);
}
