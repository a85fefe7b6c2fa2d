#include "outside/sampled_waits.h"

#include "spool/futex.h"

static uint64_t last_end;

bool sampled_wait_is_wanted(const struct thread *thread, long call, const uintptr_t *arguments)
{
    bool is_timed_by_hook =
        thread->process->has_agent &&
        (int)spool_presence(thread->inner_tid)->waiting_tid == thread->inner_tid;
    return settings.methods & METHOD_CONTENTION && call == SYS_futex &&
           futex_is_wait((int)arguments[1]) && !is_timed_by_hook;
}

static void describe(struct thread *thread, uint64_t resource, uintptr_t address)
{
    static struct cache described;
    const struct target *target = &thread->process->target;
    if (!cache_add(&described, cache_key(resource)))
        return;
    for (size_t i = 0; i < target->mapping_count; i++) {
        const struct module *module = &target->mappings[i].module;
        if (module->id && address >= module->image.start && address < module->image.end) {
            write_native_resource_fact(
                &writer, (struct native_resource_fact){.resource = resource,
                                                       .module = module->id,
                                                       .address = address - module->image.bias});
            return;
        }
    }
}

uint64_t sampled_wait_resource(struct thread *thread, uintptr_t address)
{
    uint64_t resource = mix(mix(address) + thread->process->id);
    describe(thread, resource, address);
    return resource;
}

uint64_t sampled_wait_stack(const struct thread *thread, const struct registers *registers,
                            uintptr_t futex, uint64_t walked)
{
    static struct cache stacks;
    uint64_t place = mix(mix(registers->value[REGISTER_PC]) + registers->value[REGISTER_SP]);
    uint64_t key = cache_key(mix(mix(place + futex) + thread->id));
    if (walked)
        cache_put(&stacks, key, &walked, sizeof walked);
    else if (!cache_get(&stacks, key, &walked, sizeof walked))
        return 0;
    return walked;
}

void sampled_wait_begin(struct thread *thread, const uintptr_t *arguments, uint64_t stack,
                        uint64_t start, uint64_t seen_at)
{
    enum { NANOSECONDS_IN_MICROSECOND = 1000 };
    uintptr_t address = arguments[0];
    uint64_t resource = sampled_wait_resource(thread, address);
    start = start > request.start ? start : request.start;
    thread->sampled_wait = (struct sampled_wait){
        .start = start, .address = address, .expected = (uint32_t)arguments[2]};
    struct memory *memory = target_begin_walk(&thread->process->target, NULL);
    const struct {
        struct wait_record wait;
        struct wait_object_record object;
    } records = {
        .wait = {.type = RECORD_WAIT,
                 .primitive = WAIT_FUTEX,
                 .is_sampled = true,
                 .context = (uint32_t)thread->tid,
                 .timestamp = start,
                 .stack = stack,
                 .channel = resource},
        .object = {.type = RECORD_WAIT_OBJECT,
                   .operation = (uint16_t)arguments[1],
                   .expected = (uint32_t)arguments[2],
                   .resource = resource,
                   .word_before = futex_word_before(memory, address),
                   .seen_after = (uint32_t)((seen_at - start) / NANOSECONDS_IN_MICROSECOND)},
    };
    spool_write_all(&writer, &records, sizeof records / RECORD_BYTES);
}

void sampled_wait_end(struct thread *thread, uint64_t end)
{
    const struct sampled_wait wait = thread->sampled_wait;
    if (!wait.start)
        return;
    struct memory *memory = target_begin_walk(&thread->process->target, NULL);
    enum futex_word word = futex_word(memory, wait.address, wait.expected);
    spool_write(&writer, &(struct wait_end_record){
                             .type = RECORD_WAIT_END,
                             .outcome = word == WORD_UNKNOWN ? WAIT_INTERRUPTED : WAIT_ACQUIRED,
                             .is_sampled = true,
                             .word = word,
                             .context = (uint32_t)thread->tid,
                             .timestamp = end > wait.start ? end : wait.start,
                             .began_at = wait.start});
    thread->sampled_wait.start = 0;
    last_end = end;
}

uint64_t sampled_waits_last_end(void)
{
    return last_end;
}
