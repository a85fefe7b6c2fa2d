#include "methods/locks/identity.h"

#include "agent/capture/modules.h"
#include "agent/capture/python.h"
#include "base/forgettable.h"

enum { WAYS = 8 };

/* An entry is a hash of the address above an id. Only locks that were waited for get one. */
static _Alignas(64) _Atomic uint64_t identities[1 << 13][WAYS];
FORGETTABLE(identities);
static struct cache described;
FORGETTABLE(described);

uint64_t identity_by_stamp(void *spare_word, bool is_shared)
{
    _Atomic uint64_t *word = spare_word;
    uint64_t stamp = *word;
    if (upper_half(stamp) != settings.nonce) {
        uint64_t fresh = join_halves(settings.nonce, spool_new_id());
        if (atomic_compare_exchange_strong(word, &stamp, fresh))
            stamp = fresh;
    }
    /* A forked child has a copy of the stamp, but a lock of its own. */
    return is_shared ? stamp : mix(stamp) + process_id();
}

static uint64_t without_id(uint64_t entry)
{
    return entry - entry % ID_LIMIT;
}

uint64_t identity_by_address(uintptr_t address)
{
    uint64_t hash = mix(address);
    _Atomic uint64_t *set = identities[hash % COUNT_OF(identities)];
    for (;;) {
        size_t victim = WAYS;
        for (size_t way = WAYS; way-- > 0;) {
            uint64_t entry = set[way];
            if (without_id(entry) == without_id(hash))
                return mix(entry) + process_id();
            victim = entry ? victim : way;
        }
        uint64_t id = spool_new_id(), expected = victim < WAYS ? 0 : set[id % WAYS];
        atomic_compare_exchange_strong(&set[victim < WAYS ? victim : id % WAYS], &expected,
                                       without_id(hash) + id);
    }
}

void identity_forget(uintptr_t address)
{
    uint64_t hash = mix(address);
    _Atomic uint64_t *set = identities[hash % COUNT_OF(identities)];
    for (size_t way = 0; way < WAYS; way++)
        if (without_id(atomic_load_explicit(&set[way], memory_order_relaxed)) == without_id(hash))
            set[way] = 0;
}

static bool is_new(uint64_t resource)
{
    return cache_add(&described, cache_key(resource));
}

void describe_native(uint64_t resource, const void *address)
{
    struct lane *lane = is_new(resource) ? lane_borrow() : NULL;
    if (!lane)
        return;
    const struct module *module = modules_find(lane, (uintptr_t)address);
    if (module)
        write_native_resource_fact(
            &lane->writer,
            (struct native_resource_fact){.resource = resource,
                                          .module = module->id,
                                          .address = (uintptr_t)address - module->image.bias});
    lane_return(lane);
}

/* The lane holds the waiter's innermost frames. Their modules' globals may hold the object. */
void describe_python(struct lane *lane, uint64_t resource, uintptr_t object)
{
    if (!is_new(resource))
        return;
    struct python_reader reader = {own_python, lane->memory};
    uintptr_t searched = 0;
    for (size_t i = 0; i < lane->python.count; i++) {
        const struct python_frame *frame = &lane->python.frames[i];
        uintptr_t globals = python_word(reader, frame->address, reader.python->at.frame_globals);
        if (globals == searched || role_is_of_lock(frame->role))
            continue;
        searched = globals;
        struct text name = items_name_of(reader, python_dict_items(reader, globals), object);
        if (!name.characters.bytes)
            continue;
        write_python_resource_fact(&lane->writer,
                                   (struct python_resource_fact){
                                       .resource = resource, .frame = frame->frame, .name = name});
        return;
    }
}
