#include "methods/locks/wait.h"

#include "agent/capture/stack.h"
#include "base/order.h"
#include "methods/locks/python_semaphores.h"

/* A copy, since a cancelled thread's stack is gone before anyone hears of it. */
static THREAD_LOCAL struct wait open_wait;

THREAD_LOCAL bool wait_is_timed_by_caller;

void wait_hide_from_sampler(bool is_hidden)
{
    if (!thread_is_recorded())
        return;
    uint32_t tid = (uint32_t)this_thread->tid, *waiting = &spool_presence((int)tid)->waiting_tid;
    if (is_hidden || *waiting == tid)
        *waiting = is_hidden ? tid : 0;
}

void wait_forget_open(void)
{
    open_wait = (struct wait){0};
}

void wait_interrupt_open(void)
{
    if (open_wait.start)
        wait_end(&open_wait, EINTR);
}

void wait_announce(struct wait *wait)
{
    spool_mind_deadline();
    wait->channel.slot->waiters++;
    finish_exchange(); /* The next try of the lock may begin with a plain read. */
}

void wait_record_beginning(struct wait *wait, uint64_t stack)
{
    wait->start = wait->start ? wait->start : now();
    uint64_t channel = channel_id(wait->channel);
    const struct {
        struct wait_record wait;
        struct wait_object_record object;
        struct owner_record owner;
    } records = {
        .wait = {.type = RECORD_WAIT,
                 .primitive = wait->kind,
                 .context = this_thread->context,
                 .timestamp = wait->start,
                 .stack = stack,
                 .channel = channel},
        .object = {.type = RECORD_WAIT_OBJECT,
                   .continues = wait->continues,
                   .resource = wait->resource,
                   .task = wait->task,
                   .operation = wait->futex.operation,
                   .expected = wait->futex.expected,
                   .word_before = wait->futex.word_before},
        .owner = {.type = RECORD_OWNER,
                  .tid = wait->owner,
                  .timestamp = wait->start,
                  .channel = channel},
    };
    uint32_t count = sizeof records / RECORD_BYTES;
    record_all(&records, wait->owner ? count : count - 1);
}

void wait_begin(struct wait *wait, const struct frame_link *frame)
{
    wait->start = wait->start ? wait->start : now();
    open_wait = *wait;
    wait_hide_from_sampler(true);
    wait_record_beginning(wait, capture_here(this_thread, frame));
}

void wait_record_end(const struct wait *wait, int error)
{
    enum wait_outcome outcome = error == 0 || error == EOWNERDEAD ? WAIT_ACQUIRED
                                : error == ETIMEDOUT              ? WAIT_TIMED_OUT
                                : error == EINTR                  ? WAIT_INTERRUPTED
                                                                  : WAIT_REFUSED;
    bool has_holder = wait->kind != WAIT_CONDITION && wait->kind != WAIT_PYTHON_CONDITION;
    if (outcome != WAIT_ACQUIRED && has_holder)
        wait->channel.slot->waiters |= ABANDONED;
    wait->channel.slot->waiters--;
    if (wait->start && thread_is_recorded())
        record_all(&(struct wait_end_record){.type = RECORD_WAIT_END,
                                             .outcome = outcome,
                                             .word = wait->futex.word,
                                             .context = this_thread->context,
                                             .timestamp = now(),
                                             .began_at = wait->start,
                                             .task = wait->task},
                   1);
}

void wait_end(struct wait *wait, int error)
{
    wait_record_end(wait, error);
    if (wait->start)
        wait_hide_from_sampler(false);
    open_wait.start = 0;
    python_semaphores_look_ahead(error);
}
