#include "spool/known.h"

enum { TOLD = 1, TAKEN = 2 }; /* A slot has these in place of its digest's lowest bits. */
enum { LONGEST_SEARCH = 32 };

struct known_id known_find(uint64_t digest)
{
    const uint64_t untold = (digest | TAKEN) & ~(uint64_t)TOLD;
    for (unsigned step = 0; step < LONGEST_SEARCH && step < settings.known_code_slots; step++) {
        uint32_t index = (uint32_t)((digest + step) % settings.known_code_slots);
        _Atomic uint64_t *slot = spool_known_code() + index;
        uint64_t found = *slot;
        if (!found && atomic_compare_exchange_strong(slot, &found, untold))
            found = untold;
        if ((found & ~(uint64_t)TOLD) == untold)
            return (struct known_id){
                .id = FIRST_KNOWN_ID + index, .is_told = found & TOLD, .slot = slot};
    }
    return (struct known_id){.id = spool_new_id()};
}

void known_mark_told(struct known_id known)
{
    if (known.slot)
        atomic_fetch_or(known.slot, TOLD);
}
