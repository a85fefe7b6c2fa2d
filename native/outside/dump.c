#include "outside/dump.h"

#include "outside/blocked.h"
#include "outside/dump_checks.h"
#include "outside/outside.h"
#include "outside/repairs.h"
#include "outside/stops.h"
#include "outside/walk.h"
#include "walk/cpython/awaits.h"
#include "walk/cpython/threads.h"
#include "walk/merge/merge.h"

enum { MOST_STATES = 1 << 16, MOST_STATES_OF_THREAD = 4 };

static struct python_frame frames[DEEPEST_STACK];

static struct python_stack empty_stack(void)
{
    return (struct python_stack){.frames = frames, .capacity = DEEPEST_STACK, .is_complete = true};
}

static struct python_walk fresh_walk(struct process *process)
{
    static struct cache known_code;
    return (struct python_walk){
        .reader = process_reader(process), .known_code = &known_code, .writer = &writer};
}

/* In one pass. Left to itself, the walk of each thread would search them all. */
static void match_states_to_threads(struct process *process)
{
    struct python_reader reader = process_reader(process);
    const struct offsets *at = &reader.python->at;
    uintptr_t state = python_word(reader, python_main_interpreter(reader), at->interpreter_threads);
    for (int count = 0; state && count < MOST_STATES; count++) {
        reader = process_reader(process);
        uintptr_t handle = python_word(reader, state, at->thread_id);
        int tid = (int)memory_u32(reader.memory, handle + GLIBC_TID_OFFSET);
        struct thread *thread = tid > 0 ? thread_known_inside_as(process, tid) : NULL;
        if (thread) {
            thread->handle = handle;
            thread->python_state = state;
        }
        state = python_word(reader, state, at->thread_next);
    }
}

bool cutaway_dump_begin(int spool_descriptor)
{
    find_clock();
    return spool_map(spool_descriptor);
}

void cutaway_dump_end(void)
{
    stops_end();
}

struct process *cutaway_dump_open(int pid)
{
    struct process *process = process_for(pid, 0);
    struct target *target = &process->target;
    cutaway_follow(pid);
    for (size_t i = 0; i < target->mapping_count; i++) {
        target_begin_walk(target, NULL);
        target->space.find_module(target, target->mappings[i].start);
    }
    if (target->has_python)
        match_states_to_threads(process);
    return process;
}

struct dumped_thread cutaway_dump_thread(struct process *process, int tid)
{
    const struct thread *thread = thread_for(process->pid, tid, 0);
    int inner_tid = thread->inner_tid ? thread->inner_tid : tid;
    return (struct dumped_thread){.inner_tid = (uint64_t)inner_tid, .handle = thread->handle};
}

static bool is_judged_later(struct thread *thread)
{
    (void)thread;
    return true;
}

static struct dumped_stack walk_thread(struct thread *thread, const struct registers *registers)
{
    uint64_t id = walk_still(thread, registers, is_judged_later).stack;
    struct python_stack python = empty_stack();
    if (thread->process->target.has_python && thread->handle) {
        const struct python_walk walk = fresh_walk(thread->process);
        const struct interpreter *interpreter = walk.reader.python;
        uintptr_t states[MOST_STATES_OF_THREAD] = {thread->python_state};
        uintptr_t newest =
            python_word(walk.reader, interpreter->runtime, interpreter->at.runtime_interpreters);
        size_t count =
            python_word(walk.reader, states[0], interpreter->at.thread_id) == thread->handle;
        if (newest != python_main_interpreter(walk.reader))
            count = python_find_states(walk.reader, thread->handle, states, COUNT_OF(states));
        for (size_t i = 0; i < count; i++)
            python_walk_thread(&walk, states[i], &python);
    }
    return (struct dumped_stack){.id = id, .python_count = python.count, .python_frames = frames};
}

struct dumped_stack cutaway_dump_blocked(int tid, uintptr_t sp, uintptr_t pc)
{
    const struct registers registers = blocked_registers(sp, pc);
    return walk_thread(thread_find(tid), &registers);
}

bool cutaway_dump_is_fragile(long call)
{
    return is_fragile_call(call);
}

struct dumped_stop cutaway_dump_stop(int tid, const int *bystanders, size_t count)
{
    struct thread *thread = thread_find(tid);
    struct stop_request asked = {.pid = thread->process->pid, .tid = tid};
    asked.bystander_count = count < MOST_BYSTANDERS ? count : MOST_BYSTANDERS;
    memcpy(asked.bystanders, bystanders, asked.bystander_count * sizeof *bystanders);
    struct stop stop;
    struct dumped_stop result = {.outcome = stop_thread(&asked, &stop)};
    if (result.outcome != STOP_MADE)
        return result;
    result.waits_for_gil = stop.call.number == SYS_futex &&
                           cutaway_dump_is_in_gil(thread->process, stop.call.arguments[0]);
    result.stack = walk_thread(thread, &stop.registers);
    return result;
}

bool cutaway_dump_release(void)
{
    bool was_in_force = stop_is_in_force();
    stop_release();
    return was_in_force;
}

static struct dumped_stack write_task(const struct python_stack *python)
{
    static struct merged_frame scratch[DEEPEST_STACK + 2];
    uint64_t id = stack_write(&writer, &(struct native_stack){.is_complete = true}, python,
                              EVERY_FRAME, (struct footing){0}, scratch);
    return (struct dumped_stack){.id = id, .python_count = python->count, .python_frames = frames};
}

/* From greenlet 2, a C++ object has its state, and in that the frame object at which it stopped. */
struct dumped_stack cutaway_dump_greenlet(struct process *process, uintptr_t greenlet)
{
    enum { STATE_WORD = 2, WORDS_SEARCHED = 24 };
    const struct python_walk walk = fresh_walk(process);
    struct python_reader reader = walk.reader;
    struct python_stack python = empty_stack();
    uintptr_t state = python_body_word(reader, greenlet, STATE_WORD), frame = 0;
    for (uint32_t word = 0; !frame && word < WORDS_SEARCHED; word++) {
        uintptr_t object = python_word(reader, state, word * sizeof object);
        frame = python_is_built_in(reader, object, "frame") ? object : 0;
    }
    if (reader.python->minor > 10)
        frame = python_word(reader, frame, reader.python->at.frame_object_frame);
    for (size_t step = 0; frame && step < DEEPEST_STACK && python.is_complete; step++) {
        python.is_complete = python_append_frame(&walk, frame, &python);
        frame = python_caller(reader, frame);
    }
    return write_task(&python);
}

void cutaway_dump_list_tasks(struct process *process, task_visitor *visit)
{
    if (process->target.has_python)
        task_list_visit(process, visit, NULL);
}

struct dumped_stack cutaway_dump_coroutine(struct process *process, uintptr_t coroutine)
{
    const struct python_walk walk = fresh_walk(process);
    struct python_stack python = empty_stack();
    awaits_walk(&walk, coroutine, &python);
    return write_task(&python);
}

bool cutaway_dump_holds_gil(int tid)
{
    const struct thread *thread = thread_find(tid);
    if (!thread->process->target.has_python || !thread->handle)
        return false;
    struct python_reader reader = process_reader(thread->process);
    const struct offsets *at = &reader.python->at;
    uintptr_t interpreter = python_word(reader, thread->python_state, at->thread_interpreter);
    uintptr_t gil = at->runtime_gil ? reader.python->runtime + at->runtime_gil
                                    : python_word(reader, interpreter, at->interpreter_gil);
    uintptr_t holder = python_word(reader, gil, at->gil_holder);
    return memory_u32(reader.memory, gil + at->gil_locked) == 1 &&
           python_word(reader, holder, at->thread_id) == thread->handle;
}

bool cutaway_dump_is_in_gil(struct process *process, uintptr_t address)
{
    return process->target.has_python && python_gil_around(process_reader(process), address);
}

struct dumped_variable cutaway_dump_variable(struct process *process, uintptr_t address)
{
    for (size_t i = 0; i < process->target.mapping_count; i++) {
        const struct mapping *mapping = &process->target.mappings[i];
        const struct image *image = &mapping->module.image;
        if (mapping->binary && address >= image->start && address < image->end)
            return (struct dumped_variable){.module = mapping->module.id,
                                            .address = address - image->bias};
    }
    return (struct dumped_variable){0};
}
