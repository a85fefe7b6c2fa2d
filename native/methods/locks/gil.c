#include "methods/locks/gil.h"

#include "agent/capture/python.h"
#include "methods/locks/python_locks.h"

enum { LONG_WAIT = 50000000 };

THREAD_LOCAL const void *gil_handed_over;
static THREAD_LOCAL struct wait gil_wait;
static THREAD_LOCAL uintptr_t reported_holder;

uintptr_t gil_around(const void *address)
{
    const struct interpreter *python = own_python;
    if (!python)
        return 0;
    struct own_memory own;
    struct python_reader reader = {python, python->at.runtime_gil ? NULL : own_memory_begin(&own)};
    if (reader.memory)
        python_trust_static_data(reader);
    return python_gil_around(reader, (uintptr_t)address);
}

/* A thread that is asked for the GIL first waits until another has taken it, and then waits to get
 * it back. Both belong to one acquisition. */
static bool is_hand_over(uintptr_t gil, const void *condition)
{
    return (uintptr_t)condition != gil + own_python->at.gil_condition;
}

void gil_before_sleep(uintptr_t gil, const void *condition, const struct frame_link *frame)
{
    if (gil_wait.start)
        return;
    gil_wait = (struct wait){.channel = private_channel(condition),
                             .kind = WAIT_GIL,
                             .resource = mix(gil) + process_id(),
                             .continues = gil_handed_over != NULL};
    reported_holder = 0;
    wait_announce(&gil_wait);
    python_locks_install();
    wait_begin(&gil_wait, frame);
}

/* In a deadlock no release will ever name the holder. */
static void report_holder(uintptr_t gil)
{
    uintptr_t holder = *(uintptr_t *)(gil + own_python->at.gil_holder);
    if (holder == reported_holder || now() - gil_wait.start < LONG_WAIT)
        return;
    struct own_memory own;
    struct python_reader reader = {own_python, own_memory_begin(&own)};
    reported_holder = holder;
    channel_record_owner(gil_wait.channel,
                         threads_find_tid(python_word(reader, holder, own_python->at.thread_id)));
}

/* The caller has the GIL's mutex, so a GIL that is free now will be this thread's. */
void gil_after_sleep(uintptr_t gil, const void *condition)
{
    bool is_handing_over = is_hand_over(gil, condition);
    if (!is_handing_over && *(int *)(gil + own_python->at.gil_locked)) {
        report_holder(gil);
        return;
    }
    wait_end(&gil_wait, 0);
    gil_wait.start = 0;
    gil_handed_over = is_handing_over ? condition : NULL;
}
