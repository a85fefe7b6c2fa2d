#include "agent/capture/python.h"

#include "agent/capture/patches.h"
#include "agent/capture/process.h"
#include "base/forgettable.h"
#include "base/order.h"

#include <pthread.h>

const struct interpreter *_Atomic own_python;

struct code_range interpreter_code;
static struct cache known_code;
FORGETTABLE(known_code);
_Atomic uint32_t freed_code_count, python_code_deaths, python_code_graves[1 << CODE_GRAVE_BITS];
uintptr_t (*python_own_state)(void);
_Atomic uintptr_t python_importer = NO_IMPORTER;
static void (*free_code)(void *);
static struct interpreter adopted;
static _Atomic bool is_adopted;

/* Stands in for the code type's tp_dealloc, since a new code object may get the same address. */
static void forget_and_free_code(void *code)
{
    if (cache_forget(&known_code, (uintptr_t)code))
        freed_code_count++;
    python_code_graves[hash_index((uintptr_t)code, CODE_GRAVE_BITS)] = python_code_deaths + 1;
    python_code_deaths++;
    if (untagged(python_importer) == (uintptr_t)code)
        python_importer = NO_IMPORTER;
    ORIGINAL(free_code)(code);
}

bool python_adopt(struct lane *lane, const struct image *image, const char *path)
{
    struct interpreter found;
    enum discovery discovery = interpreter_discover(lane->memory, image, &found);
    if (discovery == NOT_PYTHON)
        return false;
    write_interpreter_fact(&lane->writer,
                           (struct interpreter_fact){.process = process_id(),
                                                     .minor = found.minor,
                                                     .is_known = discovery == KNOWN_PYTHON});
    if (discovery == KNOWN_PYTHON && !atomic_exchange(&is_adopted, true)) {
        adopted = found;
        void (*_Atomic * slot)(void *) = (void *)(found.code_type + found.at.type_dealloc);
        free_code = *slot;
        patch_pointer(slot, forget_and_free_code);
        python_own_state =
            (uintptr_t (*)(void))image_symbol(lane->memory, image, "PyGILState_GetThisThreadState");
        const char *name = strrchr(path, '/');
        if (name && strstr(name, "python"))
            interpreter_code = (struct code_range){.start = image->code_start,
                                                   .size = image->code_end - image->code_start};
        own_python = &adopted;
    }
    return discovery == KNOWN_PYTHON;
}

void *python_symbol(const char *name)
{
    struct own_memory own;
    return (void *)image_symbol(own_memory_begin(&own), &own_python->image, name);
}

void python_forget(void)
{
    own_python = NULL;
    python_importer = NO_IMPORTER;
    interpreter_code.size = 0;
    memset(&known_code, 0, sizeof known_code);
    is_adopted = false;
}

void python_take_back(void)
{
    if (is_adopted)
        own_python = &adopted;
}

void python_seek_importer(uintptr_t code)
{
    struct memory trusting = {.trusting = true};
    const struct python_reader reader = {own_python, &trusting};
    uintptr_t object = untagged(code);
    if (!reader.python)
        return;
    const struct offsets *at = &reader.python->at;
    if (object && python_word(reader, object, at->object_type) == reader.python->code_type &&
        text_equals(python_text(reader, python_word(reader, object, at->code_name)),
                    "_call_with_frames_removed") &&
        text_equals(python_text(reader, python_word(reader, object, at->code_file)),
                    "<frozen importlib._bootstrap>"))
        python_importer = code;
}

struct code python_code(uintptr_t address, uintptr_t frame)
{
    struct code code = {0};
    struct lane *lane = cache_get(&known_code, address, &code, sizeof code) ? NULL : lane_borrow();
    if (lane) {
        code_identify((struct python_reader){own_python, lane->memory}, &known_code, &lane->writer,
                      address, frame, &code);
        lane_return(lane);
    }
    return code;
}

struct code python_glance_at_code(struct python_reader reader, uintptr_t address)
{
    struct code code;
    return cache_get(&known_code, address, &code, sizeof code)
               ? code
               : (struct code){.role = role_of_code(reader, address),
                               .seems_the_users = code_seems_the_users(reader, address)};
}

struct python_walk python_walk_in(struct lane *lane)
{
    return (struct python_walk){
        .reader = {own_python, lane->memory}, .known_code = &known_code, .writer = &lane->writer};
}

bool python_code_is_alive(uintptr_t address, uint32_t serial)
{
    struct code code;
    return cache_get(&known_code, address, &code, sizeof code) && code.serial == serial;
}

static void walk_states(const struct python_walk *walk, const struct thread *thread,
                        struct python_stack *stack)
{
    stack->count = 0;
    stack->is_complete = true;
    uintptr_t finalizer = python_finalizer(walk->reader.python);
    for (size_t i = 0; i < thread->python_state_count; i++) {
        uintptr_t state = thread->python_states[i];
        if ((!finalizer || finalizer == state) &&
            python_word(walk->reader, state, walk->reader.python->at.thread_id) == pthread_self())
            python_walk_thread(walk, state, stack);
    }
}

static size_t count_interpreter_frames(const struct native_stack *stack)
{
    size_t count = 0;
    for (size_t i = 0; i < stack->count; i++)
        count += stack->frames[i].role == ROLE_INTERPRETER;
    return count;
}

static void find_and_walk(struct lane *lane, struct thread *thread,
                          const struct interpreter *python)
{
    const struct python_walk walk = {
        .reader = {python, lane->memory}, .known_code = &known_code, .writer = &lane->writer};
    python_trust_static_data(walk.reader);
    /* The runtime's own memory is static, and needs no check. */
    uintptr_t newest = *(uintptr_t *)(python->runtime + python->at.runtime_interpreters);
    bool is_current = newest == thread->newest_interpreter;
    if (is_current) {
        /* The state that was found last time may have been freed since. */
        lane->memory->trusting = lane->memory->trusting && thread->python_state_count == 1 &&
                                 thread->python_states[0] == python_own_state();
        walk_states(&walk, thread, &lane->python);
        /* A thread that never enters the interpreter, as in a BLAS pool, needs no search. */
        if (lane->python.count || (lane->native.count && !count_interpreter_frames(&lane->native)))
            return;
    }
    lane->memory->trusting = false; /* Other threads' states come and go. */
    thread->python_state_count = python_find_states(
        walk.reader, pthread_self(), thread->python_states, COUNT_OF(thread->python_states));
    /* A thread may enter a subinterpreter at any time, so with several the search is never over. */
    thread->newest_interpreter =
        python_word(walk.reader, newest, python->at.interpreter_next) ? 0 : newest;
    walk_states(&walk, thread, &lane->python);
}

void python_capture(struct lane *lane, struct thread *thread)
{
    const struct interpreter *python = own_python;
    if (!python)
        return;
    bool was_walking = thread_set_walking(thread, true);
    find_and_walk(lane, thread, python);
    thread_set_walking(thread, was_walking);
}

bool python_thread_is_collecting(struct lane *lane, const struct thread *thread)
{
    struct python_reader reader = {own_python, lane->memory};
    return reader.python && lane->python.count && lane->native.count &&
           python_is_collecting(reader, thread->python_states[0]);
}

void python_name_thread(struct lane *lane, uintptr_t frame, uint32_t thread_id, uint64_t *digest)
{
    struct python_reader reader = {own_python, lane->memory};
    if (reader.python)
        python_record_thread_name(reader, &lane->writer, frame, thread_id, digest);
}
