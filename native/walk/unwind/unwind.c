#include "walk/unwind/unwind.h"

#include "spool/frame.h"
#include "walk/unwind/expression.h"
#include "walk/unwind/frame_link.h"
#include "walk/unwind/go.h"
#include "walk/unwind/lagging.h"
#include "walk/unwind/returning.h"
#include "walk/unwind/untabled.h"

enum rule_kind {
    RULE_SIMPLE, /* a register plus an offset: nearly all compiled code */
    RULE_FULL,   /* read from the tables each time */
    RULE_SIGNAL, /* the same, and the caller was interrupted, not calling */
    RULE_OUTERMOST,
    RULE_NO_TABLE,  /* in a module, but not in its unwind tables */
    RULE_GENERATED, /* in no module: a JIT's code */
    RULE_GO,
    RULE_SIGNAL_RETURN, /* known by its code, where the kernel gives it no table */
};

/* All that a walk needs to know about one instruction, small enough to cache. */
struct rule {
    uint64_t frame;
    int32_t frame_offset;
    uint32_t offset_in_function;
    uint16_t kind : 3, frame_register : 5, follows_call : 1, role : 7;
    union {
        saved_word saved_at_word[CALLEE_SAVED_COUNT];
        uint8_t go_kind;
    };
};
_Static_assert(sizeof(struct rule) <= CACHE_VALUE_WORDS * 8, "a rule fits a cache entry");

struct walk {
    struct address_space *space;
    void *context;
    struct memory *memory;
};

/* Whether a walk knows the register's value in every frame. */
static bool is_followed(uint64_t number)
{
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++)
        if (number == CALLEE_SAVED[i])
            return true;
    return number == REGISTER_SP || number == REGISTER_PC;
}

static bool returns_simply(const struct unwind_row *row)
{
#if HAS_LINK_REGISTER
    return is_followed(row->frame_register);
#else
    const struct location *returns = &row->saved[RETURN_ADDRESS_COLUMN];
    return returns->kind == LOCATION_AT_OFFSET && returns->operand == RETURN_ADDRESS_OFFSET;
#endif
}

static bool simplify(const struct unwind_row *row, struct rule *rule)
{
    int64_t offset = row->frame_address.operand;
    if (row->frame_address.kind != LOCATION_IS_OFFSET || row->frame_register >= REGISTER_PC ||
        offset != (int32_t)offset || !returns_simply(row) ||
        row->saved[REGISTER_SP].kind != LOCATION_UNCHANGED)
        return false;
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++) {
        const struct location *saved = &row->saved[CALLEE_SAVED[i]];
        if (saved->kind == LOCATION_UNCHANGED)
            continue;
        rule->saved_at_word[i] = (saved_word)(saved->operand / 8);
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

#if HAS_LINK_REGISTER
/* The pc is in either instruction, or stands for a return to the first. */
static bool is_in_signal_return(struct memory *memory, uintptr_t pc)
{
    for (uintptr_t start = (pc + 1) / INSTRUCTION_BYTES * INSTRUCTION_BYTES;
         start + SIGNAL_RETURN_BYTES > pc; start -= INSTRUCTION_BYTES) {
        const uint8_t *code = memory_view(memory, start, SIGNAL_RETURN_BYTES);
        if (code && is_signal_return(code))
            return true;
    }
    return false;
}

static bool is_in_patch(struct memory *memory, const struct unwind_entry *entry, uintptr_t pc)
{
    (void)memory, (void)entry, (void)pc;
    return false;
}
#else
static bool is_in_signal_return(struct memory *memory, uintptr_t pc)
{
    (void)memory, (void)pc;
    return false; /* It is the C library's, and has a table. */
}

static bool is_in_patch(struct memory *memory, const struct unwind_entry *entry, uintptr_t pc)
{
    const uint8_t *code = pc - entry->function_start < LONGEST_PATCH
                              ? memory_view(memory, entry->function_start, PATCH_SIGN_BYTES)
                              : NULL;
    return code && is_patched_entry(code);
}
#endif

static void compile_rule(const struct walk *walk, uintptr_t pc, struct rule *rule)
{
    /* First, since another process's code can be read only once its module is known. */
    const struct module *module = walk->space->find_module(walk->context, pc);
    const uint8_t *code = memory_view(walk->memory, pc + 1 - LONGEST_CALL, LONGEST_CALL);
    *rule = (struct rule){.frame = make_address_frame(walk->space->tag, pc),
                          .kind = RULE_GENERATED,
                          .follows_call = code && ends_in_call(code)};
    bool ends_handler = !rule->follows_call && is_in_signal_return(walk->memory, pc);
    if (ends_handler) {
        rule->kind = RULE_SIGNAL_RETURN;
        pc += pc % INSTRUCTION_ALIGNMENT != 0; /* No call comes before, so it is named by itself. */
    }
    if (!module) {
        rule->follows_call = rule->follows_call || untabled_is_resumption(walk->memory, pc + 1);
        return;
    }
    rule->frame = make_frame(FRAME_NATIVE, module->id, pc - module->image.bias);
    rule->role = module->role;
    rule->offset_in_function = UNKNOWN_OFFSET;
    if (ends_handler)
        return;
    rule->kind = RULE_NO_TABLE;
    struct unwind_entry entry;
    if (compile_go_rule(walk, module, pc, rule) ||
        !eh_frame_find(walk->memory, module->image.unwind_index, pc, &entry))
        return;
    rule->offset_in_function = (uint32_t)(pc - entry.function_start);
    rule->follows_call = rule->follows_call || is_in_patch(walk->memory, &entry, pc);
    if (entry.row.saved[RETURN_ADDRESS_COLUMN].kind == LOCATION_UNDEFINED || module->is_greenlet)
        rule->kind = RULE_OUTERMOST;
    else if (entry.is_signal_frame)
        rule->kind = RULE_SIGNAL;
    else if (table_may_lag(walk->memory, module->image.unwind_index, &entry, pc) &&
             untabled_is_sure(walk->space, walk->memory, pc))
        rule->kind = RULE_NO_TABLE;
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
    return take_return_address(memory, registers);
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

static bool step_full(const struct walk *walk, uintptr_t pc, bool is_return_address,
                      struct registers *registers)
{
    const struct module *module = walk->space->find_module(walk->context, pc);
    struct unwind_entry entry;
    if (!module || !eh_frame_find(walk->memory, module->image.unwind_index, pc, &entry))
        return false;
    for (int i = 0; HAS_LINK_REGISTER && is_return_address && i < REGISTER_COUNT; i++)
        if (!is_followed((uint64_t)i))
            registers->value[i] = UNKNOWN_REGISTER;
    const struct registers callee = *registers;
    uintptr_t end = 0;
    if (!recover(walk->memory, &entry.row.frame_address,
                 callee.value[entry.row.frame_register % REGISTER_COUNT], &callee, &end))
        return false;
    registers->value[REGISTER_SP] = end;
    for (int i = 0; i < REGISTER_COUNT; i++)
        if (!recover(walk->memory, &entry.row.saved[i], end, &callee, &registers->value[i]))
            return false;
    bool has_pc = !HAS_LINK_REGISTER || entry.row.saved[REGISTER_PC].kind != LOCATION_UNCHANGED;
    return has_pc || take_return_address(walk->memory, registers);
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
        return step_simple(walk->memory, rule, registers) &&
               is_above_frame(registers->value[REGISTER_SP], sp, is_return_address);
    case RULE_FULL:
        return step_full(walk, pc, is_return_address, registers) &&
               registers->value[REGISTER_SP] >= sp;
    case RULE_SIGNAL: /* The handler may have had a stack of its own, anywhere. */
        return step_full(walk, pc, is_return_address, registers);
    case RULE_SIGNAL_RETURN: return step_out_of_handler(walk->memory, registers);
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

static struct plain_step plain_step_of(struct rule rule)
{
    struct plain_step plain = {.kind = STEP_INTRICATE,
                               .frame_offset = rule.frame_offset,
                               .fp_saved_at_word = rule.saved_at_word[FP_AMONG_SAVED]};
#if HAS_LINK_REGISTER
    plain.pc_saved_at_word = rule.saved_at_word[LR_AMONG_SAVED];
#else
    plain.pc_saved_at_word = RETURN_ADDRESS_OFFSET / 8;
#endif
    if (rule.kind == RULE_OUTERMOST)
        plain.kind = STEP_LAST;
    else if (rule.kind == RULE_SIMPLE && rule.frame_register == REGISTER_SP)
        plain.kind = STEP_FROM_SP;
    else if (rule.kind == RULE_SIMPLE && rule.frame_register == REGISTER_FP)
        plain.kind = STEP_FROM_FP;
    return plain;
}

struct plain_step unwind_plain_step(struct address_space *space, void *context,
                                    struct memory *memory, uintptr_t pc)
{
    struct rule rule;
    find_rule(&(struct walk){space, context, memory}, pc, &rule);
    return rule.kind == RULE_NO_TABLE ? untabled_plain_step(space, memory, pc + 1, false)
                                      : plain_step_of(rule);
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

static bool is_of_signal(const struct rule *rule)
{
    return rule->kind == RULE_SIGNAL || rule->kind == RULE_SIGNAL_RETURN;
}

/* Where a link does not end its frame, it leads to a caller whose stack pointer is only known not
 * to lie lower. The caller's own link may then tell where its frame ends. */
static bool settle_sp(const struct walk *walk, const struct rule *rule, struct registers *registers)
{
    uintptr_t *value = registers->value;
    struct plain_step plain =
        lacks_table(rule) ? untabled_plain_step(walk->space, walk->memory, value[REGISTER_PC],
                                                rule->kind == RULE_GENERATED)
                          : plain_step_of(*rule);
    if (plain.kind == STEP_FROM_FP || plain.kind == STEP_LAST)
        return true;
    uintptr_t sp = plain_step_sp_by_link(plain, value[REGISTER_FP]);
    if (!sp || sp - value[REGISTER_SP] >= LARGEST_UNTABLED_FRAME)
        return false;
    value[REGISTER_SP] = sp;
    return true;
}

static const size_t NO_FRAME = SIZE_MAX;

/* Returns the frame whose table led to no caller, or NO_FRAME. That of `distrusted` is not used. */
static size_t walk_frames(const struct walk *walk, struct registers registers,
                          bool is_return_address, size_t distrusted, struct native_stack *stack)
{
    size_t first = stack->count, by_table = NO_FRAME, first_gap = NO_FRAME, first_doubt = NO_FRAME;
    bool is_sp_low = false;
    stack->is_complete = false;
    while (stack->count < stack->capacity && registers.value[REGISTER_PC] >= SMALLEST_PAGE) {
        /* A call can be a function's last instruction, so its return address is not its own. */
        uintptr_t pc = registers.value[REGISTER_PC] - is_return_address;
        struct rule rule;
        find_rule(walk, pc, &rule);
        /* Hand-written assembly often has wrong tables. Stop before inventing a caller. */
        if (is_return_address && stack->count > first && !rule.follows_call &&
            !is_of_signal(&rule)) {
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
        if (HAS_LINK_REGISTER && is_sp_low && settle_sp(walk, &rule, &registers)) {
            is_sp_low = false;
            frame[-1].stack_end = registers.value[REGISTER_SP];
        }
        by_table =
            (rule.kind == RULE_SIMPLE || rule.kind == RULE_FULL) && !is_sp_low ? index : NO_FRAME;
        const struct untabled_frame untabled = {walk->space, walk->memory, is_return_address,
                                                rule.kind == RULE_GENERATED};
        enum untabled_step found;
        if (lacks_table(&rule) || index == distrusted || (HAS_LINK_REGISTER && is_sp_low))
            found = untabled_step(untabled, index != distrusted, &registers, &is_sp_low);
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
        is_return_address =
            !is_of_signal(&rule) && !(rule.kind == RULE_GO && go_interrupts_caller(rule.go_kind));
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
