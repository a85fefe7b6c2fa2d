#include "capture/python.h"

#include "capture/process.h"

#include <pthread.h>

const struct interpreter *_Atomic own_python;

static struct cache known_code;
static void (*free_code)(void *);
static atomic_flag is_adopted = ATOMIC_FLAG_INIT;

/* Stands in for the code type's tp_dealloc, since a new code object may get the same address. */
static void forget_and_free_code(void *code)
{
    cache_forget(&known_code, (uintptr_t)code);
    free_code(code);
}

bool python_adopt(struct lane *lane, const struct image *image)
{
    static struct interpreter adopted;
    struct interpreter found;
    enum discovery discovery = interpreter_discover(lane->memory, image, &found);
    if (discovery == NOT_PYTHON)
        return false;
    struct fact_record fact = {.type = RECORD_INTERPRETER,
                               .flags = discovery == KNOWN_PYTHON,
                               .id = process_id(),
                               .value = found.minor};
    spool_write_fact(&lane->writer, fact, NULL, 0);
    if (discovery == KNOWN_PYTHON && !atomic_flag_test_and_set(&is_adopted)) {
        adopted = found;
        void (*_Atomic * slot)(void *) = (void *)(found.code_type + found.at.type_dealloc);
        free_code = *slot;
        *slot = forget_and_free_code;
        own_python = &adopted;
    }
    return discovery == KNOWN_PYTHON;
}

void python_forget(void)
{
    own_python = NULL;
    memset(&known_code, 0, sizeof known_code);
    atomic_flag_clear(&is_adopted);
}

static void walk_states(const struct python_walk *walk, const struct thread *thread,
                        struct python_stack *stack)
{
    stack->count = 0;
    stack->is_complete = true;
    for (size_t i = 0; i < thread->python_state_count; i++) {
        uintptr_t state = thread->python_states[i];
        if (python_word(walk->reader, state, walk->reader.python->at.thread_id) == pthread_self())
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

void python_capture(struct lane *lane, struct thread *thread)
{
    const struct python_walk walk = {{own_python, lane->memory}, &known_code, &lane->writer};
    const struct interpreter *python = walk.reader.python;
    if (!python)
        return;
    /* The runtime's own memory is static, and needs no check. */
    uintptr_t newest = *(uintptr_t *)(python->runtime + python->at.runtime_interpreters);
    bool is_current = newest == thread->newest_interpreter;
    if (is_current) {
        walk_states(&walk, thread, &lane->python);
        /* A thread that never enters the interpreter, as in a BLAS pool, needs no search. */
        if (lane->python.count || (lane->native.count && !count_interpreter_frames(&lane->native)))
            return;
    }
    thread->python_state_count = python_find_states(
        walk.reader, pthread_self(), thread->python_states, COUNT_OF(thread->python_states));
    /* A thread may enter a subinterpreter at any time, so with several the search is never over. */
    thread->newest_interpreter =
        python_word(walk.reader, newest, python->at.interpreter_next) ? 0 : newest;
    walk_states(&walk, thread, &lane->python);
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
    if (!reader.python)
        return;
    struct items attributes = python_attributes(reader, python_local(reader, frame, 0));
    struct text name = python_text(reader, items_find(reader, attributes, "_name"));
    if (!name.characters.bytes || !items_find(reader, attributes, "_started"))
        return;
    uint64_t previous = *digest;
    *digest = digest_of(name.characters.bytes, name.characters.size);
    struct fact_record fact = {
        .type = RECORD_THREAD_NAME, .flags = NAME_FROM_PYTHON, .id = thread_id};
    if (*digest != previous)
        spool_write_fact(&lane->writer, fact, FIELDS(PYTHON_TEXT_FIELDS(name)));
}
