#include "outside/tasks.h"

#include "outside/samples.h"
#include "outside/states.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 64, LINGERING = 200000000 };

struct task *tasks;
struct process *processes;
static struct task *buckets[1 << 12];

static void *zeroed(size_t size)
{
    void *block = calloc(1, size);
    if (!block)
        abort();
    return block;
}

static ssize_t read_file(int pid, int tid, const char *name, int *kept, char *text, size_t size)
{
    int file = kept ? *kept : -1;
    if (file < 0) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
        file = open(path, O_RDONLY | O_CLOEXEC);
    }
    ssize_t length = pread(file, text, size - 1, 0);
    text[length > 0 ? length : 0] = 0;
    if (kept)
        *kept = file;
    else
        close(file);
    return length;
}

bool task_read(const struct task *task, const char *name, int *descriptor, char *text, size_t size)
{
    return read_file(task->process->pid, task->tid, name, descriptor, text, size) > 0;
}

bool task_read_schedule(struct task *task, struct schedule *schedule)
{
    char text[80], *rest;
    if (!task_read(task, "schedstat", settings.methods & METHOD_WALL ? &task->schedstat : NULL,
                   text, sizeof text))
        return false;
    schedule->running = strtoul(text, &rest, 10);
    schedule->runnable = strtoul(rest, &rest, 10);
    schedule->slices = strtoul(rest, &rest, 10);
    return true;
}

/* The last number on a line of the status file, or 0. */
static int status_number(int pid, int tid, const char *label)
{
    char text[4096];
    read_file(pid, tid, "status", NULL, text, sizeof text);
    char *line = strstr(text, label), *end = line ? strchr(line + 1, '\n') : NULL;
    return end ? atoi((char *)memrchr(line, '\t', (size_t)(end - line)) ?: end) : 0;
}

/* An agent tells of processes and threads itself. A time of 0 is the recording's start. */
#define UNLESS_AGENT_TELLS(name, time, ...) \
    do { \
        if (!request.has_agent) \
            write_##name##_fact( \
                &writer, \
                (struct name##_fact){.timestamp = (time) ? (time) : request.start, __VA_ARGS__}); \
    } while (0)

/* A process in another mount namespace has files of its own. The descriptors stay open, which
 * keeps them within reach until the recording is written. */
static void record_address_space(const struct process *process)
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
                *each = (struct root){theirs[0].st_ino, theirs[1].st_ino,
                                      open(folder, O_PATH | O_CLOEXEC)};
            if (each->space == theirs[0].st_ino && each->folder == theirs[1].st_ino)
                snprintf(root, sizeof root, "/proc/%d/fd/%d", getpid(), each->descriptor);
        }
    int inner = status_number(process->pid, process->pid, "\nNSpid:");
    write_address_space_fact(&writer,
                             (struct address_space_fact){.process = process->id,
                                                         .inner_pid = inner ? inner : process->pid,
                                                         .root = string_field(root)});
}

static struct process *find_process(int pid)
{
    struct process *process = processes;
    while (process && process->pid != pid)
        process = process->next;
    return process;
}

/* Without a name, it is a fork and has its parent's. */
static struct process *begin_process(int pid, const struct process *parent, const char *name,
                                     uint64_t time)
{
    struct process *process = zeroed(sizeof *process);
    *process = (struct process){processes, pid, spool_new_id()};
    target_open(&process->target, pid, process->id);
    char line[4096];
    struct field words[MOST_ARGUMENTS];
    size_t count = 0;
    ssize_t length = name ? read_file(pid, pid, "cmdline", NULL, line, sizeof line) : 0;
    for (const char *word = line; word < line + length && count < COUNT_OF(words);
         word += strlen(word) + 1)
        words[count++] = string_field(word);
    if (name && !count)
        words[count++] = string_field(name);
    static bool is_first = true;
    uint64_t exec_id = is_first ? FIRST_EXEC_ID : name ? process->id : 0;
    is_first = false;
    UNLESS_AGENT_TELLS(process, time, .id = process->id, .pid = pid, .exec_id = exec_id,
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
    char name[32];
    read_file(pid, pid, "comm", NULL, name, sizeof name);
    name[strcspn(name, "\n")] = 0;
    process = begin_process(pid, find_process(status_number(pid, pid, "\nPPid:")), name, born);
    target_read_maps(&process->target);
    return process;
}

struct task *task_find(int tid)
{
    struct task *task = buckets[(unsigned)tid % COUNT_OF(buckets)];
    while (task && task->tid != tid)
        task = task->next_in_bucket;
    return task;
}

void task_rename(struct task *task, const char *name, uint64_t time)
{
    UNLESS_AGENT_TELLS(kernel_thread_name, time, .thread = task->id, .name = string_field(name));
    /* setproctitle gives the thread the title's start. After an exec, the two would not agree. */
    char title[256];
    int pid = task->process->pid;
    if (*name && read_file(pid, pid, "cmdline", NULL, title, sizeof title) > 0 &&
        strncmp(title, name, strlen(name)) == 0)
        UNLESS_AGENT_TELLS(title, time, .process = task->process->id, .title = string_field(title));
}

static struct task *begin_task(struct process *process, int tid, uint64_t born, bool has_run)
{
    struct task *task = zeroed(sizeof *task),
                **bucket = &buckets[(unsigned)tid % COUNT_OF(buckets)];
    *task = (struct task){tasks, *bucket, process, tid, 0, spool_new_id(), -1, -1};
    tasks = *bucket = task;
    task->process->thread_count++;
    task->inner_tid = status_number(process->pid, tid, "\nNSpid:");
    task->polled_at = born ? born : now();
    if (has_run)
        task_read_schedule(task, &task->schedule);
    task->runnable_before = task->schedule.runnable;
    UNLESS_AGENT_TELLS(thread, born, .id = task->id, .process = process->id, .tid = tid,
                       .cpu_time = task->schedule.running, .was_running = true);
    char name[32];
    if (task_read(task, "comm", NULL, name, sizeof name)) {
        name[strcspn(name, "\n")] = 0;
        task_rename(task, name, born);
    }
    return task;
}

struct task *task_for(int pid, int tid, uint64_t born)
{
    struct task *task = task_find(tid);
    return task ? task : begin_task(process_for(pid, born), tid, born, !born);
}

static void record_clock(struct task *task)
{
    struct schedule schedule;
    task->has_run = !task->exited_at && task_read_schedule(task, &schedule) &&
                    schedule.running != task->recorded_clock;
    if (!task->has_run)
        return;
    task->recorded_clock = schedule.running;
    uint64_t time = now(), waited = schedule.runnable - task->runnable_before;
    if (request.has_agent)
        return;
    spool_write(&writer, &(struct thread_clock_record){.type = RECORD_THREAD_CLOCK,
                                                       .thread = task->id,
                                                       .timestamp = time,
                                                       .cpu_time = schedule.running});
    spool_write(&writer, &(struct runnable_record){.type = RECORD_RUNNABLE,
                                                   .thread = task->id,
                                                   .timestamp = time,
                                                   .waited = waited});
}

static void end_process(struct process *process, uint64_t time)
{
    UNLESS_AGENT_TELLS(process_end, time, .process = process->id);
    struct process **link = &processes;
    while (*link != process)
        link = &(*link)->next;
    *link = process->next;
    target_close(&process->target);
    for (size_t i = 0; i < COUNT_OF(process->recalled); i++)
        free(process->recalled[i]);
    free(process);
}

void task_note_exit(struct task *task, uint64_t time)
{
    task->process->exited_count += !task->exited_at;
    task->exited_at = time;
}

void task_end(struct task *task, uint64_t time)
{
    task->process->exited_count -= task->exited_at != 0;
    time = task->exited_at ? task->exited_at : time;
    samples_end_task(task);
    states_end_task(task);
    UNLESS_AGENT_TELLS(thread_end, time, .thread = task->id);
    close(task->schedstat);
    close(task->syscall);
    struct task **link = &tasks, **in_bucket = &buckets[(unsigned)task->tid % COUNT_OF(buckets)];
    while (*link != task)
        link = &(*link)->next;
    while (*in_bucket != task)
        in_bucket = &(*in_bucket)->next_in_bucket;
    *link = task->next;
    *in_bucket = task->next_in_bucket;
    if (!--task->process->thread_count)
        end_process(task->process, time);
    free(task);
}

void tasks_note_fork(int parent_pid, int pid, uint64_t time)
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

void tasks_note_exec(int pid, const char *name, uint64_t time)
{
    struct process *old = find_process(pid), *process = begin_process(pid, old, name, time);
    for (struct task *task = tasks, *next; old && task; task = next) {
        next = task->next;
        if (task->process == old)
            task_end(task, time);
    }
    /* A thread's clocks run on across an exec, so they are read as if it had been there before. */
    begin_task(process, pid, time, true);
}

void tasks_reopen(struct process *process)
{
    target_close(&process->target);
    target_open(&process->target, process->pid, process->id);
    struct task *leader = task_find(process->pid);
    if (leader)
        leader->handle = leader->python_state = 0;
}

void tasks_discover_threads(struct process *process)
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
            task_for(process->pid, atoi(entry->d_name), 0);
    if (folder)
        closedir(folder);
}

void tasks_discover_children(const struct task *task)
{
    char text[4096], *rest = text;
    task_read(task, "children", NULL, text, sizeof text);
    for (int pid; (pid = (int)strtol(rest, &rest, 10)) && *rest;)
        task_for(pid, pid, 0);
}

/* A thread can run without a sample, as in the kernel if that may not be sampled. So those that
 * seem idle take turns too. */
void tasks_record_clocks(void)
{
    enum { IDLE_READINGS_A_ROUND = 32 };
    static size_t round, idle_count;
    size_t turns = idle_count / IDLE_READINGS_A_ROUND + 1, turn = round++ % turns;
    uint64_t time = now();
    idle_count = 0;
    for (struct task *task = tasks, *next; task; task = next) {
        next = task->next;
        if (!request.has_agent && (task->has_run || idle_count++ % turns == turn))
            record_clock(task);
        if (task->exited_at && time - task->exited_at > LINGERING)
            task_end(task, time);
    }
}

void tasks_end_all(void)
{
    for (uint64_t time = now(); tasks; task_end(tasks, time))
        record_clock(tasks);
}
