#include "outside/go_locks.h"

#include "outside/precedence.h"
#include "outside/sampled_waits.h"
#include "outside/walk.h"
#include "walk/unwind/go.h"

#include <stdlib.h>

enum { ROOT_COUNT = 251, LARGEST_ROOT = 128, MOST_WAITERS = 1 << 17, MOST_MISFITS = 100 };
/* A goroutine that was woken is in no table, and waits on until it runs. So one that has been seen
 * there is looked at for a while longer. */
enum { WATCH_TIME = 1000000000 };

/* These follow the runtime's semaRoot, sudog and g. */
struct root {
    uintptr_t lock, tree; /* Each root fills a cache line. */
};

struct waiter {
    uintptr_t goroutine, left, right, semaphore;
    uintptr_t semaphore_again; /* from Go 1.26, which moves the rest by a word */
    uintptr_t unused[3];
    uintptr_t next_before_1_26, next;
};

struct goroutine {
    uintptr_t stack_low, stack_high, unused[5];
    uintptr_t sp, pc; /* The first is 0 while it runs. */
};

struct watched {
    struct watched *next, *next_in_bucket;
    uintptr_t address, semaphore;
    uint64_t listed_at; /* in the table */
    uint64_t digest;    /* of its stack, when that was last walked */
    uint64_t stack, resource;
    uint64_t start; /* of its wait, or 0 */
    int tid;
};

struct go_locks {
    struct go_table table;
    struct go_array roots; /* all 0 if they cannot be found */
    struct go_function park;
    uint64_t polled_at;
    unsigned misfits;
    struct watched *watched, *buckets[1 << 12];
};

/* The first variable whose address semacquire1 takes. */
static struct go_array find_roots(struct memory *memory, const struct module *module)
{
    struct go_function function;
    if (!go_function_named(memory, &module->go, "runtime.semacquire1", &function))
        return (struct go_array){0};
    for (uintptr_t at = function.entry; at < function.end; at += GO_INSTRUCTION_UNIT) {
        const uint8_t *code = memory_view(memory, at, ARRAY_LOAD_BYTES);
        struct go_array array = code ? loaded_array(code, at) : (struct go_array){0};
        if (array.address >= module->image.data_start && array.entry_bytes >= sizeof(struct root) &&
            array.entry_bytes <= LARGEST_ROOT &&
            array.address + ROOT_COUNT * array.entry_bytes <= module->image.end)
            return array;
    }
    return (struct go_array){0};
}

static struct go_locks *prepare(struct target *target)
{
    struct go_locks *locks = calloc(1, sizeof *locks);
    struct memory *memory = target_begin_walk(target, NULL);
    for (size_t i = 0; locks && i < target->mapping_count; i++) {
        const struct module *module = &target->mappings[i].module;
        if (!module->go.start || module->go.start == locks->table.start)
            continue;
        if (locks->table.start) {
            notice_once(NOTICE_GO_LOCKS);
            break;
        }
        locks->table = module->go;
        if (go_function_named(memory, &module->go, "runtime.gopark", &locks->park))
            locks->roots = find_roots(memory, module);
    }
    if (locks && !locks->roots.address)
        notice_once(NOTICE_GO_LOCKS);
    return locks;
}

static struct watched **place_of(struct go_locks *locks, uintptr_t goroutine)
{
    struct watched **link = &locks->buckets[mix(goroutine) % COUNT_OF(locks->buckets)];
    while (*link && (*link)->address != goroutine)
        link = &(*link)->next_in_bucket;
    return link;
}

static void watch(struct go_locks *locks, const struct waiter *waiter, uint64_t time)
{
    struct watched **link = place_of(locks, waiter->goroutine);
    if (!*link) {
        if (!(*link = calloc(1, sizeof **link)))
            return;
        **link = (struct watched){.next = locks->watched, .address = waiter->goroutine};
        locks->watched = *link;
    }
    if ((*link)->semaphore != waiter->semaphore)
        (*link)->digest = 0;
    (*link)->semaphore = waiter->semaphore;
    (*link)->listed_at = time;
}

/* A root has a tree of semaphores, and each of those a list of waiters. They change while they are
 * read, so a waiter counts only if its semaphore belongs to this root. Returns whether any did. */
static bool list_waiters(struct target *target, struct go_locks *locks, size_t root, uintptr_t tree,
                         uint64_t time)
{
    uintptr_t pending[256] = {tree};
    size_t count = 1;
    bool is_any = false;
    for (size_t visited = 0; count && visited < MOST_WAITERS; visited++) {
        struct waiter waiter;
        if (!memory_read(target_begin_walk(target, NULL), pending[--count], &waiter,
                         sizeof waiter) ||
            !waiter.semaphore || waiter.semaphore / 8 % ROOT_COUNT != root)
            continue;
        is_any = true;
        const struct watched *known = *place_of(locks, waiter.goroutine);
        if (known && known->listed_at == time)
            continue;
        watch(locks, &waiter, time);
        const uintptr_t links[] = {
            waiter.left, waiter.right,
            waiter.semaphore_again == waiter.semaphore ? waiter.next : waiter.next_before_1_26};
        for (size_t i = 0; i < COUNT_OF(links); i++)
            if (links[i] && count < COUNT_OF(pending))
                pending[count++] = links[i];
    }
    return is_any;
}

static void read_table(struct target *target, struct go_locks *locks, uint64_t time)
{
    static uint8_t roots[ROOT_COUNT * LARGEST_ROOT];
    size_t root_bytes = locks->roots.entry_bytes;
    if (!memory_read(target_begin_walk(target, NULL), locks->roots.address, roots,
                     ROOT_COUNT * root_bytes))
        return;
    bool has_trees = false, has_waiters = false;
    for (size_t i = 0; i < ROOT_COUNT; i++) {
        struct root root;
        memcpy(&root, roots + i * root_bytes, sizeof root);
        has_trees |= root.tree != 0;
        has_waiters |= root.tree && list_waiters(target, locks, i, root.tree, time);
    }
    /* As it would be if a later Go had changed its structs. */
    locks->misfits = has_trees && !has_waiters ? locks->misfits + 1 : 0;
    if (locks->misfits > MOST_MISFITS)
        notice_once(NOTICE_GO_LOCKS);
}

/* Of a parked goroutine's innermost frames; or 0 if it is not parked. */
static uint64_t look_at(struct target *target, const struct go_locks *locks, uintptr_t address,
                        struct registers *registers, struct stack_copy *copy)
{
    enum { MOST_BYTES = 4096 };
    struct memory *memory = target_begin_walk(target, NULL);
    struct goroutine goroutine;
    if (!memory_read(memory, address, &goroutine, sizeof goroutine) ||
        goroutine.pc < locks->park.entry || goroutine.pc >= locks->park.end ||
        goroutine.sp < goroutine.stack_low || goroutine.sp >= goroutine.stack_high)
        return 0;
    *registers = (struct registers){{0}};
    registers->value[REGISTER_FP] = UNKNOWN_REGISTER;
    registers->value[REGISTER_SP] = goroutine.sp;
    registers->value[REGISTER_PC] = goroutine.pc;
    size_t size = goroutine.stack_high - goroutine.sp;
    size = size < MOST_BYTES ? size : MOST_BYTES;
    const void *bytes = memory_view(memory, goroutine.sp, size);
    *copy = (struct stack_copy){.start = goroutine.sp, .size = size, .bytes = bytes};
    return bytes ? digest_add(digest_of(bytes, size), goroutine.sp) | 1 : 0;
}

static bool step_to_caller(struct memory *memory, const struct go_table *table,
                           struct registers *registers, struct go_function *caller)
{
    struct go_rule rule;
    return go_find_rule(memory, table, registers->value[REGISTER_PC] - 1, &rule) &&
           go_step(memory, table, rule, true, registers) &&
           go_function_at(memory, table, registers->value[REGISTER_PC] - 1, caller);
}

/* Where in its lock the semaphore lies that a goroutine is parked on; or 0 if that is no lock's. */
static size_t offset_in_lock(struct memory *memory, const struct go_table *table,
                             struct registers registers)
{
    enum { OF_MUTEX = 4, OF_WRITERS = 8, OF_READERS = 12 };
    struct go_function acquire, purpose, user;
    char name[64];
    if (!step_to_caller(memory, table, &registers, &acquire) ||
        !go_function_is(memory, &acquire, "runtime.semacquire1") ||
        !step_to_caller(memory, table, &registers, &purpose) ||
        !memory_string(memory, purpose.name, name, sizeof name) || !strstr(name, "Mutex") ||
        !step_to_caller(memory, table, &registers, &user))
        return 0;
    memory_string(memory, user.name, name, sizeof name);
    if (strstr(name, "sync.(*Mutex).lockSlow"))
        return OF_MUTEX;
    return strcmp(name, "sync.(*RWMutex).Lock") == 0 ? OF_WRITERS : OF_READERS;
}

static uint64_t task_of(const struct process *process, const struct watched *watched)
{
    return mix(mix(watched->address) + process->id) >> 2 | 1ul << 62;
}

static void end_wait(const struct process *process, struct watched *watched, uint64_t time)
{
    if (watched->start)
        spool_write(&writer, &(struct wait_end_record){
                                 .type = RECORD_WAIT_END,
                                 .outcome = WAIT_ACQUIRED,
                                 .is_sampled = true,
                                 .context = (uint32_t)watched->tid,
                                 .timestamp = time > watched->start ? time : watched->start,
                                 .began_at = watched->start,
                                 .task = task_of(process, watched)});
    watched->start = 0;
}

static void begin_wait(const struct process *process, struct watched *watched, uint64_t time)
{
    watched->start = time;
    const struct {
        struct wait_record wait;
        struct wait_object_record object;
    } records = {
        .wait = {.type = RECORD_WAIT,
                 .primitive = WAIT_FUTEX_LOCK,
                 .is_sampled = true,
                 .context = (uint32_t)watched->tid,
                 .timestamp = time,
                 .stack = watched->stack,
                 .channel = watched->resource},
        .object = {.type = RECORD_WAIT_OBJECT,
                   .resource = watched->resource,
                   .task = task_of(process, watched)},
    };
    spool_write_all(&writer, &records, sizeof records / RECORD_BYTES);
}

static struct {
    struct go_locks *locks;
    uintptr_t goroutine;
    uint64_t digest;
} being_walked;

static bool has_stood_still(struct thread *thread)
{
    return look_at(&thread->process->target, being_walked.locks, being_walked.goroutine,
                   &(struct registers){{0}}, &(struct stack_copy){0}) == being_walked.digest;
}

/* One that is in no table has been woken, and is taken to wait for what the last did that stood in
 * the same place. */
static uint64_t resource_of(struct thread *thread, const struct watched *watched, size_t offset,
                            uint64_t stack, bool is_listed)
{
    static struct cache by_stack;
    uint64_t key = cache_key(mix(stack + thread->process->id)), resource = 0;
    if (!is_listed) {
        cache_get(&by_stack, key, &resource, sizeof resource);
        return stack == watched->stack ? watched->resource : resource;
    }
    resource = sampled_wait_resource(thread, watched->semaphore - offset);
    cache_put(&by_stack, key, &resource, sizeof resource);
    return resource;
}

static void sample(struct thread *leader, struct go_locks *locks, struct watched *watched,
                   uint64_t since, bool is_listed)
{
    struct process *process = leader->process;
    struct registers registers;
    struct stack_copy copy;
    uint64_t digest = look_at(&process->target, locks, watched->address, &registers, &copy);
    if (digest && digest == watched->digest)
        return;
    watched->digest = digest;
    /* Since the table was read, it may have gone on to wait for another. */
    is_listed = is_listed && digest &&
                memmem(copy.bytes, copy.size, &watched->semaphore, sizeof watched->semaphore);
    process->target.copy = &copy; /* It may have run on since. */
    size_t offset = digest ? offset_in_lock(&process->target.memory, &locks->table, registers) : 0;
    process->target.copy = NULL;
    if (!offset) {
        end_wait(process, watched, since);
        return;
    }
    registers.value[REGISTER_PC]--; /* into the call, as in any caller */
    struct thread *thread = walk_find_caller_of_go(leader, &registers);
    being_walked = (typeof(being_walked)){locks, watched->address, digest};
    uint64_t stack = thread ? walk_still(thread, &registers, has_stood_still).stack : 0;
    if (!stack) { /* It was waiting a moment ago, so any wait that it has goes on. */
        watched->digest = 0;
        return;
    }
    uint64_t resource = resource_of(thread, watched, offset, stack, is_listed);
    if (stack != watched->stack || resource != watched->resource)
        end_wait(process, watched, since);
    if (watched->start || !resource)
        return;
    watched->stack = stack;
    watched->resource = resource;
    watched->tid = thread->tid;
    begin_wait(process, watched, since);
}

static void poll_process(struct thread *leader, struct go_locks *locks)
{
    uint64_t time = now(), since = locks->polled_at ? time - (time - locks->polled_at) / 2 : time;
    locks->polled_at = time;
    read_table(&leader->process->target, locks, time);
    for (struct watched **link = &locks->watched, *each; (each = *link);) {
        sample(leader, locks, each, since, each->listed_at == time);
        if (each->start || time - each->listed_at < WATCH_TIME) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        *place_of(locks, each->address) = each->next_in_bucket;
        free(each);
    }
}

void go_locks_poll(void)
{
    enum { REST = 8, SMOOTHING = 16 };
    static uint64_t next_pass, usual_cost;
    if (!(settings.methods & METHOD_CONTENTION) || now() < next_pass)
        return;
    uint64_t before = 0;
    for (struct process *process = processes; process; process = process->next) {
        struct thread *leader = process->target.has_go ? thread_find(process->pid) : NULL;
        if (!leader || leader->process != process)
            continue;
        if (leader->exited_at) {
            go_locks_end(process, leader->exited_at);
            continue;
        }
        process->go_locks = process->go_locks ? process->go_locks : prepare(&process->target);
        before = before ? before : thread_cpu_time(0, CPU_EXACT);
        if (process->go_locks && process->go_locks->roots.address)
            poll_process(leader, process->go_locks);
    }
    if (!before)
        return;
    /* A poll that only gets a processor when the program has left one would find too many waits. */
    if (!next_pass)
        ask_to_go_first();
    /* So would a longer rest after each poll that found some. */
    uint64_t cost = thread_cpu_time(0, CPU_EXACT) - before;
    usual_cost = (usual_cost * (SMOOTHING - 1) + cost) / SMOOTHING;
    next_pass = now() + REST * usual_cost;
}

void go_locks_end(struct process *process, uint64_t time)
{
    for (struct watched *each = process->go_locks ? process->go_locks->watched : NULL, *next; each;
         each = next) {
        next = each->next;
        end_wait(process, each, time);
        free(each);
    }
    free(process->go_locks);
    process->go_locks = NULL;
}
