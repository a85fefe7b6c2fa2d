/* The program runs on meanwhile, so a task counts only if two readings of it agree. */
#include "outside/tasks.h"

#include "base/address_map.h"
#include "outside/task_list.h"
#include "walk/cpython/awaits.h"
#include "walk/merge/merge.h"

#include <stdlib.h>

enum { MOST_TASKS = 1 << 14, DEEPEST_AWAIT = 256, DEEPEST_NESTING = 64 };
/* A pass rests so many times as long as it took. */
enum { REST = 20 };

struct seen_task {
    uintptr_t coroutine;
    uint32_t thread;
    struct python_stack frames; /* owned; empty unless it is suspended */
    struct seen_task *parent;
    bool has_stand_in;
    uint64_t stack;
};

static struct seen_task tasks[MOST_TASKS];
static size_t task_count;
static struct address_map by_coroutine;

/* The one with that state; or else one that was seen in a loop; or else the first. */
static uint32_t thread_of(const struct process *process, uintptr_t state)
{
    const struct thread *best = NULL;
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        if (thread->process != process || thread->exited_at)
            continue;
        if (state && thread->python_state == state)
            return thread->id;
        if (!best || thread->runs_loop || (thread->tid == process->pid && !best->runs_loop))
            best = thread;
    }
    return best ? best->id : 0;
}

struct listing {
    const struct process *process;
    uintptr_t thread_state;
    uint32_t thread; /* of that state, or 0 before the first task */
};

static void add(void *context, uintptr_t coroutine, uintptr_t name, uintptr_t thread_state)
{
    (void)name;
    struct listing *listing = context;
    if (!listing->thread || listing->thread_state != thread_state)
        listing->thread = thread_of(listing->process, thread_state);
    listing->thread_state = thread_state;
    if (task_count == MOST_TASKS)
        notice_once(NOTICE_TOO_MANY_TASKS);
    else if (coroutine && !address_map_get(&by_coroutine, coroutine) &&
             address_map_put(&by_coroutine, coroutine, &tasks[task_count]))
        tasks[task_count++] = (struct seen_task){.coroutine = coroutine, .thread = listing->thread};
}

struct visit {
    struct python_reader reader;
    struct seen_task *parent;
};

static void note_awaited(uintptr_t object, void *context)
{
    const struct visit *visit = context;
    struct seen_task *child = address_map_get(&by_coroutine, task_coroutine(visit->reader, object));
    const struct seen_task *ancestor = visit->parent;
    for (int step = 0; ancestor && ancestor != child && step < DEEPEST_NESTING; step++)
        ancestor = ancestor->parent;
    if (child && !child->parent && !ancestor)
        child->parent = visit->parent;
}

static void read_task(struct process *process, struct seen_task *task)
{
    static struct cache known_code;
    static struct python_frame frames[2][DEEPEST_AWAIT];
    struct python_stack readings[2];
    struct python_walk walk = {.known_code = &known_code, .writer = &writer};
    uintptr_t future = 0;
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        walk.reader = process_reader(process);
        readings[i] = (struct python_stack){
            .frames = frames[i], .capacity = DEEPEST_AWAIT, .is_complete = true};
        future = awaits_walk(&walk, task->coroutine, &readings[i]);
        if (!readings[i].count || readings[i].count != readings[0].count)
            return;
    }
    size_t count = readings[0].count;
    for (size_t i = 0; i < count; i++)
        if (frames[0][i].frame != frames[1][i].frame)
            return;
    if (!(task->frames.frames = malloc(count * sizeof **frames)))
        return;
    task->frames.count = count;
    task->frames.is_complete = true;
    memcpy(task->frames.frames, frames[0], count * sizeof **frames);
    awaits_visit(walk.reader, &task->frames, future, note_awaited,
                 &(struct visit){walk.reader, task});
}

static uint64_t stack_of(struct seen_task *task, int depth)
{
    static struct merged_frame scratch[DEEPEST_AWAIT + 2];
    if (task && !task->stack && depth < DEEPEST_NESTING) {
        uint64_t base = stack_of(task->parent, depth + 1);
        task->stack =
            stack_write(&writer, &(struct native_stack){.is_complete = true}, &task->frames,
                        EVERY_FRAME, (struct footing){.base = base}, scratch);
    }
    return task ? task->stack : 0;
}

static uint32_t context_of(const struct seen_task *task, uint64_t time)
{
    static struct cache known;
    uint32_t name = id_in_frame(task->frames.frames[task->frames.count - 1].frame), id;
    if (!cache_get(&known, join_halves(task->thread, name), &id, sizeof id)) {
        id = spool_new_id();
        spool_write(&writer, &(struct context_record){.type = RECORD_CONTEXT,
                                                      .id = id,
                                                      .timestamp = time,
                                                      .thread = task->thread,
                                                      .task = name});
        cache_put(&known, join_halves(task->thread, name), &id, sizeof id);
    }
    return id;
}

static void sample(struct process *process, uint64_t time, uint64_t length)
{
    task_list_visit(process, add, &(struct listing){.process = process});
    struct seen_task *const end = tasks + task_count;
    for (struct seen_task *task = tasks; task < end; task++)
        read_task(process, task);
    for (struct seen_task *task = tasks; task < end; task++)
        if (task->parent && task->frames.count)
            task->parent->has_stand_in = true;
    for (struct seen_task *task = tasks; task < end; task++)
        if (task->frames.count && !task->has_stand_in && task->thread)
            spool_write(&writer, &(struct seen_await_record){.type = RECORD_SEEN_AWAIT,
                                                             .context = context_of(task, time),
                                                             .timestamp = time,
                                                             .stack = stack_of(task, 0),
                                                             .length = length});
    for (struct seen_task *task = tasks; task < end; task++) {
        free(task->frames.frames);
        address_map_remove(&by_coroutine, task->coroutine);
    }
    task_count = 0;
}

void tasks_poll(void)
{
    static uint64_t last_pass, next_pass;
    uint64_t time = now();
    if (time < next_pass)
        return;
    for (struct process *process = processes; process; process = process->next)
        if (!process->has_agent && process->target.has_python && last_pass)
            sample(process, time, time - last_pass);
    last_pass = time;
    next_pass = time + REST * (now() - time);
}
