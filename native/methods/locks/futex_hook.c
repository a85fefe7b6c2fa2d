#include "methods/locks/futex_hook.h"

#include "agent/futexes.h"
#include "base/own_memory.h"
#include "methods/locks/identity.h"
#include "methods/locks/wait.h"
#include "spool/futex.h"

/* What a lock's word holds while threads wait for it, in nearly every mutex on a futex. */
enum { CONTENDED = 2 };

/* The futex that last woke this thread, until the thread wakes it in turn. */
static THREAD_LOCAL struct {
    uintptr_t address;
    bool is_like_mutex;
} woken;

struct futex_call {
    long address, operation, value, timeout, second_address, third_value;
};

static long make(const struct futex_call *call)
{
    return raw_syscall(SYS_futex, call->address, call->operation, call->value, call->timeout,
                       call->second_address, call->third_value);
}

static long sleep_on(const struct futex_call *call, const struct frame_link *frame)
{
    uintptr_t address = (uintptr_t)call->address;
    uint32_t expected = (uint32_t)call->value;
    struct own_memory own;
    struct memory *memory = own_memory_begin(&own);
    const uint32_t *word = memory_view(memory, address, sizeof *word);
    bool takes_lock = (call->operation & FUTEX_CMD_MASK) == FUTEX_LOCK_PI;
    /* Such a call returns at once. If the word changes back meanwhile, the wait is sampled. */
    if (!word || (!takes_lock && *word != expected))
        return make(call);
    struct wait wait = {.channel = private_channel((void *)address),
                        .kind = WAIT_FUTEX,
                        .resource = identity_by_address(address),
                        .owner = takes_lock ? (int)(*word & FUTEX_TID_MASK) : 0,
                        .continues = woken.address == address && woken.is_like_mutex &&
                                     expected == CONTENDED,
                        .futex = {.operation = (uint16_t)call->operation,
                                  .expected = expected,
                                  .word_before = futex_word_before(memory, address)}};
    wait_announce(&wait);
    describe_native(wait.resource, (void *)address);
    wait_begin(&wait, frame);
    long result = make(call);
    if (result == 0) {
        wait.futex.word = futex_word(own_memory_begin(&own), address, expected);
        woken.address = address;
        woken.is_like_mutex = expected == CONTENDED && wait.futex.word == WORD_NO_HIGHER;
    }
    wait_end(&wait, result < 0 ? (int)-result : 0);
    return result;
}

/* That a waiter goes on to wake the futex marks it as a lock, so that is recorded even if nobody
 * waits. The word may have been freed by now, and is not read. */
static long wake(const struct futex_call *call, const struct frame_link *frame)
{
    const struct channel channel = private_channel((void *)call->address);
    bool takes_turns = woken.address == (uintptr_t)call->address;
    if (takes_turns)
        woken.address = 0;
    uint64_t released_at = takes_turns || channel_has_waiters(channel) ? now() : 0;
    long result = make(call);
    if (result >= 0 && (released_at || result > 0))
        channel_record_release(channel, released_at, frame);
    return result;
}

static bool is_wake(int operation)
{
    int command = operation & FUTEX_CMD_MASK;
    return command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET || command == FUTEX_UNLOCK_PI;
}

long futex_hook(long address, long operation, long value, long timeout, long second_address,
                long third_value)
{
    const struct futex_call call = {address, operation,      value,
                                    timeout, second_address, third_value};
    int saved_errno = errno;
    long result;
    if (!channels_stay_open())
        result = make(&call);
    else if (futex_is_wait((int)operation) && !wait_is_timed_by_caller && waits_are_recorded())
        result = sleep_on(&call, THIS_FRAME);
    else if (is_wake((int)operation))
        result = wake(&call, THIS_FRAME);
    else
        result = make(&call);
    errno = saved_errno;
    return as_library_result(result);
}
