#include "walk/unwind/go.h"

#include "base/system.h"
#include "walk/unwind/returning.h"

static enum go_kind kind_of(struct memory *memory, const struct go_function *function)
{
    static const struct {
        const char *name;
        enum go_kind kind;
    } SPECIAL[] = {
        {"runtime.goexit", GO_ROOT},
        {"runtime.mstart", GO_ROOT},
        {"runtime.rt0_go", GO_ROOT},
        {"runtime.clone", GO_ROOT},
        /* These give the goroutine up, and another thread may be running it by now. */
        {"runtime.mcall", GO_ROOT},
        {"runtime.morestack", GO_ROOT},
        {"gogo", GO_ROOT},
        {"runtime.asyncPreempt", GO_INJECTED},
        {"runtime.sigpanic", GO_INJECTED},
        {"crosscall2", GO_CALLED_BY_C},
        {"runtime.sigreturn", GO_SIGNAL_RETURN},
        {"runtime.sigreturn__sigaction", GO_SIGNAL_RETURN},
    };
    for (size_t i = 0; i < COUNT_OF(SPECIAL); i++)
        if (go_function_is(memory, function, SPECIAL[i].name))
            return SPECIAL[i].kind;
    return function->writes_sp ? GO_SWITCH : GO_PLAIN;
}

bool go_find_rule(struct memory *memory, const struct go_table *table, uintptr_t pc,
                  struct go_rule *rule)
{
    struct go_function function, next;
    if (!go_function_at(memory, table, pc, &function))
        return false;
    /* A handler returns to that function's first byte, and so is looked up just before it. */
    if (pc + 1 == function.end && go_function_at(memory, table, pc + 1, &next) &&
        kind_of(memory, &next) == GO_SIGNAL_RETURN) {
        *rule = (struct go_rule){.kind = GO_SIGNAL_RETURN, .entry = next.entry};
        return true;
    }
    *rule = (struct go_rule){.kind = kind_of(memory, &function),
                             .frame_bytes = go_frame_bytes(memory, &function, pc),
                             .entry = function.entry};
    return rule->frame_bytes >= 0;
}

uintptr_t go_callee_before(struct memory *memory, uintptr_t return_address)
{
    const uint8_t *code = memory_view(memory, return_address - LONGEST_CALL, LONGEST_CALL);
    return code ? direct_call_target(code, return_address) : 0;
}

static bool step_plain(struct memory *memory, int32_t frame_bytes, bool is_return_address,
                       struct registers *registers)
{
    uintptr_t *value = registers->value, link = go_link_of(value[REGISTER_SP], frame_bytes);
    /* In a prologue, the link may be yet to be written. The register is then still the caller's. */
    if (frame_bytes &&
        (is_return_address || value[REGISTER_FP] == link || value[REGISTER_FP] == UNKNOWN_REGISTER))
        value[REGISTER_FP] = memory_word(memory, link);
    value[REGISTER_SP] = go_callers_sp(value[REGISTER_SP], frame_bytes);
    if (GO_HAS_LINK_REGISTER && !frame_bytes) {
        value[REGISTER_PC] = value[GO_LINK_REGISTER];
        return !is_return_address && value[REGISTER_PC] != UNKNOWN_REGISTER;
    }
    return memory_read(memory, link + offsetof(struct frame_link, return_address),
                       &value[REGISTER_PC], sizeof link);
}

static bool step_into_c(struct memory *memory, int32_t frame_bytes, bool is_return_address,
                        struct registers *registers)
{
    if (!GO_HAS_LINK_REGISTER || !frame_bytes)
        return step_plain(memory, frame_bytes, is_return_address, registers);
    uintptr_t *value = registers->value, sp = go_callers_sp(value[REGISTER_SP], frame_bytes);
    struct frame_link link;
    if (!is_return_address || !memory_read(memory, sp - sizeof link, &link, sizeof link))
        return false;
    value[REGISTER_SP] = sp;
    value[REGISTER_FP] = link.fp;
    value[REGISTER_PC] = link.return_address;
    return true;
}

static bool step_out_of_injection(struct memory *memory, int32_t frame_bytes,
                                  bool is_return_address, struct registers *registers)
{
    uintptr_t *value = registers->value;
    if (!step_plain(memory, frame_bytes, is_return_address, registers))
        return false;
    if (GO_HAS_LINK_REGISTER)
        value[GO_LINK_REGISTER] = memory_word(memory, value[REGISTER_SP]);
    value[REGISTER_SP] += GO_INJECTION_BYTES;
    return true;
}

/* For a function without a link of its own. The frame pointer is its caller's, whose frame ends in
 * a call of it. Old calls may have left their like, so the frame's size must fit too. */
static bool step_below_link(struct memory *memory, const struct go_table *table, uintptr_t entry,
                            struct frame_link link, struct registers *registers)
{
    enum { LARGEST_FRAME = 2048 };
    uintptr_t *value = registers->value, fp = value[REGISTER_FP], pc;
    for (uintptr_t sp = fp;
         fp - sp < LARGEST_FRAME && memory_read(memory, sp - sizeof pc, &pc, sizeof pc);
         sp -= sizeof sp) {
        struct go_rule caller;
        if (!go_find_rule(memory, table, pc - 1, &caller) ||
            go_callee_before(memory, pc) != entry || go_link_of(sp, caller.frame_bytes) != fp)
            continue;
        uintptr_t called = go_callee_before(memory, link.return_address);
        if (called && called != caller.entry)
            continue;
        value[REGISTER_SP] = sp;
        value[REGISTER_PC] = pc;
        return true;
    }
    return false;
}

static bool step_across(struct memory *memory, const struct go_table *table, struct go_rule rule,
                        bool is_return_address, struct registers *registers)
{
    uintptr_t *value = registers->value;
    struct frame_link link;
    /* The kernel does not tell a blocked thread's frame pointer. No system call is a switch. */
    if (value[REGISTER_FP] == UNKNOWN_REGISTER || (GO_HAS_LINK_REGISTER && !rule.frame_bytes)) {
        struct registers caller = *registers;
        if (!step_plain(memory, rule.frame_bytes, is_return_address, &caller) ||
            go_callee_before(memory, caller.value[REGISTER_PC]) != rule.entry)
            return false;
        *registers = caller;
        return true;
    }
    if (!memory_read(memory, value[REGISTER_FP], &link, sizeof link))
        return false;
    if (!rule.frame_bytes || go_callee_before(memory, link.return_address) != rule.entry)
        return !GO_HAS_LINK_REGISTER && step_below_link(memory, table, rule.entry, link, registers);
    value[REGISTER_SP] =
        go_callers_sp(go_sp_of(value[REGISTER_FP], rule.frame_bytes), rule.frame_bytes);
    value[REGISTER_FP] = link.fp;
    value[REGISTER_PC] = link.return_address;
    return true;
}

/* With a link register, asmcgocall gives up the frame pointer. It notes the goroutine on the new
 * stack, and how deep in its own that was. */
static bool step_by_noted_depth(struct memory *memory, struct go_rule rule,
                                struct registers *registers)
{
    struct {
        uintptr_t goroutine, depth;
    } note;
    struct {
        uintptr_t low, high;
    } stack;
    if (!memory_read(memory, registers->value[REGISTER_SP], &note, sizeof note) ||
        !memory_read(memory, note.goroutine, &stack, sizeof stack) ||
        note.depth >= stack.high - stack.low)
        return false;
    struct registers caller = *registers;
    caller.value[REGISTER_SP] = stack.high - note.depth;
    if (!step_plain(memory, rule.frame_bytes, true, &caller) ||
        go_callee_before(memory, caller.value[REGISTER_PC]) != rule.entry)
        return false;
    *registers = caller;
    return true;
}

bool go_step(struct memory *memory, const struct go_table *table, struct go_rule rule,
             bool is_return_address, struct registers *registers)
{
    switch (rule.kind) {
    case GO_PLAIN: return step_plain(memory, rule.frame_bytes, is_return_address, registers);
    case GO_INJECTED:
        return step_out_of_injection(memory, rule.frame_bytes, is_return_address, registers);
    case GO_CALLED_BY_C: return step_into_c(memory, rule.frame_bytes, is_return_address, registers);
    case GO_SWITCH:
        return step_across(memory, table, rule, is_return_address, registers) ||
               (GO_HAS_LINK_REGISTER && step_by_noted_depth(memory, rule, registers));
    case GO_SIGNAL_RETURN: return step_out_of_handler(memory, registers);
    default: return false;
    }
}
