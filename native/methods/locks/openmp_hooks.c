/* A process may have several copies of libgomp and libomp, each with its own locks. An exported
 * hook would not know which one its caller was bound to. So each copy gets hooks of its own, which
 * replace the very addresses that the loader chose. */
#include "methods/locks/openmp_hooks.h"

#include "agent/capture/modules.h"
#include "agent/real.h"
#include "agent/rebind.h"
#include "base/order.h"
#include "base/own_memory.h"
#include "methods/locks/identity.h"
#include "methods/locks/wait.h"

/* Which argument is the lock. Without one, the runtime has a single lock of that kind. */
enum { NO_ARGUMENT = -1, ARGUMENT_COUNT = 4 };
/* It takes less than this to pass an `ordered` whose turn has come. */
enum { SHORTEST_TURN_WAIT = 20000 };

#define EACH_FUNCTION(DO, copy) \
    DO(copy, GOMP_critical_start, take, WAIT_OMP_CRITICAL, NO_ARGUMENT) \
    DO(copy, GOMP_critical_end, give, WAIT_OMP_CRITICAL, NO_ARGUMENT) \
    DO(copy, GOMP_critical_name_start, take, WAIT_OMP_CRITICAL, 0) \
    DO(copy, GOMP_critical_name_end, give, WAIT_OMP_CRITICAL, 0) \
    DO(copy, GOMP_atomic_start, take, WAIT_OMP_ATOMIC, NO_ARGUMENT) \
    DO(copy, GOMP_atomic_end, give, WAIT_OMP_ATOMIC, NO_ARGUMENT) \
    DO(copy, GOMP_ordered_start, take, WAIT_OMP_ORDERED, NO_ARGUMENT) \
    DO(copy, GOMP_ordered_end, give, WAIT_OMP_ORDERED, NO_ARGUMENT) \
    DO(copy, __kmpc_critical, take, WAIT_OMP_CRITICAL, 2) \
    DO(copy, __kmpc_critical_with_hint, take, WAIT_OMP_CRITICAL, 2) \
    DO(copy, __kmpc_end_critical, give, WAIT_OMP_CRITICAL, 2) \
    DO(copy, __kmpc_ordered, take, WAIT_OMP_ORDERED, NO_ARGUMENT) \
    DO(copy, __kmpc_end_ordered, give, WAIT_OMP_ORDERED, NO_ARGUMENT) \
    DO(copy, omp_set_lock, take, WAIT_MUTEX, 0) \
    DO(copy, omp_unset_lock, give, WAIT_MUTEX, 0) \
    DO(copy, omp_set_nest_lock, take, WAIT_MUTEX, 0) \
    DO(copy, omp_unset_nest_lock, give, WAIT_MUTEX, 0) \
    DO(copy, omp_set_lock_, take, WAIT_MUTEX, 0) \
    DO(copy, omp_unset_lock_, give, WAIT_MUTEX, 0) \
    DO(copy, omp_set_nest_lock_, take, WAIT_MUTEX, 0) \
    DO(copy, omp_unset_nest_lock_, give, WAIT_MUTEX, 0)
/* The waits in any further copy are sampled. */
#define EACH_COPY(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5)

#define ENUMERATE(copy, name, ...) FUNCTION_##name,
enum { EACH_FUNCTION(ENUMERATE, ) FUNCTION_COUNT };

/* Four words carry the arguments of each, and none returns anything. */
typedef void openmp_function(void *, void *, void *, void *);

struct hooked {
    openmp_function *real;
    enum primitive kind;
    int lock_argument;
    const void *single_lock; /* only an address that stands for it */
};

static const void *lock_of(const struct hooked *function, void *const arguments[ARGUMENT_COUNT])
{
    return function->lock_argument == NO_ARGUMENT ? function->single_lock
                                                  : arguments[function->lock_argument];
}

/* libomp's functions call each other, and may sleep through other hooks. */
static void call_alone(const struct hooked *function, void *const arguments[ARGUMENT_COUNT])
{
    wait_is_timed_by_caller = true;
    function->real(arguments[0], arguments[1], arguments[2], arguments[3]);
    wait_is_timed_by_caller = false;
}

static void begin(struct wait *wait, const void *lock, const struct frame_link *frame)
{
    int saved_errno = errno;
    wait->resource = identity_by_address((uintptr_t)lock);
    describe_native(wait->resource, lock);
    wait_begin(wait, frame);
    errno = saved_errno;
}

/* A critical section cannot be tried, and the runtimes spin before they sleep. So the whole call is
 * timed, and it was a wait if the lock had an owner, or was released meanwhile. */
__attribute__((noinline)) static void take(void *a, void *b, void *c, void *d,
                                           const struct hooked *function)
{
    if (wait_is_timed_by_caller || !waits_are_recorded()) {
        function->real(a, b, c, d);
        return;
    }
    void *const arguments[] = {a, b, c, d};
    const void *lock = lock_of(function, arguments);
    bool is_turn = function->kind == WAIT_OMP_ORDERED;
    struct wait wait = {.channel = private_channel(lock), .kind = function->kind};
    wait_announce(&wait);
    uint32_t releases = wait.channel.slot->releases;
    int owner = channel_owner(wait.channel);
    uint64_t entered_at = now();
    if (owner && owner != this_thread->tid) {
        wait.owner = owner;
        begin(&wait, lock, THIS_FRAME);
    }
    wait_hide_from_sampler(true);
    call_alone(function, arguments);
    if (!wait.start && (wait.channel.slot->releases != releases ||
                        (is_turn && now() - entered_at > SHORTEST_TURN_WAIT))) {
        wait.start = entered_at;
        begin(&wait, lock, THIS_FRAME);
    }
    wait_end(&wait, 0);
    wait_hide_from_sampler(false);
    if (!is_turn)
        channel_set_owner(wait.channel);
}

__attribute__((noinline)) static void give(void *a, void *b, void *c, void *d,
                                           const struct hooked *function)
{
    if (wait_is_timed_by_caller || !channels_stay_open()) {
        function->real(a, b, c, d);
        return;
    }
    void *const arguments[] = {a, b, c, d};
    const struct channel channel = private_channel(lock_of(function, arguments));
    channel_disown(channel);
    channel.slot->releases++;
    RELEASE(channel, (call_alone(function, arguments), 0));
}

#define COUNT_COPY(copy) +1
enum { MOST_COPIES = 0 EACH_COPY(COUNT_COPY) };
static struct hooked hooked[MOST_COPIES][FUNCTION_COUNT];

#define DEFINE_HOOK(copy, name, action, ...) \
    static void name##_in_##copy(void *a, void *b, void *c, void *d) \
    { \
        action(a, b, c, d, ORIGINAL(&hooked[copy][FUNCTION_##name])); \
    }
#define DEFINE_HOOKS(copy) EACH_FUNCTION(DEFINE_HOOK, copy)
EACH_COPY(DEFINE_HOOKS)

#define LIST_HOOK(copy, name, ...) name##_in_##copy,
#define LIST_HOOKS(copy) {EACH_FUNCTION(LIST_HOOK, copy)},
static openmp_function *const HOOKS[MOST_COPIES][FUNCTION_COUNT] = {EACH_COPY(LIST_HOOKS)};

#define DESCRIBE(copy, name, action, kind, lock_argument) {#name, kind, lock_argument},
static const struct {
    const char *name;
    enum primitive kind;
    int lock_argument;
} FUNCTIONS[] = {EACH_FUNCTION(DESCRIBE, )};

static bool choose_hooks_in(const struct image *image)
{
    static _Atomic bool is_choosing;
    static size_t copy;
    struct own_memory own;
    struct memory *memory = own_memory_begin(&own);
    uintptr_t sign_of_runtime = image_symbol(memory, image, FUNCTIONS[0].name);
    if (!sign_of_runtime || rebind_knows(sign_of_runtime) || atomic_exchange(&is_choosing, true))
        return false;
    bool has_room = copy < MOST_COPIES && !rebind_knows(sign_of_runtime);
    for (size_t i = 0; has_room && i < FUNCTION_COUNT; i++) {
        uintptr_t real = image_symbol(memory, image, FUNCTIONS[i].name);
        hooked[copy][i] = (struct hooked){.real = (openmp_function *)real,
                                          .kind = FUNCTIONS[i].kind,
                                          .lock_argument = FUNCTIONS[i].lock_argument,
                                          .single_lock = (char *)hooked[copy] + FUNCTIONS[i].kind};
        if (real)
            rebind_add(FUNCTIONS[i].name, real, (uintptr_t)HOOKS[copy][i]);
    }
    copy += has_room;
    is_choosing = false;
    return has_room;
}

bool openmp_choose_hooks(void)
{
    bool is_any_chosen = false;
    for (const struct link_map *link = _r_debug.r_map; find_definition(&link, FUNCTIONS[0].name);
         link = link->l_next)
        is_any_chosen |= choose_hooks_in(
            &(struct image){.bias = link->l_addr, .dynamic = (uintptr_t)link->l_ld});
    return is_any_chosen;
}

/* A runtime that dlopen brings is noticed as it starts its first worker, before any can wait. */
void openmp_note_new_thread(void *(*routine)(void *))
{
    struct lane *lane = channels_are_open ? lane_borrow() : NULL;
    if (!lane)
        return;
    const struct module *module = modules_find(lane, (uintptr_t)routine);
    const struct image image = module ? module->image : (struct image){0};
    lane_return(lane);
    if (image.dynamic && choose_hooks_in(&image))
        cutaway_bind_hooks();
}
