#include "walk/unwind/unwind.h"

#include "spool/frame.h"
#include "walk/unwind/expression.h"
#include "walk/unwind/frame_link.h"
#include "walk/unwind/go.h"
#include "walk/unwind/untabled.h"

enum rule_kind {
    RULE_SIMPLE, /* a register plus an offset: nearly all compiled code */
    RULE_FULL,   /* read from the tables each time */
    RULE_SIGNAL, /* the same, and the caller was interrupted, not calling */
    RULE_OUTERMOST,
    RULE_NO_TABLE,  /* in a module, but not in its unwind tables */
    RULE_GENERATED, /* in no module: a JIT's code */
    RULE_GO,
};

/* All that a walk needs to know about one instruction, small enough to cache. */
struct rule {
    uint64_t frame;
    int32_t frame_offset;
    uint32_t offset_in_function;
    unsigned kind : 3, frame_register : 5, follows_call : 1, role : 7;
    union {
        int8_t saved_at_word[CALLEE_SAVED_COUNT];
        uint8_t go_kind;
    };
};
_Static_assert(sizeof(struct rule) <= CACHE_VALUE_WORDS * 8, "a rule fits a cache entry");

struct walk {
    struct address_space *space;
    void *context;
    struct memory *memory;
};

static bool simplify(const struct unwind_row *row, struct rule *rule)
{
    const struct location *returns = &row->saved[REGISTER_PC];
    int64_t offset = row->frame_address.operand;
    if (row->frame_address.kind != LOCATION_IS_OFFSET || row->frame_register >= REGISTER_PC ||
        offset != (int32_t)offset || returns->kind != LOCATION_AT_OFFSET ||
        returns->operand != RETURN_ADDRESS_OFFSET ||
        row->saved[REGISTER_SP].kind != LOCATION_UNCHANGED)
        return false;
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++) {
        const struct location *saved = &row->saved[CALLEE_SAVED[i]];
        if (saved->kind == LOCATION_UNCHANGED)
            continue;
        rule->saved_at_word[i] = (int8_t)(saved->operand / 8);
        if (saved->kind != LOCATION_AT_OFFSET || rule->saved_at_word[i] * 8 != saved->operand)
            return false;
    }
    rule->frame_register = row->frame_register;
    rule->frame_offset = (int32_t)offset;
    return true;
}

static bool compile_go_rule(const struct walk *walk, const struct module *module, uintptr_t pc,
                            struct rule *rule)
{
    struct go_rule go;
    if (!go_find_rule(walk->memory, &module->go, pc, &go))
        return false;
    pc = pc < go.entry ? go.entry : pc;
    rule->frame = make_frame(FRAME_NATIVE, module->id, pc - module->image.bias);
    rule->offset_in_function = (uint32_t)(pc - go.entry);
    rule->kind = go.kind == GO_ROOT ? RULE_OUTERMOST : RULE_GO;
    rule->go_kind = go.kind;
    rule->frame_offset = go.frame_bytes;
    /* The runtime makes up the return addresses that lead to these. */
    rule->follows_call |= go.kind == GO_ROOT || go.kind == GO_SIGNAL_RETURN;
    return true;
}

static void compile_rule(const struct walk *walk, uintptr_t pc, struct rule *rule)
{
    /* First, since another process's code can be read only once its module is known. */
    const struct module *module = walk->space->find_module(walk->context, pc);
    const uint8_t *code = memory_view(walk->memory, pc + 1 - LONGEST_CALL, LONGEST_CALL);
    *rule = (struct rule){.frame = make_address_frame(walk->space->tag, pc),
                          .kind = RULE_GENERATED,
                          .follows_call = code && ends_in_call(code)};
    if (!module) {
        rule->follows_call = rule->follows_call || untabled_is_resumption(walk->memory, pc + 1);
        return;
    }
    rule->frame = make_frame(FRAME_NATIVE, module->id, pc - module->image.bias);
    rule->role = module->role;
    rule->kind = RULE_NO_TABLE;
    rule->offset_in_function = UNKNOWN_OFFSET;
    struct unwind_entry entry;
    if (compile_go_rule(walk, module, pc, rule) ||
        !eh_frame_find(walk->memory, module->image.unwind_index, pc, &entry))
        return;
    rule->offset_in_function = (uint32_t)(pc - entry.function_start);
    if (!rule->follows_call && rule->offset_in_function < LONGEST_PATCH) {
        code = memory_view(walk->memory, entry.function_start, PATCH_SIGN_BYTES);
        rule->follows_call = code && is_patched_entry(code);
    }
    if (entry.row.saved[REGISTER_PC].kind == LOCATION_UNDEFINED || module->is_greenlet)
        rule->kind = RULE_OUTERMOST;
    else if (entry.is_signal_frame)
        rule->kind = RULE_SIGNAL;
    else
        rule->kind = simplify(&entry.row, rule) ? RULE_SIMPLE : RULE_FULL;
}

static void find_rule(const struct walk *walk, uintptr_t pc, struct rule *rule)
{
    uint64_t key = pc ^ (uint64_t)walk->space->generation << ADDRESS_BITS;
    if (cache_get(walk->space->rules, key, rule, sizeof *rule))
        return;
    compile_rule(walk, pc, rule);
    /* A library may yet be loaded where there is none now. */
    if (rule->kind != RULE_GENERATED)
        cache_put(walk->space->rules, key, rule, sizeof *rule);
}

static bool step_simple(struct memory *memory, const struct rule *rule, struct registers *registers)
{
    uintptr_t end = registers->value[rule->frame_register] + (uintptr_t)rule->frame_offset;
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++)
        if (rule->saved_at_word[i])
            registers->value[CALLEE_SAVED[i]] =
                memory_word(memory, end + (uintptr_t)(rule->saved_at_word[i] * 8));
    registers->value[REGISTER_SP] = end;
    return memory_read(memory, end + RETURN_ADDRESS_OFFSET, &registers->value[REGISTER_PC],
                       sizeof(uintptr_t));
}

static bool recover(struct memory *memory, const struct location *location, uintptr_t end,
                    const struct registers *registers, uintptr_t *value)
{
    uintptr_t place = end;
    switch (location->kind) {
    case LOCATION_UNCHANGED:
    case LOCATION_UNDEFINED: return true;
    case LOCATION_IN_REGISTER:
        *value = registers->value[(uint64_t)location->operand % REGISTER_COUNT];
        return true;
    case LOCATION_IS_OFFSET: *value = end + (uintptr_t)location->operand; return true;
    case LOCATION_AT_OFFSET:
        return memory_read(memory, end + (uintptr_t)location->operand, value, sizeof *value);
    case LOCATION_IS_EXPRESSION:
        *value = end;
        return expression_evaluate(memory, location, registers, value);
    case LOCATION_AT_EXPRESSION:
        return expression_evaluate(memory, location, registers, &place) &&
               memory_read(memory, place, value, sizeof *value);
    }
    return false;
}

static bool step_full(const struct walk *walk, uintptr_t pc, struct registers *registers)
{
    const struct module *module = walk->space->find_module(walk->context, pc);
    struct unwind_entry entry;
    if (!module || !eh_frame_find(walk->memory, module->image.unwind_index, pc, &entry))
        return false;
    const struct registers callee = *registers;
    uintptr_t end = 0;
    if (!recover(walk->memory, &entry.row.frame_address,
                 callee.value[entry.row.frame_register % REGISTER_COUNT], &callee, &end))
        return false;
    registers->value[REGISTER_SP] = end;
    for (int i = 0; i < REGISTER_COUNT; i++)
        if (!recover(walk->memory, &entry.row.saved[i], end, &callee, &registers->value[i]))
            return false;
    return true;
}

static bool step_go(const struct walk *walk, uintptr_t pc, const struct rule *rule,
                    bool is_return_address, struct registers *registers)
{
    const struct module *module =
        rule->go_kind == GO_SWITCH ? walk->space->find_module(walk->context, pc) : NULL;
    const struct go_rule go = {.kind = rule->go_kind,
                               .frame_bytes = rule->frame_offset,
                               .entry = pc - rule->offset_in_function};
    return go_step(walk->memory, module ? &module->go : &(struct go_table){0}, go,
                   is_return_address, registers);
}

static bool step(const struct walk *walk, uintptr_t pc, const struct rule *rule,
                 bool is_return_address, struct registers *registers)
{
    uintptr_t sp = registers->value[REGISTER_SP];
    switch (rule->kind) {
    case RULE_SIMPLE:
        return step_simple(walk->memory, rule, registers) && registers->value[REGISTER_SP] > sp;
    case RULE_FULL: return step_full(walk, pc, registers) && registers->value[REGISTER_SP] >= sp;
    case RULE_SIGNAL: /* The handler may have had a stack of its own, anywhere. */
        return step_full(walk, pc, registers);
    case RULE_GO: return step_go(walk, pc, rule, is_return_address, registers);
    default: return false;
    }
}

static bool needs_frame_pointer(const struct rule *rule)
{
    return rule->kind == RULE_SIMPLE && rule->frame_register == REGISTER_FP;
}

static uintptr_t find_frame_pointer(const struct walk *walk, uintptr_t pc, uintptr_t sp)
{
    const struct module *module = walk->space->find_module(walk->context, pc);
    struct unwind_entry entry;
    uintptr_t link = NO_LINK;
    if (module && eh_frame_find(walk->memory, module->image.unwind_index, pc, &entry))
        link = frame_link_find(walk->memory, &entry, pc, sp);
    return link == NO_LINK ? UNKNOWN_REGISTER : link;
}

struct plain_step unwind_plain_step(struct address_space *space, void *context,
                                    struct memory *memory, uintptr_t pc)
{
    struct rule rule;
    find_rule(&(struct walk){space, context, memory}, pc, &rule);
    if (rule.kind == RULE_NO_TABLE)
        return untabled_plain_step(space, memory, pc + 1);
    struct plain_step plain = {.kind = STEP_INTRICATE,
                               .frame_offset = rule.frame_offset,
                               .fp_saved_at_word = rule.saved_at_word[FP_AMONG_SAVED]};
    if (rule.kind == RULE_OUTERMOST)
        plain.kind = STEP_LAST;
    else if (rule.kind == RULE_SIMPLE && rule.frame_register == REGISTER_SP)
        plain.kind = STEP_FROM_SP;
    else if (rule.kind == RULE_SIMPLE && rule.frame_register == REGISTER_FP)
        plain.kind = STEP_FROM_FP;
    return plain;
}

bool unwind_name_caller(struct address_space *space, void *context, struct memory *memory,
                        uintptr_t return_address, struct native_frame *frame)
{
    struct rule rule;
    find_rule(&(struct walk){space, context, memory}, return_address - 1, &rule);
    *frame = (struct native_frame){.frame = rule.frame,
                                   .stack_end = frame->stack_end,
                                   .offset_in_function = rule.offset_in_function,
                                   .role = rule.role};
    return rule.follows_call;
}

static bool lacks_table(const struct rule *rule)
{
    return rule->kind == RULE_NO_TABLE || rule->kind == RULE_GENERATED;
}

static const size_t NO_FRAME = SIZE_MAX;

/* Returns the frame whose table led to no caller, or NO_FRAME. That of `distrusted` is not used. */
static size_t walk_frames(const struct walk *walk, struct registers registers,
                          bool is_return_address, size_t distrusted, struct native_stack *stack)
{
    size_t first = stack->count, by_table = NO_FRAME, first_gap = NO_FRAME, first_doubt = NO_FRAME;
    stack->is_complete = false;
    while (stack->count < stack->capacity && registers.value[REGISTER_PC] >= SMALLEST_PAGE) {
        /* A call can be a function's last instruction, so its return address is not its own. */
        uintptr_t pc = registers.value[REGISTER_PC] - is_return_address;
        struct rule rule;
        find_rule(walk, pc, &rule);
        /* Hand-written assembly often has wrong tables. Stop before inventing a caller. */
        if (is_return_address && stack->count > first && !rule.follows_call &&
            rule.kind != RULE_SIGNAL) {
            stack->count = first_doubt < stack->count ? first_doubt : stack->count;
            break;
        }
        size_t index = stack->count++;
        struct native_frame *frame = &stack->frames[index];
        *frame = (struct native_frame){.frame = rule.frame,
                                       .fp = registers.value[REGISTER_FP],
                                       .offset_in_function = rule.offset_in_function,
                                       .role = rule.role};
        if (registers.value[REGISTER_FP] == UNKNOWN_REGISTER && needs_frame_pointer(&rule))
            registers.value[REGISTER_FP] =
                find_frame_pointer(walk, pc, registers.value[REGISTER_SP]);
        stack->is_complete = rule.kind == RULE_OUTERMOST;
        by_table = rule.kind == RULE_SIMPLE || rule.kind == RULE_FULL ? index : NO_FRAME;
        enum untabled_step found;
        if (lacks_table(&rule) || index == distrusted)
            found =
                untabled_step((struct untabled_frame){walk->space, walk->memory, is_return_address,
                                                      rule.kind == RULE_GENERATED},
                              index != distrusted, &registers);
        else
            found = step(walk, pc, &rule, is_return_address, &registers) ? UNTABLED_CALLER
                                                                         : UNTABLED_STUCK;
        if (found == UNTABLED_STUCK)
            break;
        if (found == UNTABLED_LIKELY_CALLER && first_doubt == NO_FRAME)
            first_doubt = stack->count;
        if (found == UNTABLED_ANCESTOR && stack->count < stack->capacity) {
            first_gap = first_gap == NO_FRAME ? stack->count : first_gap;
            frame = &stack->frames[stack->count++];
            *frame = (struct native_frame){.frame = make_frame(FRAME_MARKER, 0, MARKER_CUT)};
        }
        frame->stack_end = registers.value[REGISTER_SP];
        is_return_address = rule.kind != RULE_SIGNAL &&
                            !(rule.kind == RULE_GO && go_interrupts_caller(rule.go_kind));
    }
    /* Only the thread's root shows that what lies beyond a gap are frames. */
    if (first_gap < stack->count && !stack->is_complete)
        stack->count = first_gap;
    return by_table < stack->count && stack->count < stack->capacity ? by_table : NO_FRAME;
}

static void unwind(const struct walk *walk, const struct registers *registers,
                   bool is_return_address, struct native_stack *stack)
{
    size_t first = stack->count;
    size_t suspect = walk_frames(walk, *registers, is_return_address, NO_FRAME, stack);
    if (suspect == NO_FRAME)
        return;
    stack->count = first;
    walk_frames(walk, *registers, is_return_address, suspect, stack);
    if (!stack->is_complete && stack->count > suspect)
        stack->count = suspect + 1;
}

void unwind_stack(struct address_space *space, void *context, struct memory *memory,
                  struct registers registers, struct native_stack *stack)
{
    unwind(&(struct walk){space, context, memory}, &registers, false, stack);
}

void unwind_from_return(struct address_space *space, void *context, struct memory *memory,
                        struct registers registers, struct native_stack *stack)
{
    unwind(&(struct walk){space, context, memory}, &registers, true, stack);
}
