#include "agent/capture/nesting.h"

#include "agent/capture/python_api.h"

#include <pthread.h>

enum { MOST_STATES = 4, IDLE_PER_LOOK = 30 };

void *_PyThreadState_UncheckedGet(void);

/* Other threads' states come and go, so every read is checked. */
static void look(struct nesting *nesting, struct python_reader reader)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t states[MOST_STATES];
    size_t count = python_find_states(reader, pthread_self(), states, MOST_STATES);
    uintptr_t inner = count ? states[0] : nesting->own_state;
    /* Only a state that is in use is sure to last until the next look. */
    nesting->is_known = inner == nesting->own_state || inner == nesting->running_state;
    nesting->inner_state = inner;
    nesting->outer_fingerprint = 0;
    for (size_t index = 1, depth = 0; index < count; index++)
        for (uintptr_t frame = python_innermost_frame(reader, states[index]);
             frame && depth++ < DEEPEST_STACK;
             frame = python_word(reader, frame, at->frame_previous))
            nesting->outer_fingerprint = python_fingerprint_extend(
                nesting->outer_fingerprint, python_word(reader, frame, at->frame_code),
                memory_u32(reader.memory, frame + at->frame_instruction));
}

/* Outer frames stand still while the thread is in the inner interpreter. A hook sees it leave, and
 * failing that, the next look does. */
bool nesting_update(struct nesting *nesting, uintptr_t own_state)
{
    uint64_t time = ticks();
    /* Before 3.12, a thread's own state is its first, and the running one is the GIL holder's. */
    uintptr_t running =
        own_python->minor >= 12 ? own_state : (uintptr_t)PY(_PyThreadState_UncheckedGet)();
    if (own_state == nesting->own_state && running == nesting->running_state &&
        time < nesting->next_look)
        return nesting->is_known;
    struct own_memory own;
    struct python_reader reader = {own_python, own_memory_begin(&own)};
    python_trust_static_data(reader);
    nesting->own_state = own_state;
    nesting->running_state = running;
    look(nesting, reader);
    enum { LONGEST_LOOK = 1 << 16 }; /* ticks, beyond which it was preempted */
    uint64_t length = ticks() - time;
    nesting->next_look = time + IDLE_PER_LOOK * (length < LONGEST_LOOK ? length : LONGEST_LOOK);
    return nesting->is_known;
}
