#include "outside/go_chain.h"

#include "spool/frame.h"
#include "walk/unwind/go.h"

static bool find_rule(struct target *target, uintptr_t pc, struct go_rule *rule)
{
    const struct module *module = target->space.find_module(target, pc);
    return module && go_find_rule(&target->memory, &module->go, pc, rule);
}

/* Whether the call that returns there leads to the frame's function, and that switches stacks. */
static bool calls_switch(struct target *target, uintptr_t return_address,
                         const struct native_frame *frame)
{
    const struct module *module = target->space.find_module(target, return_address);
    uintptr_t callee = module ? go_callee_before(&target->memory, return_address) : 0;
    struct go_rule rule;
    return callee && find_rule(target, callee, &rule) && rule.kind == GO_SWITCH &&
           frame->frame - frame->offset_in_function ==
               make_frame(FRAME_NATIVE, module->id, callee - module->image.bias);
}

void go_chain_complete(struct target *target, uintptr_t fp, struct return_addresses chain,
                       struct native_stack *stack)
{
    if (!stack->count)
        return;
    const struct native_frame *last = &stack->frames[stack->count - 1];
    size_t at = 0, count = stack->count;
    for (; at < chain.count && fp && fp != last->fp; at++)
        fp = memory_word(&target->memory, fp + offsetof(struct frame_link, fp));
    if (at == chain.count || !fp || !calls_switch(target, chain.items[at], last))
        return;
    for (struct go_rule rule; at < chain.count && count < stack->capacity &&
                              find_rule(target, chain.items[at] - 1, &rule);
         at++) {
        stack->frames[count] = (struct native_frame){0};
        if (!unwind_name_caller(&target->space, target, &target->memory, chain.items[at],
                                &stack->frames[count++]))
            return;
        if (rule.kind == GO_ROOT) {
            stack->count = count;
            stack->is_complete = true;
        }
        /* Beyond any other, a function without a link could be missing. */
        if (rule.kind != GO_PLAIN || !rule.frame_bytes)
            return;
    }
}
