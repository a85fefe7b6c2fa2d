/* A sample holds the C stack but not the Python frames, which a running thread changes too fast to
 * be read. So Python stacks are read only while they stand still, and recalled for a sample whose
 * C stack shows the same runs of the evaluator, making the same call from the same instruction. */
#include "outside/walk.h"

#include "outside/blocked.h"
#include "outside/precise.h"
#include "walk/cpython/threads.h"
#include "walk/merge/jit.h"
#include "walk/merge/merge.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { LONGEST_INSTRUCTION = 24, MOST_THREADS = 1 << 16, NAME_INTERVAL = 64 };
enum { CALLEE_DEPTH = 3, CALLEE_SLOTS = 64, REPEATS_FOR_TRUST = 8 };
enum { LONGEST_OUTPUT = sizeof(struct stat) };

static const uint32_t NEVER_ZERO = 1u << 31; /* An empty slot matches no callee. */

struct recalled_stack {
    uint32_t thread;
    uintptr_t instruction;          /* of the innermost frame */
    uint32_t callees[CALLEE_SLOTS]; /* the kinds of native call that it was seen to make */
    size_t count;
    /* The innermost frames that its recent sightings agree on, and how many in a row were alike. */
    size_t certain_count, repeats;
    struct python_frame frames[];
};

static struct native_frame native_frames[DEEPEST_STACK];
static struct python_frame python_frames[DEEPEST_STACK];
static struct native_stack native;
static struct python_stack python;

static struct python_reader reader_of(struct thread *thread)
{
    return (struct python_reader){&thread->process->target.python, &thread->process->target.memory};
}

static bool runs_interpreter(void)
{
    for (size_t i = 0; i < native.count; i++)
        if (native.frames[i].role == ROLE_INTERPRETER)
            return true;
    return false;
}

/* New threads come first in the interpreter's list. A longer search serves every thread at once. */
static void find_handle(struct thread *thread)
{
    enum { SHORT_SEARCH = 16, STATES_A_WALK = 1024, REST = 20 };
    struct process *process = thread->process;
    struct python_reader reader = reader_of(thread);
    const struct offsets *at = &reader.python->at;
    uint64_t start = now();
    size_t visited = 0, most = runs_interpreter() || start >= process->next_state_search
                                   ? MOST_THREADS
                                   : SHORT_SEARCH;
    for (uintptr_t interpreter =
             python_word(reader, reader.python->runtime, at->runtime_interpreters);
         interpreter && visited++ < most;
         interpreter = python_word(reader, interpreter, at->interpreter_next))
        for (uintptr_t state = python_word(reader, interpreter, at->interpreter_threads);
             state && visited++ < most; state = python_word(reader, state, at->thread_next)) {
            uintptr_t handle = python_word(reader, state, at->thread_id);
            const uintptr_t places[] = {GLIBC_TID_OFFSET, MUSL_TID_OFFSET};
            struct thread *owner = NULL;
            for (size_t i = 0; !owner && i < COUNT_OF(places); i++)
                owner = thread_known_inside_as(process,
                                               (int)memory_u32(reader.memory, handle + places[i]));
            if (owner && !owner->handle) {
                owner->handle = handle;
                owner->python_state = state;
            }
            if (thread->handle && visited < SHORT_SEARCH)
                return;
            if (visited % STATES_A_WALK == 0) /* A walk has room for only so much. */
                target_begin_walk(&process->target, NULL);
        }
    if (most == MOST_THREADS)
        process->next_state_search = start + REST * (now() - start);
}

static void walk_python(struct thread *thread)
{
    static struct cache known_code;
    const struct python_walk walk = {
        .reader = reader_of(thread), .known_code = &known_code, .writer = &writer};
    const struct interpreter *interpreter = walk.reader.python;
    python = (struct python_stack){
        .frames = python_frames, .capacity = DEEPEST_STACK, .is_complete = true};
    if (!thread->handle)
        find_handle(thread);
    uintptr_t finalizer =
        python_word(walk.reader, interpreter->runtime, interpreter->at.runtime_finalizing);
    uintptr_t newest =
        python_word(walk.reader, interpreter->runtime, interpreter->at.runtime_interpreters);
    bool is_alone = !python_word(walk.reader, newest, interpreter->at.interpreter_next);
    if (is_alone && !finalizer &&
        python_word(walk.reader, thread->python_state, interpreter->at.thread_id) == thread->handle)
        python_walk_thread(&walk, thread->python_state, &python);
    if (python.count || !thread->handle)
        return;
    uintptr_t states[4];
    size_t count = python_find_states(walk.reader, thread->handle, states, COUNT_OF(states));
    python.is_complete = true;
    for (size_t i = 0; i < count; i++)
        if (!finalizer || finalizer == states[i])
            python_walk_thread(&walk, thread->python_state = states[i], &python);
}

static uintptr_t innermost_instruction(struct python_reader reader)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t frame = python.frames[0].address;
    if (reader.python->minor > 10)
        return python_word(reader, frame, at->frame_instruction);
    uintptr_t code = python_word(reader, frame, at->frame_code);
    return python_word(reader, code, at->code_bytecode) + at->bytes_data +
           (uintptr_t)python_bytecode_offset(reader, frame, code);
}

static struct recalled_stack *copy_python(struct thread *thread)
{
    struct recalled_stack *copy = python.count && python.is_complete
                                      ? malloc(sizeof *copy + python.count * sizeof *python.frames)
                                      : NULL;
    if (copy) {
        *copy = (struct recalled_stack){.thread = thread->id,
                                        .instruction = innermost_instruction(reader_of(thread)),
                                        .count = python.count,
                                        .certain_count = python.count};
        memcpy(copy->frames, python.frames, python.count * sizeof *python.frames);
    }
    return copy;
}

static uint64_t function_of(const struct native_frame *frame)
{
    return frame->frame - frame->offset_in_function;
}

/* The innermost evaluator's native frame, if every run of the stack has one and none is left over.
 */
static const struct native_frame *find_evaluator(const struct recalled_stack *stack)
{
    const struct native_frame *at = native.frames, *end = at + native.count, *innermost = NULL;
    for (size_t i = 0; i < stack->count; i++) {
        uintptr_t anchor = stack->frames[i].anchor;
        while (anchor && at < end && at->stack_end <= anchor)
            at++;
        if (!anchor || (at == end && !native.is_complete))
            continue;
        if (at == end || at->role != ROLE_INTERPRETER)
            return NULL;
        innermost = innermost ? innermost : at;
    }
    for (at = native.frames; innermost && at < innermost; at++)
        if (function_of(at) == function_of(innermost))
            return NULL;
    return innermost;
}

/* A hash of the first functions under the evaluator. */
static uint32_t callee_of(const struct native_frame *evaluator)
{
    uint64_t hash = 0;
    for (const struct native_frame *at = evaluator;
         at > native.frames && evaluator - at < CALLEE_DEPTH;)
        hash = mix(hash + function_of(--at));
    return (uint32_t)hash | NEVER_ZERO;
}

static bool was_seen_to_call(const struct recalled_stack *stack,
                             const struct native_frame *evaluator)
{
    return stack->callees[callee_of(evaluator) % CALLEE_SLOTS] == callee_of(evaluator);
}

/* A place whose callers have settled, as in a new phase of the program, is trusted again. */
static void compare_sightings(const struct recalled_stack *old, struct recalled_stack *new)
{
    size_t same = 0;
    while (same < old->count && same < new->count &&
           old->frames[same].frame == new->frames[same].frame)
        same++;
    new->repeats = same == old->count && same == new->count ? old->repeats + 1 : 0;
    if (new->repeats < REPEATS_FOR_TRUST)
        new->certain_count = same < old->certain_count ? same : old->certain_count;
}

/* A place in a frame has one. */
static struct recalled_stack **slot_of(struct process *process, const struct recalled_stack *stack)
{
    return &process->recalled[mix(stack->instruction + stack->frames[0].address * 31) %
                              COUNT_OF(process->recalled)];
}

/* Takes the stack over. */
static bool keep(struct process *process, struct recalled_stack *stack)
{
    const struct native_frame *evaluator = stack ? find_evaluator(stack) : NULL;
    if (!evaluator) {
        free(stack);
        return false;
    }
    struct recalled_stack **slot = slot_of(process, stack);
    if (*slot && (*slot)->instruction == stack->instruction) {
        memcpy(stack->callees, (*slot)->callees, sizeof stack->callees);
        if ((*slot)->frames[0].address == stack->frames[0].address)
            compare_sightings(*slot, stack);
    }
    stack->callees[callee_of(evaluator) % CALLEE_SLOTS] = callee_of(evaluator);
    free(*slot);
    *slot = stack;
    return true;
}

static uint64_t write_stack(struct footing footing)
{
    static struct merged_frame merged[2 * DEEPEST_STACK + 2];
    return stack_write(&writer, &native, &python, EVERY_FRAME, footing, merged);
}

/* What the thread's own agent says of it, if it has one. */
static struct presence presence_of(const struct thread *thread)
{
    const struct presence found = *spool_presence(thread->inner_tid);
    return thread->process->has_agent && (int)found.tid == thread->inner_tid ? found
                                                                             : (struct presence){0};
}

uint32_t walk_context_of(const struct thread *thread)
{
    return presence_of(thread).context;
}

static void set_precise_leaf(struct target *target, uintptr_t address)
{
    struct native_frame leaf = {0};
    if (!address)
        return;
    /* A caller is named by the address before the one given. */
    unwind_name_caller(&target->space, target, &target->memory, address + 1, &leaf);
    precise_set_leaf(&native, leaf);
}

static struct walked walk_still_at(struct thread *thread, const struct registers *registers,
                                   uintptr_t precise_address,
                                   bool (*has_stood_still)(struct thread *))
{
    struct target *target = &thread->process->target;
    native = (struct native_stack){.frames = native_frames, .capacity = DEEPEST_STACK};
    python = (struct python_stack){
        .frames = python_frames, .capacity = DEEPEST_STACK, .is_complete = true};
    struct memory *memory = target_begin_walk(target, NULL);
    if (request.reads_ahead)
        target_read_ahead(target, &thread->footprint);
    unwind_stack(&target->space, target, memory, *registers, &native);
    blocked_complete(target, registers, &native);
    if (!native.is_complete && target_look_for_exec(target))
        return (struct walked){0}; /* An exec that is yet to be noticed. */
    /* This stack stands for the whole of a wait, which may begin just after a library is loaded. */
    if (!native.is_complete && target->may_lack_mappings) {
        target_read_maps(target);
        native.count = 0;
        unwind_stack(&target->space, target, target_begin_walk(target, NULL), *registers, &native);
        blocked_complete(target, registers, &native);
    }
    if (target->has_python && (runs_interpreter() || !native.is_complete))
        walk_python(thread);
    jit_claim_frames(&(struct jit_walk){.space = &target->space,
                                        .context = target,
                                        .memory = &target->memory,
                                        .python = &target->python},
                     registers->value[REGISTER_SP], &native, &python);
    uint64_t turn = python.count ? python_loop_turn(reader_of(thread), &python) : 0;
    for (size_t i = 0; i < python.count; i++)
        thread->runs_loop |= python.frames[i].role == CODE_LOOP;
    struct recalled_stack *copy = target_has_events(target) ? copy_python(thread) : NULL;
    if (python.count && thread->walk_count++ % NAME_INTERVAL == 0)
        python_record_thread_name(reader_of(thread), &writer,
                                  python.frames[python.count - 1].address, thread->id,
                                  &thread->name_digest);
    const struct presence presence = presence_of(thread);
    if (!has_stood_still(thread)) {
        free(copy);
        return (struct walked){0};
    }
    keep(thread->process, copy);
    set_precise_leaf(target, precise_address);
    target_name_compiled_code(target, &native);
    return (struct walked){.stack = write_stack((struct footing){
                               .base = presence.base, .root_frame = presence.root_frame}),
                           .loop_turn = turn,
                           .context = presence.context};
}

struct walked walk_still(struct thread *thread, const struct registers *registers,
                         bool (*has_stood_still)(struct thread *))
{
    return walk_still_at(thread, registers, 0, has_stood_still);
}

struct thread *walk_find_caller_of_go(struct thread *leader, const struct registers *registers)
{
    enum { DEEPEST_SCHEDULER = 16 << 10 };
    struct target *target = &leader->process->target;
    if (!target->has_python)
        return leader;
    native = (struct native_stack){.frames = native_frames, .capacity = DEEPEST_STACK};
    unwind_stack(&target->space, target, target_begin_walk(target, NULL), *registers, &native);
    if (!runs_interpreter())
        return native.is_complete ? leader : NULL;
    /* That thread sleeps in Go's scheduler, just below the frames by which it came in. */
    for (struct thread *thread = threads; thread; thread = thread->next)
        for (size_t i = 1; thread->process == leader->process && i < native.count; i++)
            if (native.frames[i].role == ROLE_INTERPRETER &&
                native.frames[i - 1].stack_end - thread->blocked_sp < DEEPEST_SCHEDULER)
                return thread;
    return NULL;
}

/* The evaluator keeps its next instruction in a register, or has it saved on the stack. Returns how
 * far past the stack's own the nearest such pointer is. */
static uintptr_t misfit(const struct recalled_stack *stack, const struct sampled *sampled)
{
    const struct native_frame *evaluator = find_evaluator(stack);
    if (!evaluator || !was_seen_to_call(stack, evaluator))
        return UINTPTR_MAX;
    uintptr_t nearest = UINTPTR_MAX, end = evaluator->stack_end, word;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        if (sampled->registers.value[i] - stack->instruction < nearest)
            nearest = sampled->registers.value[i] - stack->instruction;
    for (size_t at = 0; at + sizeof word <= sampled->copy.size && sampled->copy.start + at < end;
         at += sizeof word) {
        memcpy(&word, sampled->copy.bytes + at, sizeof word);
        nearest = word - stack->instruction < nearest ? word - stack->instruction : nearest;
    }
    return nearest;
}

/* Whether the sampled system call may have put its result there, as stat does. */
static bool is_output_of_call(const struct sampled *sampled, uintptr_t address)
{
    for (size_t i = 0; !sampled->is_in_user_mode && i < COUNT_OF(SYSCALL_ARGUMENTS); i++) {
        uintptr_t argument = sampled->registers.value[SYSCALL_ARGUMENTS[i]];
        if (argument > sampled->copy.start && address - argument < LONGEST_OUTPUT)
            return true;
    }
    return false;
}

static bool is_stack_unchanged(struct target *target, const struct sampled *sampled, bool is_held)
{
    const struct stack_copy *copy = &sampled->copy;
    const uint8_t *live = memory_view(target_begin_walk(target, NULL), copy->start, copy->size);
    if (!live || memcmp(live, copy->bytes, copy->size) == 0)
        return live != NULL;
    for (size_t i = 0; i < copy->size; i++)
        if (live[i] != copy->bytes[i] && !(is_held && is_output_of_call(sampled, copy->start + i)))
            return false;
    return true;
}

struct walked walk_held(struct thread *thread, const struct sampled *sampled)
{
    if (!sampled->copy.size || !sampled->has_stayed_off(thread) ||
        !is_stack_unchanged(&thread->process->target, sampled, true))
        return (struct walked){0};
    return walk_still_at(thread, &sampled->registers, sampled->precise_address,
                         sampled->has_stayed_off);
}

static bool are_alike(const struct recalled_stack *one, const struct recalled_stack *other)
{
    bool is_same = one && other && one->count == other->count;
    for (size_t i = 0; is_same && i < one->count; i++)
        is_same = one->frames[i].frame == other->frames[i].frame;
    return is_same;
}

/* NULL unless the C stack is the sample's afterwards. */
static struct recalled_stack *read_in_call(struct thread *thread, const struct sampled *sampled)
{
    walk_python(thread);
    struct recalled_stack *stack = copy_python(thread);
    if (stack && is_stack_unchanged(&thread->process->target, sampled, false))
        return stack;
    free(stack);
    return NULL;
}

static bool is_known_call(struct process *process, const struct recalled_stack *stack)
{
    const struct recalled_stack *known = *slot_of(process, stack);
    const struct native_frame *evaluator = find_evaluator(stack);
    return known && evaluator && known->instruction == stack->instruction &&
           was_seen_to_call(known, evaluator);
}

/* A thread that is still in the sampled call stands as still as a held one. But one in a tight loop
 * may be back in that call at each look at its C stack, and at another line for each read between.
 * Each read makes that at least four times less likely, and a mistake would be recalled for good.
 */
static struct recalled_stack *read_if_in_same_call(struct thread *thread,
                                                   const struct sampled *sampled)
{
    enum { READS_OF_KNOWN_CALL = 2, READS_OF_NEW_CALL = 12 };
    struct process *process = thread->process;
    struct recalled_stack *first =
        is_stack_unchanged(&process->target, sampled, false) ? read_in_call(thread, sampled) : NULL;
    int reads = first && is_known_call(process, first) ? READS_OF_KNOWN_CALL : READS_OF_NEW_CALL;
    while (first && --reads) {
        struct recalled_stack *again = read_in_call(thread, sampled);
        if (!are_alike(first, again)) {
            free(first);
            first = NULL;
        }
        free(again);
    }
    return first;
}

/* A place that has had several callers keeps only those that they all share. */
static void drop_uncertain_callers(const struct recalled_stack *stack, size_t count)
{
    size_t outermost_of_run = count - 1;
    memcpy(python_frames, stack->frames, count * sizeof *python_frames);
    while (outermost_of_run + 1 < stack->count && !stack->frames[outermost_of_run].anchor)
        outermost_of_run++;
    python_frames[count - 1].anchor = stack->frames[outermost_of_run].anchor;
    python = (struct python_stack){.frames = python_frames, .count = count, .is_complete = false};
}

static void recall_python(struct thread *thread, const struct sampled *sampled)
{
    struct recalled_stack *best = read_if_in_same_call(thread, sampled);
    bool is_recalled = !keep(thread->process, best);
    if (is_recalled) {
        best = NULL;
        uintptr_t least = LONGEST_INSTRUCTION;
        for (size_t i = 0; i < COUNT_OF(thread->process->recalled); i++) {
            struct recalled_stack *each = thread->process->recalled[i];
            uintptr_t distance = each && each->thread == thread->id && each->certain_count
                                     ? misfit(each, sampled)
                                     : least;
            best = distance < least ? each : best;
            least = distance < least ? distance : least;
        }
    }
    python = (struct python_stack){
        .frames = best ? best->frames : NULL, .count = best ? best->count : 0, .is_complete = true};
    native.is_complete &= best != NULL;
    if (!is_recalled || !best)
        return;
    /* Of a burst, all may have been missed, and so may a change of callers before it. */
    size_t certain_count = sampled->comes_in_bursts ? 1 : best->certain_count;
    if (certain_count < best->count)
        drop_uncertain_callers(best, certain_count);
}

/* On its thread's own stack, a sample of Go lacks the goroutine's. Above the frames that it has,
 * its copy may hold other goroutines' stacks, which need not stand still. */
static struct walked walk_held_go(struct thread *thread, struct sampled sampled)
{
    size_t own_size = 0;
    for (size_t i = 0; i < native.count; i++) {
        size_t end = native.frames[i].stack_end - sampled.copy.start;
        own_size = end <= sampled.copy.size && end > own_size ? end : own_size;
    }
    sampled.copy.size = own_size ? own_size : sizeof(uintptr_t);
    return walk_held(thread, &sampled);
}

static void unwind_copy(struct target *target, const struct sampled *sampled)
{
    native = (struct native_stack){.frames = native_frames, .capacity = DEEPEST_STACK};
    python = (struct python_stack){.is_complete = true};
    for (size_t i = 0; i < sampled->kernel_count && i < DEEPEST_STACK / 2; i++)
        native.frames[native.count++] = (struct native_frame){
            .frame = make_address_frame(KERNEL_TAG, sampled->kernel[i] - (i > 0))};
    if (sampled->kernel_address)
        native.frames[0].frame = make_address_frame(KERNEL_TAG, sampled->kernel_address);
    unwind_stack(&target->space, target, target_begin_walk(target, &sampled->copy),
                 sampled->registers, &native);
    native.is_complete |=
        native.count && !sampled->registers.value[REGISTER_PC]; /* a thread of the kernel's */
}

void walk_choose_start(struct thread *thread, struct sampled *sampled)
{
    uintptr_t address = sampled->registers.value[REGISTER_PC];
    if (!sampled->interrupted_at || sampled->interrupted_at == address)
        return;
    unwind_copy(&thread->process->target, sampled);
    if (native.is_complete)
        return;
    size_t count = native.count;
    sampled->registers.value[REGISTER_PC] = sampled->interrupted_at;
    unwind_copy(&thread->process->target, sampled);
    if (native.is_complete || native.count > count)
        sampled->precise_address = address;
    else
        sampled->registers.value[REGISTER_PC] = address;
}

struct walked walk_sample(struct thread *thread, const struct sampled *sampled)
{
    struct target *target = &thread->process->target;
    unwind_copy(target, sampled);
    if (!native.is_complete && target->has_go)
        go_chain_complete(target, sampled->registers.value[REGISTER_FP], sampled->by_frame_pointers,
                          &native);
    bool is_cut_go =
        !native.is_complete && target->has_go && !target->has_python && sampled->copy.size;
    target->has_cut_go |= is_cut_go;
    if (is_cut_go && sampled->is_held) {
        struct walked held = walk_held_go(thread, *sampled);
        if (held.stack)
            return held;
        unwind_copy(target, sampled);
    }
    bool is_python = target->has_python && runs_interpreter();
    if (is_python)
        recall_python(thread, sampled);
    set_precise_leaf(target, sampled->precise_address);
    target_name_compiled_code(target, &native);
    return (struct walked){.stack = write_stack((struct footing){0}),
                           .lacks_python = is_python && (!python.count || !python.is_complete)};
}

void record_loop_turn(const struct thread *thread, uint64_t time, uint64_t turn)
{
    if (turn && settings.methods & METHOD_WALL)
        spool_write(&writer, &(struct loop_turn_record){.type = RECORD_LOOP_TURN,
                                                        .tid = thread->tid,
                                                        .timestamp = time,
                                                        .turn = turn});
}
