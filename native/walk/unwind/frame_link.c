#include "walk/unwind/frame_link.h"

#include "walk/unwind/rehearsal.h"

#if HAS_LINK_REGISTER
/* Every instruction can be decoded, so the way from the function's entry tells exactly. */
uintptr_t frame_link_find(struct memory *memory, const struct unwind_entry *entry, uintptr_t pc,
                          uintptr_t sp)
{
    enum { BUDGET = 12000 };
    struct code_reader code = {memory, BUDGET};
    uintptr_t goal = pc - pc % INSTRUCTION_ALIGNMENT;
    struct path_search search = {&code, entry->function_start, .goal = goal, .passes_calls = true};
    while (search.end != goal)
        if (!path_search_next(&search))
            return NO_LINK;
    struct rehearsal rehearsal;
    int64_t distance;
    return rehearse(&search, false, &rehearsal) &&
                   symbol_distance(rehearsal.registers[REGISTER_SP],
                                   rehearsal.registers[REGISTER_FP], &distance)
               ? sp + (uintptr_t)distance
               : NO_LINK;
}
#else
enum {
    LARGEST_FRAME = 64 << 10,
    LARGEST_FUNCTION = 16 << 10,
    LONGEST_PROLOGUE = 96,

    UNKNOWN = -1,
};

static const uint8_t *call_before(struct memory *memory, uintptr_t return_address)
{
    const uint8_t *code = memory_view(memory, return_address - LONGEST_CALL, LONGEST_CALL);
    return code && ends_in_call(code) ? code : NULL;
}

/* Whether the call that returns there names the function: itself, in a slot of the linker's, or
 * by way of the linker's stub. */
static bool is_call_of(struct memory *memory, uintptr_t return_address, uintptr_t function)
{
    const uint8_t *call = call_before(memory, return_address);
    if (!call)
        return false;
    uintptr_t target = direct_call_target(call, return_address);
    if (target == function)
        return true;
    const uint8_t *stub = target ? memory_view(memory, target, LONGEST_STUB) : NULL;
    uintptr_t slot = stub ? stub_slot(stub, target) : call_slot(call, return_address);
    return slot && memory_word(memory, slot) == function;
}

/* The room that a function makes for its locals, if it does so once, in its prologue. Its code is
 * searched and not decoded, so a chance match only makes the answer UNKNOWN. */
static int64_t local_bytes(struct memory *memory, const struct unwind_entry *entry, uintptr_t pc)
{
    size_t size = entry->function_end - entry->function_start;
    const uint8_t *code =
        size <= LARGEST_FUNCTION ? memory_view(memory, entry->function_start, size) : NULL;
    if (!code)
        return UNKNOWN;
    int64_t bytes = 0;
    bool has_prologue = false; /* The cold part of a function has an entry of its own, and none. */
    for (size_t at = 0; at < size; at++) {
        bool is_in_prologue = at < LONGEST_PROLOGUE && entry->function_start + at < pc;
        has_prologue |= is_in_prologue && sets_frame_pointer(code + at, size - at);
        int64_t growth = stack_growth(code + at, size - at);
        if (growth == VARIABLE_GROWTH || (growth && (bytes || !is_in_prologue)))
            return UNKNOWN;
        bytes += growth;
    }
    return has_prologue ? bytes : UNKNOWN;
}

/* What the function has pushed below its link. */
static uintptr_t saved_bytes(const struct unwind_row *row)
{
    int64_t lowest = -(int64_t)sizeof(struct frame_link);
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++) {
        const struct location *saved = &row->saved[CALLEE_SAVED[i]];
        if (saved->kind == LOCATION_AT_OFFSET && saved->operand < lowest)
            lowest = saved->operand;
    }
    return -(uintptr_t)lowest - sizeof(struct frame_link);
}

static uintptr_t aligned_for_link(uintptr_t address)
{
    return (address + LINK_ALIGNMENT - 1) / LINK_ALIGNMENT * LINK_ALIGNMENT;
}

uintptr_t frame_link_find(struct memory *memory, const struct unwind_entry *entry, uintptr_t pc,
                          uintptr_t sp)
{
    struct frame_link link;
    uintptr_t lowest = sp + saved_bytes(&entry->row);
    int64_t locals = local_bytes(memory, entry, pc);
    if (locals != UNKNOWN) {
        uintptr_t at = aligned_for_link(lowest + (uintptr_t)locals);
        if (memory_read(memory, at, &link, sizeof link) && call_before(memory, link.return_address))
            return at;
    }
    bool may_have_passed_it = false;
    for (uintptr_t at = aligned_for_link(lowest);
         at < sp + LARGEST_FRAME && memory_read(memory, at, &link, sizeof link);
         at += LINK_ALIGNMENT) {
        if (is_call_of(memory, link.return_address, entry->function_start))
            return at;
        /* Above this may lie an outer call of the same function, whose link would fit as well. */
        if (may_have_passed_it && link.return_address > entry->function_start &&
            link.return_address <= entry->function_end)
            break;
        may_have_passed_it = may_have_passed_it || call_before(memory, link.return_address);
    }
    return NO_LINK;
}
#endif
