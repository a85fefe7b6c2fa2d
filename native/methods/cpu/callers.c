#include "methods/cpu/callers.h"

#include "agent/capture/context.h"
#include "agent/capture/modules.h"
#include "agent/capture/python.h"
#include "agent/capture/stack.h"
#include "base/blocked_call.h"
#include "base/copied_memory.h"
#include "base/forgettable.h"
#include "base/order.h"
#include "base/thread_file.h"

enum { MOST_PYTHON_THREADS = 48, MOST_GLIMPSES = 2, FRAMES_GLIMPSED = 64, LIBRARIES_KEPT = 4 };

/* What a thread was last seen to call from one instruction of Python code. */
struct sighting {
    uint64_t stack; /* of its Python frames */
    uint32_t libraries[LIBRARIES_KEPT];
};

static struct cache sightings;
FORGETTABLE(sightings);
/* Until a pool's thread has been sampled, nobody pays for this. */
static _Atomic bool has_pool;

static uint64_t key_of_place(struct python_reader reader, const struct thread *thread,
                             uintptr_t frame)
{
    uint64_t key = digest_add(thread->id, python_code_of(reader, frame));
    return digest_add(key, memory_u32(reader.memory, frame + reader.python->at.frame_instruction)) |
           1;
}

static uint32_t library_of(const struct native_frame *frame)
{
    uint32_t id = id_in_frame(frame->frame);
    bool is_library = kind_of_frame(frame->frame) == FRAME_NATIVE && frame->role == ROLE_LIBRARY;
    return is_library && !modules_is_runtime(id) ? id : 0;
}

static bool has_library(const struct sighting *sighting, uint32_t library)
{
    for (size_t i = 0; library && i < LIBRARIES_KEPT; i++)
        if (sighting->libraries[i] == library)
            return true;
    return false;
}

static void learn(struct lane *lane, const struct thread *thread, uint64_t key)
{
    struct sighting sighting = {0};
    bool was_known = cache_get(&sightings, key, &sighting, sizeof sighting), is_in_library = false;
    const struct sighting before = sighting;
    for (size_t i = 0; i < lane->native.count && lane->native.frames[i].role != ROLE_INTERPRETER;
         i++) {
        uint32_t library = library_of(&lane->native.frames[i]);
        is_in_library |= library != 0;
        if (library && !has_library(&sighting, library)) {
            memmove(sighting.libraries + 1, sighting.libraries,
                    sizeof sighting.libraries - sizeof library);
            sighting.libraries[0] = library;
        }
    }
    if (!is_in_library || !lane->python.is_complete)
        return;
    uint64_t stack =
        stack_write(&lane->writer, &(struct native_stack){.is_complete = true}, &lane->python,
                    EVERY_FRAME, thread->footing, lane->scratch->merged);
    sighting.stack = stack_extend(stack, make_frame(FRAME_MARKER, 0, MARKER_OTHER_THREAD));
    if (was_known && memcmp(&before, &sighting, sizeof sighting) == 0)
        return;
    cache_forget(&sightings, key);
    cache_put(&sightings, key, &sighting, sizeof sighting);
}

void callers_note_sample(struct lane *lane)
{
    struct python_reader reader = {own_python, lane->memory};
    if (has_pool && reader.python)
        learn(lane, this_thread, key_of_place(reader, this_thread, lane->python.frames[0].address));
}

/* A caller that sleeps until the work is done has no samples of its own. Returns whether this read
 * its stack. */
static bool glimpse(struct python_reader reader, struct thread *thread, uintptr_t state,
                    uint64_t key)
{
    int tid = thread->tid;
    uint64_t clock = thread_cpu_time(tid, CPU_EXACT);
    if (clock == thread->glimpsed_at || clock != thread_cpu_time(tid, CPU_EXACT))
        return false;
    thread->glimpsed_at = clock;
    finish_reads(); /* The two readings of its clock vouch only for what is read between them. */
    char text[SYSCALL_FILE_ROOM];
    read_thread_file(tid, "syscall", text, sizeof text);
    const struct blocked_call call = blocked_call_in(text);
    struct lane *lane = call.sp ? lane_borrow() : NULL;
    if (!lane)
        return false;
    struct python_walk walk = python_walk_in(lane);
    walk.reader = reader;
    lane->native.capacity = FRAMES_GLIMPSED;
    unwind_stack(&own_address_space, lane, reader.memory, blocked_registers(call.sp, call.pc),
                 &lane->native);
    python_walk_thread(&walk, state, &lane->python);
    finish_reads();
    if (lane->python.count && clock == thread_cpu_time(tid, CPU_EXACT) &&
        key == key_of_place(reader, thread, lane->python.frames[0].address))
        learn(lane, thread, key);
    lane_return(lane);
    return true;
}

static bool works_in(const struct native_stack *stack, const struct sighting *sighting)
{
    for (size_t i = 0; i < stack->count; i++)
        if (has_library(sighting, library_of(&stack->frames[i])))
            return true;
    return false;
}

/* NULL unless there is exactly one. */
static const struct thread *find_caller(struct python_reader reader,
                                        const struct native_stack *stack, uint64_t *base)
{
    const struct offsets *at = &reader.python->at;
    const struct thread *caller = NULL;
    uintptr_t interpreter = python_word(reader, reader.python->runtime, at->runtime_interpreters);
    uintptr_t state = python_word(reader, interpreter, at->interpreter_threads);
    for (int count = 0, glimpses = 0; state; state = python_word(reader, state, at->thread_next)) {
        if (++count > MOST_PYTHON_THREADS)
            return NULL;
        struct thread *thread = threads_find(python_word(reader, state, at->thread_id));
        uintptr_t frame = thread ? python_innermost_frame(reader, state) : 0;
        if (!frame)
            continue;
        uint64_t key = key_of_place(reader, thread, frame);
        glimpses += glimpses < MOST_GLIMPSES && glimpse(reader, thread, state, key);
        struct sighting sighting;
        if (!cache_get(&sightings, key, &sighting, sizeof sighting) || !works_in(stack, &sighting))
            continue;
        if (caller)
            return NULL;
        caller = thread;
        *base = sighting.stack;
    }
    return caller;
}

static bool is_of_pool(const struct native_stack *stack)
{
    bool is_in_library = false;
    for (size_t i = 0; i < stack->count; i++) {
        if (stack->frames[i].role == ROLE_INTERPRETER)
            return false;
        is_in_library |= library_of(&stack->frames[i]) != 0;
    }
    return is_in_library;
}

void callers_link_sample(struct lane *lane, struct sample_record *sample)
{
    static THREAD_LOCAL struct context_memo memo;
    const struct interpreter *python = own_python;
    if (!python || !settings.may_copy_memory || python_finalizer(python) ||
        this_thread->tid == process->pid || !is_of_pool(&lane->native))
        return;
    has_pool = true;
    uint64_t base = 0;
    const struct thread *caller = find_caller(
        (struct python_reader){python, copied_memory_begin(&lane->scratch->copies, process->pid)},
        &lane->native, &base);
    if (!caller)
        return;
    const struct owner owner = caller->owner;
    sample->context = context_for(&owner, &memo);
    sample->stack = stack_write(&lane->writer, &lane->native, &lane->python, EVERY_FRAME,
                                (struct footing){.base = base}, lane->scratch->merged);
}
