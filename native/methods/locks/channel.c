#include "methods/locks/channel.h"

#include "agent/capture/stack.h"

static const uint64_t IS_SHARED = 1ul << 63;

struct channel_slot *channel_slots;
_Atomic bool channels_are_open;
THREAD_LOCAL uint16_t channel_uses;
THREAD_LOCAL uint64_t channel_last_released_at;

struct channel shared_channel(uint64_t identity)
{
    struct channel_slot *slots = spool_shared_area();
    return (struct channel){.slot = &slots[mix(identity) % (SHARED_AREA_BYTES / sizeof *slots)],
                            .key = identity | IS_SHARED};
}

uint64_t channel_id(struct channel channel)
{
    return channel.key & IS_SHARED ? channel.key : mix(channel.key) + process_id();
}

void channel_record_owner(struct channel channel, int tid)
{
    if (tid && thread_is_recorded())
        record_all(&(struct owner_record){.type = RECORD_OWNER,
                                          .tid = tid,
                                          .timestamp = now(),
                                          .channel = channel_id(channel)},
                   1);
}

void channel_record_release(struct channel channel, uint64_t timestamp,
                            const struct frame_link *frame)
{
    if (channel.slot->waiters & ABANDONED)
        channel.slot->waiters &= ~(uint32_t)ABANDONED;
    if (!thread_is_recorded())
        return;
    channel_last_released_at = timestamp = timestamp ? timestamp : now();
    const struct release_record record = {.type = RECORD_RELEASE,
                                          .context = this_thread->context,
                                          .timestamp = timestamp,
                                          .stack = capture_here(this_thread, frame),
                                          .channel = channel_id(channel)};
    record_all(&record, 1);
}
