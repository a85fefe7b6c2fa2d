#include "methods/calls/suspended.h"

#include "base/forgettable.h"
#include "base/hash.h"

enum { PLACE_BITS = 14 };

struct suspended_call *suspended_place(uintptr_t frame)
{
    static struct suspended_call all[1 << PLACE_BITS];
    FORGETTABLE(all);
    return &all[hash_index(frame, PLACE_BITS)];
}

bool suspended_carry_over(uintptr_t frame, uint32_t path, uint64_t time, bool is_resumed,
                          bool is_suspending, struct spent *spent)
{
    struct suspended_call *earlier = suspended_place(frame);
    uint64_t began_at = time - (uint64_t)(spent->inclusive + spent->suspended);
    if (is_resumed) {
        if (earlier->frame != frame)
            return false;
        began_at = earlier->began_at;
        spent->inclusive += earlier->spent.inclusive;
        spent->exclusive += earlier->spent.exclusive;
        spent->inclusive_switched += earlier->spent.inclusive_switched;
        spent->exclusive_switched += earlier->spent.exclusive_switched;
        spent->suspended = (int64_t)(time - began_at) - spent->inclusive;
    }
    *earlier = (struct suspended_call){
        .frame = is_suspending ? frame : 0, .began_at = began_at, .path = path, .spent = *spent};
    return !is_suspending;
}
