#include "probes/contention/channel.h"

#include "capture/stack.h"

static const uint64_t IS_SHARED = 1ul << 63;

struct channel_slot *channel_slots;
bool channels_are_open;
THREAD_LOCAL uint16_t channel_uses;

struct channel shared_channel(uint64_t identity)
{
    struct channel_slot *slots = (struct channel_slot *)((char *)spool + SHARED_AREA_OFFSET);
    return (struct channel){&slots[mix(identity) % (SHARED_AREA_BYTES / sizeof *slots)],
                            identity | IS_SHARED};
}

uint64_t channel_id(struct channel channel)
{
    return channel.key & IS_SHARED ? channel.key : mix(channel.key) + process_id();
}

void channel_record(struct channel channel, struct lock_record record)
{
    record.thread = this_thread->id;
    record.channel = channel_id(channel);
    record_all(&record, 1);
}

void channel_record_owner(struct channel channel, int tid)
{
    if (tid && thread_is_recorded())
        channel_record(channel, (struct lock_record){RECORD_OWNER, .timestamp = now(),
                                                     .value = (uint32_t)tid});
}

void channel_record_release(struct channel channel, uint64_t timestamp,
                            const struct frame_link *frame)
{
    if (channel.slot->waiters & ABANDONED)
        channel.slot->waiters &= ~(uint32_t)ABANDONED;
    if (!thread_is_recorded())
        return;
    timestamp = timestamp ? timestamp : now();
    channel_record(channel, (struct lock_record){RECORD_RELEASE, .timestamp = timestamp,
                                                 .value = capture_here(this_thread, frame)});
}
