/* A leaf keeps its return address in a register. But its caller has saved its own, and the call
 * before that names the caller. The stack is full of stale return addresses, so one counts only if
 * the function that it names calls the leaf, and would then have saved it in that very place. */
#include "outside/blocked.h"

#if HAS_LINK_REGISTER
#include "base/hash.h"
#include "spool/frame.h"
#include "walk/unwind/frame_link.h"
#include "walk/unwind/go.h"

enum { WORD = sizeof(uintptr_t), USUAL_FRAME = 2048, LARGEST_FRAME = 66 << 10 };
enum { MOST_JUMPS = 4, LONGEST_WRAPPER = 16 * INSTRUCTION_BYTES };

/* Most words are no code, and must not set off a search for new mappings. */
static const struct module *module_at(struct target *target, uintptr_t address)
{
    for (size_t i = 0; address % INSTRUCTION_BYTES == 0 && i < target->mapping_count; i++)
        if (address >= target->mappings[i].start && address < target->mappings[i].end)
            return target->space.find_module(target, address);
    return NULL;
}

static bool follows_call(struct target *target, uintptr_t address)
{
    const uint8_t *code = module_at(target, address)
                              ? memory_view(&target->memory, address - LONGEST_CALL, LONGEST_CALL)
                              : NULL;
    return code && ends_in_call(code);
}

/* Where the call or jump at an address leads, or 0 if the code does not tell. */
static uintptr_t destination_of(struct memory *memory, uintptr_t address)
{
    const uint8_t *code = memory_view(memory, address, INSTRUCTION_BYTES);
    uint32_t word = code ? instruction_at(code, 0) : 0;
    if (is_direct_call(word))
        return direct_call_target(code, address + INSTRUCTION_BYTES);
    if (!is_indirect_call(word) && !is_indirect_jump(word))
        return jump_target(word, address);
    uintptr_t first = address - (SLOT_LOAD_INSTRUCTIONS - 1) * INSTRUCTION_BYTES;
    code = memory_view(memory, first, SLOT_LOAD_INSTRUCTIONS * INSTRUCTION_BYTES);
    uintptr_t slot = code ? slot_of_branch(code, first) : 0;
    return slot ? memory_word(memory, slot) : 0;
}

/* Where a stub or a short function hands over to, or 0. */
static uintptr_t successor_of(struct target *target, uintptr_t function)
{
    for (uintptr_t at = function; at < function + LONGEST_WRAPPER; at += INSTRUCTION_BYTES) {
        uint32_t word = memory_u32(&target->memory, at);
        if (leaves_function(word))
            return is_indirect_jump(word) || jump_target(word, at)
                       ? destination_of(&target->memory, at)
                       : 0;
    }
    return 0;
}

/* Lists the functions that may return to an address, and returns their number. */
static size_t list_callees(struct target *target, uintptr_t return_address,
                           uintptr_t callees[MOST_JUMPS])
{
    size_t count = 0;
    for (uintptr_t next = destination_of(&target->memory, return_address - INSTRUCTION_BYTES);
         count < MOST_JUMPS && module_at(target, next); next = successor_of(target, next))
        callees[count++] = next;
    return count;
}

static bool is_call_of(struct target *target, uintptr_t return_address, uintptr_t function)
{
    uintptr_t callees[MOST_JUMPS];
    for (size_t left = list_callees(target, return_address, callees); left-- > 0;)
        if (callees[left] == function)
            return true;
    return false;
}

enum { IN_REGISTER = -1, NOT_KNOWN = -2 };

/* A function as it is at one instruction. Distances are from its stack pointer. */
struct shape {
    uintptr_t start, end; /* 0 without a table */
    int64_t to_return_address, to_frame_end;
};

static struct shape shape_at(struct target *target, uintptr_t pc)
{
    struct memory *memory = &target->memory;
    const struct module *module = module_at(target, pc);
    struct go_function go;
    if (module && go_function_at(memory, &module->go, pc, &go)) {
        int32_t bytes = go_frame_bytes(memory, &go, pc);
        return (struct shape){go.entry, go.end,
                              bytes > 0 ? 0
                              : bytes   ? NOT_KNOWN
                                        : IN_REGISTER,
                              bytes};
    }
    struct unwind_entry entry;
    if (!module || !eh_frame_find(memory, module->image.unwind_index, pc, &entry))
        return (struct shape){.to_return_address = NOT_KNOWN};
    const struct unwind_row *row = &entry.row;
    struct shape shape = {entry.function_start, entry.function_end, NOT_KNOWN,
                          row->frame_address.operand};
    if (row->frame_address.kind != LOCATION_IS_OFFSET)
        return shape;
    if (row->frame_register != REGISTER_SP) {
        const uintptr_t any_sp = SMALLEST_PAGE;
        uintptr_t link = frame_link_find(memory, &entry, pc, any_sp);
        if (row->frame_register != REGISTER_FP || link == NO_LINK)
            return shape;
        shape.to_frame_end += (int64_t)(link - any_sp);
    }
    const struct location *saved = &row->saved[RETURN_ADDRESS_COLUMN];
    shape.to_return_address =
        saved->kind == LOCATION_AT_OFFSET ? shape.to_frame_end + saved->operand : IN_REGISTER;
    return shape;
}

/* A function's calls of the leaf. */
struct calls {
    uintptr_t return_address; /* of one of them */
    int32_t to_own_return_address;
    uint32_t count;
};

static struct calls calls_of(struct target *target, uintptr_t function, uintptr_t leaf)
{
    static struct cache known;
    uint64_t key = cache_key(digest_add(digest_add(mix(function), leaf), target->space.generation));
    struct calls calls = {0};
    /* A slot that is bound lazily may lead to the leaf by now, so the lack of calls soon lapses. */
    enum { LAPSE = 50000000 };
    uint64_t key_of_lack = cache_key(digest_add(key, now() / LAPSE));
    if (cache_get(&known, key, &calls, sizeof calls) ||
        cache_get(&known, key_of_lack, &calls, sizeof calls))
        return calls;
    const struct shape whole = shape_at(target, function);
    for (uintptr_t at = function; whole.start == function && at < whole.end;
         at += INSTRUCTION_BYTES) {
        uint32_t word = memory_u32(&target->memory, at);
        if (!(is_direct_call(word) || is_indirect_call(word)) ||
            !is_call_of(target, at + INSTRUCTION_BYTES, leaf))
            continue;
        int64_t distance = shape_at(target, at).to_return_address;
        if (!calls.count++)
            calls = (struct calls){at + INSTRUCTION_BYTES, (int32_t)distance, 1};
        else if (distance != calls.to_own_return_address)
            calls.to_own_return_address = NOT_KNOWN;
    }
    cache_put(&known, calls.count ? key : key_of_lack, &calls, sizeof calls);
    return calls;
}

/* None, unless exactly one function fits. `sp` is the caller's. */
static struct calls find_caller(struct target *target, uintptr_t leaf, uintptr_t sp)
{
    struct calls found = {0};
    uintptr_t word, callees[MOST_JUMPS];
    for (int32_t distance = 0; distance < (found.count ? USUAL_FRAME : LARGEST_FRAME) &&
                               memory_read(&target->memory, sp + (uintptr_t)distance, &word, WORD);
         distance += WORD) {
        word = plain_return_address(word);
        for (size_t left = follows_call(target, word) ? list_callees(target, word, callees) : 0;
             left-- > 0;) {
            struct calls calls = calls_of(target, callees[left], leaf);
            if (!calls.count || calls.to_own_return_address != distance)
                continue;
            if (found.count)
                return (struct calls){0};
            found = calls;
        }
    }
    return found;
}

static bool resume_at_caller(struct target *target, uintptr_t leaf, uintptr_t sp,
                             struct native_stack *stack)
{
    const struct calls calls = find_caller(target, leaf, sp);
    if (!calls.count)
        return false;
    struct native_frame *caller = &stack->frames[stack->count];
    unwind_from_return(&target->space, target, &target->memory,
                       blocked_registers(sp, calls.return_address), stack);
    if (calls.count > 1) { /* The function is sure, and no line in it is. */
        caller->frame -= caller->offset_in_function;
        caller->offset_in_function = 0;
    }
    return true;
}

/* Below the stack pointer lie the links of earlier callees. If the last was called from a function
 * that also calls the leaf, and with this stack pointer, it leads to the caller's link. */
static uintptr_t find_link_of_caller(struct target *target, uintptr_t leaf, uintptr_t sp)
{
    struct frame_link left;
    for (uintptr_t at = sp - sizeof left;
         sp - at < USUAL_FRAME && memory_read(&target->memory, at, &left, sizeof left);
         at -= LINK_ALIGNMENT) {
        uintptr_t pc = plain_return_address(left.return_address);
        if (left.fp - sp >= LARGEST_FRAME || !follows_call(target, pc))
            continue;
        uintptr_t function = shape_at(target, pc - INSTRUCTION_BYTES).start;
        const struct calls calls = function ? calls_of(target, function, leaf) : (struct calls){0};
        uintptr_t slot = left.fp + offsetof(struct frame_link, return_address);
        return calls.count && sp + (uintptr_t)calls.to_own_return_address == slot ? left.fp
                                                                                  : NO_LINK;
    }
    return NO_LINK;
}

/* A caller that was called through a pointer stays unnamed: those links may be left by another
 * that was called in its place. */
static void resume_beyond_caller(struct target *target, uintptr_t leaf, uintptr_t sp,
                                 struct native_stack *stack)
{
    struct frame_link link;
    uintptr_t at = find_link_of_caller(target, leaf, sp);
    if (at == NO_LINK || !memory_read(&target->memory, at, &link, sizeof link))
        return;
    uintptr_t pc = plain_return_address(link.return_address), lowest = at + sizeof link;
    int64_t distance = shape_at(target, pc - INSTRUCTION_BYTES).to_return_address;
    /* A frame of varying size is left by its frame pointer, so any lower address will do. */
    uintptr_t its_sp =
        distance < 0 ? lowest
                     : link.fp + offsetof(struct frame_link, return_address) - (uintptr_t)distance;
    if (!follows_call(target, pc) || its_sp - lowest >= LARGEST_FRAME)
        return;
    struct registers registers = blocked_registers(its_sp, pc);
    registers.value[REGISTER_FP] = link.fp;
    stack->frames[stack->count++] = (struct native_frame){
        .frame = make_frame(FRAME_MARKER, 0, MARKER_CUT), .stack_end = its_sp};
    unwind_from_return(&target->space, target, &target->memory, registers, stack);
    if (!stack->is_complete) /* Only the thread's root shows that those are frames. */
        stack->count = 1;
}

void blocked_complete(struct target *target, const struct registers *registers,
                      struct native_stack *stack)
{
    if (stack->count != 1 || stack->is_complete ||
        registers->value[REGISTER_LR] != UNKNOWN_REGISTER)
        return;
    const struct shape leaf = shape_at(target, registers->value[REGISTER_PC]);
    if (leaf.to_return_address != IN_REGISTER)
        return;
    uintptr_t sp = registers->value[REGISTER_SP] + (uintptr_t)leaf.to_frame_end;
    stack->frames[0].stack_end = sp;
    if (!resume_at_caller(target, leaf.start, sp, stack))
        resume_beyond_caller(target, leaf.start, sp, stack);
}
#else
void blocked_complete(struct target *target, const struct registers *registers,
                      struct native_stack *stack)
{
    (void)target, (void)registers, (void)stack;
}
#endif
