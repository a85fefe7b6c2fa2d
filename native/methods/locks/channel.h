/* What waiters and holders of a lock know of each other. This is all that an uncontended lock pays.
 *
 * A waiter counts itself in and then tries the lock again; a holder lets go and then looks at the
 * count. So either the waiter gets the lock at once, or the holder sees that it must be blamed. */
#pragma once

#include "agent/capture/process.h"
#include "agent/capture/thread.h"

struct channel_slot {
    _Atomic uint32_t waiters;
    _Atomic uint32_t releases; /* counted only for locks that cannot be tried */
    _Atomic uint64_t owner;    /* the key's low half, then a tid */
};

/* Channels may share a slot, which costs only releases that nobody needed. */
enum { CHANNEL_SLOT_BITS = 14 };
/* Set by a waiter that gave up, so that the holder still tells where it let go. */
enum { ABANDONED = 1 << 30 };

struct channel {
    struct channel_slot *slot;
    uint64_t key;
};

/* NULL unless contention is being recorded. */
extern struct channel_slot *channel_slots;
/* Until the recording is over for good. It publishes the slots. */
extern _Atomic bool channels_are_open;
extern THREAD_LOCAL uint16_t channel_uses;
/* The time in this thread's latest record of a release. */
extern THREAD_LOCAL uint64_t channel_last_released_at;

/* A program that never waits must learn of the end too, so now and then this looks. */
static inline bool channels_stay_open(void)
{
    bool are_open = channels_are_open;
    if (are_open && __builtin_expect(!++channel_uses, 0) && process_is_done_recording())
        channels_are_open = are_open = false;
    return are_open;
}

static inline struct channel private_channel(const void *address)
{
    uint64_t key = (uintptr_t)address;
    return (struct channel){.slot = &channel_slots[hash_index(key, CHANNEL_SLOT_BITS)], .key = key};
}

/* For a lock in shared memory, whose address differs between processes. */
struct channel shared_channel(uint64_t identity);

/* A weaker read could be done before the release of the lock that precedes it. */
static inline bool channel_has_waiters(struct channel channel)
{
    return __builtin_expect(atomic_load(&channel.slot->waiters), 0);
}

void channel_record_owner(struct channel channel, int tid);
void channel_record_release(struct channel channel, uint64_t timestamp,
                            const struct frame_link *frame);
uint64_t channel_id(struct channel channel);

/* For locks that keep no owner of their own. */
static inline void channel_set_owner(struct channel channel)
{
    int tid = this_thread ? atomic_load_explicit(&this_thread->tid, memory_order_relaxed) : 0;
    atomic_store_explicit(&channel.slot->owner, join_halves((uint32_t)channel.key, (uint32_t)tid),
                          memory_order_relaxed);
    if (channel_has_waiters(channel))
        channel_record_owner(channel, tid);
}

static inline int channel_owner(struct channel channel)
{
    uint64_t owner = channel.slot->owner;
    return upper_half(owner) == (uint32_t)channel.key ? (int)owner : 0;
}

static inline void channel_disown(struct channel channel)
{
    if (this_thread && channel_owner(channel) == this_thread->tid)
        atomic_store_explicit(&channel.slot->owner, 0, memory_order_relaxed);
}

/* Evaluates `release`. The time is taken first, since the woken thread may preempt this one. The
 * lock may be freed as soon as it is released, so nothing reads it afterwards. */
#define RELEASE(of_lock, release) \
    __extension__({ \
        const struct channel released = (of_lock); \
        uint64_t released_at = channel_has_waiters(released) ? now() : 0; \
        int release_result = (release); \
        if (release_result == 0 && (released_at || channel_has_waiters(released))) \
            channel_record_release(released, released_at, THIS_FRAME); \
        release_result; \
    })
