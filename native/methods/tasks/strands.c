#include "methods/tasks/strands.h"

#include "agent/capture/python.h"
#include "agent/methods.h"
#include "agent/pause.h"
#include "base/address_map.h"
#include "base/lock.h"
#include "base/slab.h"

static brief_lock *lock;
static struct slab slab;
static struct address_map by_object;
static uint32_t last_serial;
static THREAD_LOCAL struct strand *current, *own;

void strands_begin_process(void)
{
    if (!lock)
        lock = allocate_pages_wiped_on_fork(sizeof *lock);
}

/* Between the recordings that a program makes itself, tasks go on switching. */
bool strands_are_followed(void)
{
    return lock && own_python &&
           (process_may_record_again || (is_recording() && !spool_is_closed()));
}

void strands_lock(void)
{
    lock_take(lock);
}

void strands_unlock(void)
{
    lock_release(lock);
}

static struct strand *allocate(enum strand_kind kind)
{
    struct strand *strand = slab_take(&slab, sizeof *strand);
    if (strand) {
        last_serial += last_serial == UINT32_MAX ? 2 : 1;
        strand->task.serial = last_serial;
        strand->kind = kind;
        strand->process = process_id();
    }
    return strand;
}

/* The spans and jobs of a parent process, or of an earlier recording, are not this one's. */
static struct strand *brought_up_to_date(struct strand *strand)
{
    if (strand && strand->process != process_id()) {
        strand->process = process_id();
        strand->cause = (struct cause){
            .owner = {.task = strand->cause.owner.task, .labels = strand->cause.owner.labels}};
        strand->awaiting.recorded_stack = strand->awaiting.lazy_since = 0;
    }
    return strand;
}

struct strand *strand_of_thread(void)
{
    if (!own && (own = allocate(STRAND_THREAD)))
        own->has_started = true;
    return brought_up_to_date(own);
}

struct strand *strand_if_any(void)
{
    return current ? current : own;
}

struct strand *strand_current(void)
{
    return current ? brought_up_to_date(current) : strand_of_thread();
}

struct strand *strand_find(uintptr_t object)
{
    return address_map_get(&by_object, object);
}

struct strand *strand_create(enum strand_kind kind, uintptr_t object, uint32_t name)
{
    const struct strand *creator = strand_current();
    struct strand *strand = creator ? allocate(kind) : NULL;
    if (!strand)
        return NULL;
    if (!address_map_put(&by_object, object, strand)) {
        slab_give(&slab, strand);
        return NULL;
    }
    strand->object = object;
    if (kind != STRAND_HUB)
        strand->cause = creator->cause;
    if (kind != STRAND_HUB && kind != STRAND_GUEST)
        strand->cause.owner.task = name;
    return strand;
}

void strand_enter(struct strand *strand)
{
    current = brought_up_to_date(strand);
    if (thread_is_recorded())
        context_enter(
            &strand->cause.owner, &strand->memo,
            (struct footing){.base = strand_base(strand), .root_frame = strand->root_frame});
}

void strand_count_start(struct strand *strand)
{
    if (thread_is_recorded() && !is_paused())
        record_all(
            &(struct task_start_record){.type = RECORD_TASK_START,
                                        .context = context_for(&strand->cause.owner, &strand->memo),
                                        .timestamp = now()},
            1);
}

void strand_free(struct strand *strand)
{
    methods_end_task(&strand->task);
    if (strand_find(strand->object) == strand)
        address_map_remove(&by_object, strand->object);
    current = current == strand ? NULL : current;
    own = own == strand ? NULL : own;
    strand->task.serial = 0;
    slab_give(&slab, strand);
}

void strands_forget(void (*end)(struct strand *))
{
    struct address_map all = by_object;
    by_object = (struct address_map){0};
    for (size_t index = 0; all.entries && index < (size_t)1 << all.bits; index++) {
        struct strand *strand = all.entries[index].value;
        if (strand && strand->task.serial && strand->is_suspended && strand->kind != STRAND_THREAD)
            end(strand);
    }
    address_map_clear(&all);
}

void strand_leave_stale(void)
{
    if (current && current->process != process_id())
        current = NULL;
}
