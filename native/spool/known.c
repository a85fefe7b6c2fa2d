#include "spool/known.h"

enum { TOLD = 1, TAKEN = 2 }; /* A slot has these in place of its digest's lowest bits. */
enum { LONGEST_SEARCH = 32 };

enum { MOST_LASTING_NAMES = 2048 };

/* With no slot if there is no room, or if it is new and `count` has reached its limit. */
static struct known_id find_slot(uint64_t digest, _Atomic uint32_t *count)
{
    const uint64_t untold = (digest | TAKEN) & ~(uint64_t)TOLD;
    for (unsigned step = 0; step < LONGEST_SEARCH && step < settings.known_code_slots; step++) {
        uint32_t index = (uint32_t)((digest + step) % settings.known_code_slots);
        _Atomic uint64_t *slot = spool_known_code() + index;
        uint64_t found = *slot;
        if (!found && count && *count >= MOST_LASTING_NAMES)
            break;
        if (!found && atomic_compare_exchange_strong(slot, &found, untold)) {
            found = untold;
            if (count)
                atomic_fetch_add(count, 1);
        }
        if ((found & ~(uint64_t)TOLD) == untold)
            return (struct known_id){
                .id = FIRST_KNOWN_ID + index, .is_told = found & TOLD, .slot = slot};
    }
    return (struct known_id){0};
}

struct known_id known_find(uint64_t digest)
{
    struct known_id found = find_slot(digest, NULL);
    return found.slot ? found : (struct known_id){.id = spool_new_id()};
}

struct known_id known_find_name(uint64_t digest, enum fact_type type)
{
    _Atomic uint32_t *count = type == FACT_LABEL ? &spool->label_count : &spool->title_count;
    struct known_id found = find_slot(digest, settings.is_endless ? count : NULL);
    return found.slot ? found : (struct known_id){.id = spool_new_passing_id()};
}

void known_mark_told(struct known_id known)
{
    if (known.slot)
        atomic_fetch_or(known.slot, TOLD);
}
