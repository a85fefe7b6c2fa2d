/* Two sources, because neither signals a thread that is inside a system call:
 *   - a perf event that counts the thread's time and fires only in user mode, at any rate;
 *   - a timer on the thread's CPU clock, which fires on return to user mode after a kernel tick.
 * The first carries user time and the second system time, or all of it where perf is denied.
 *
 * At a rate far below the kernel's tick the timer alone serves, and fires once in a period. A perf
 * event would cost the program something at each context switch, and every tick a signal.
 *
 * Unless a rate was asked for, the perf event's period grows as the thread's samples pile up: its
 * interrupt is most of the cost. The event stays, because ticks alone miss code that runs in step
 * with them, or that gives its processor away between two. */

#include "agent/method.h"
#include "agent/capture/processor_speed.h"
#include "agent/capture/python.h"
#include "agent/capture/stack.h"
#include "agent/capture/thread_facts.h"
#include "agent/methods.h"
#include "agent/pause.h"
#include "methods/cpu/callers.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>

enum {
    MOST_EVENTS = 1024, /* Each is a mapping, and a process may have only so many. */
    SHORTEST_PERIOD = 10000,
    FRAME_COST = 25, /* nanoseconds, roughly */
    SHORTEST_SPARSE_PERIOD = 40000000,
    CLOCK_INTERVAL = 10000000,
    NAME_INTERVAL = 50000000,
    SAMPLES_IN_STEP = 2000,
};

static const struct step {
    uint64_t periods;
    uint8_t flag;
} STEPS[] = {
    {1, 0}, {2, SAMPLE_TWO_PERIODS}, {4, SAMPLE_FOUR_PERIODS}, {16, SAMPLE_SIXTEEN_PERIODS}};

static THREAD_LOCAL struct sampler {
    bool is_running, is_yielded, is_first_period, is_held_up, is_step_refused;
    void *event;
    size_t step; /* the event's */
    uint64_t period, started_at;
    uint64_t ticks_all, ticks_system, periods_since_tick;
    uint64_t carried, walk_debt;
    uint64_t last_registers, held_up_registers;
    int64_t next_clock, next_names;
} sampler;

/* Outlasts the sampler, which stops and starts whenever the program borrows the signal. */
static THREAD_LOCAL struct pile {
    uint32_t thread_id; /* It has another in each process, and in each recording. */
    uint64_t samples;
} pile;

static _Atomic int open_events;
static const char timer_cookie;

/* Memory looks at every tick, unless it is to be left on. */
static bool is_sparse(void)
{
    return settings.period >= SHORTEST_SPARSE_PERIOD &&
           (settings.is_endless || !method_is_on(METHOD_MEMORY));
}

static void unmap_event(void *event)
{
    if (event) {
        SYSCALL(SYS_munmap, event, page_bytes());
        open_events--;
    }
}

static void free_event(struct thread *thread)
{
    unmap_event(atomic_exchange(&thread->event, NULL));
}

static void free_timer(struct thread *thread)
{
    int timer = atomic_exchange(&thread->timer_plus_one, 0) - 1;
    if (timer >= 0)
        SYSCALL(SYS_timer_delete, timer);
}

static void close_event(void)
{
    sampler.event = NULL;
    if (this_thread)
        free_event(this_thread);
}

static bool start_signals(long descriptor)
{
    struct f_owner_ex owner = {F_OWNER_TID, this_thread->tid};
    return SYSCALL(SYS_fcntl, descriptor, F_SETOWN_EX, &owner) == 0 &&
           SYSCALL(SYS_fcntl, descriptor, F_SETSIG, AGENT_SIGNAL) == 0 &&
           SYSCALL(SYS_fcntl, descriptor, F_SETFL, O_ASYNC) == 0 &&
           SYSCALL(SYS_ioctl, descriptor, PERF_EVENT_IOC_ENABLE, 0) == 0;
}

/* The mapping keeps the event alive, so the program has no descriptor of ours to close. Another
 * period therefore takes another event. If that is refused, the thread keeps the one it has. */
static bool open_event(uint64_t period)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .sample_period = period,
                                         .disabled = 1,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
    bool has_room = sampler.event || open_events < MOST_EVENTS;
    long descriptor =
        method_is_on(METHOD_CPU) && settings.may_use_perf && has_room
            ? SYSCALL(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)
            : -1;
    if (descriptor < 0)
        return false;
    void *event =
        mapping_or_null(SYSCALL(SYS_mmap, 0, page_bytes(), PROT_READ, MAP_SHARED, descriptor, 0));
    open_events += event != NULL;
    bool is_open = event && start_signals(descriptor);
    SYSCALL(SYS_close, descriptor);
    if (!is_open) {
        unmap_event(event);
        return false;
    }
    unmap_event(atomic_exchange(&this_thread->event, event));
    sampler.event = event;
    sampler.period = period;
    return true;
}

/* A little off the round figure, which would keep step with the kernel's tick and with programs. */
static uint64_t period_at(size_t step)
{
    return (settings.period - settings.period / 317) * STEPS[step].periods;
}

static uint64_t steady_period(void)
{
    return period_at(sampler.step);
}

static size_t due_step(void)
{
    size_t step = pile.samples / SAMPLES_IN_STEP;
    return step < COUNT_OF(STEPS) ? step : COUNT_OF(STEPS) - 1;
}

/* Spread evenly over the period, so threads that live for less than one still get their share. */
static uint64_t first_period(void)
{
    /* Multiples of the golden ratio fill the gaps that the earlier ones left. The first is a half.
     */
    uint64_t fraction = spool_count_sampler() * GOLDEN_MULTIPLIER + UINT64_MAX / 2;
    uint64_t period = hash_scale(fraction, steady_period());
    return period > SHORTEST_PERIOD ? period : SHORTEST_PERIOD;
}

static struct timespec as_timespec(uint64_t time)
{
    enum { SECOND = 1000000000 };
    return (struct timespec){.tv_sec = (time_t)(time / SECOND), .tv_nsec = (long)(time % SECOND)};
}

static void open_timer(int clock, uint64_t first, uint64_t interval)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = AGENT_SIGNAL,
                             .sigev_value.sival_ptr = (void *)&timer_cookie};
    event._sigev_un._tid = this_thread->tid;
    const struct itimerspec times = {.it_interval = as_timespec(interval),
                                     .it_value = as_timespec(first)};
    int timer;
    if (SYSCALL(SYS_timer_create, clock, &event, &timer) == 0) {
        SYSCALL(SYS_timer_settime, timer, 0, &times);
        this_thread->timer_plus_one = timer + 1;
    } else if (method_is_on(METHOD_CPU))
        process_notice(NOTICE_NO_TIMER);
}

static void start_timer(void)
{
    sampler.ticks_all = thread_cpu_time(0, TICKS_ALL);
    sampler.ticks_system = sampler.ticks_all - thread_cpu_time(0, TICKS_USER);
    /* On the exact clock, short threads would lose what falls due after their last tick. */
    if (is_sparse())
        open_timer(thread_clock(0, TICKS_ALL), first_period(), steady_period());
    else /* Shorter than any tick, so that every tick fires. */
        open_timer(CLOCK_THREAD_CPUTIME_ID, SHORTEST_PERIOD, SHORTEST_PERIOD);
}

/* The handler changes the same state, so it must not run meanwhile. */
static uint64_t block_agent_signal(void)
{
    uint64_t set = 1ul << (AGENT_SIGNAL - 1), previous = 0;
    SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &set, &previous, KERNEL_SIGSET_BYTES);
    return previous;
}

static void start(void)
{
    if (sampler.is_running)
        return;
    uint64_t mask = block_agent_signal();
    if (sampler.is_yielded && method_is_on(METHOD_CPU))
        thread_record_own_clock(CLOCK_PLAIN);
    if (pile.thread_id != this_thread->id)
        pile = (struct pile){.thread_id = this_thread->id};
    sampler = (struct sampler){.is_running = true, .is_first_period = true, .step = due_step()};
    start_timer();
    if (!is_sparse())
        open_event(first_period());
    sampler.started_at = thread_cpu_time(0, CPU_EXACT);
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, KERNEL_SIGSET_BYTES);
}

static void stop(void)
{
    if (!sampler.is_running)
        return;
    sampler.is_running = false;
    atomic_signal_fence(memory_order_seq_cst);
    close_event();
    if (this_thread)
        free_timer(this_thread);
}

/* A thread that is blocked would keep its own for as long. */
static void stop_all(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next) {
        free_event(thread);
        free_timer(thread);
    }
}

/* The thread goes unsampled until it starts again, and the clock tells for how long. */
static void yield(void)
{
    sampler.is_yielded = true;
    if (is_recording() && method_is_on(METHOD_CPU) && !spool_is_closed() && process_owns_memory())
        thread_record_own_clock(CLOCK_STOPS_SAMPLER);
}

/* A sample that is pending belongs to the handler, and not to the code that it will interrupt. */
static void note_held_up(void)
{
    uint64_t pending = 0;
    if (sampler.is_running && is_recording())
        SYSCALL(SYS_rt_sigpending, &pending, KERNEL_SIGSET_BYTES);
    if (pending & 1ul << (AGENT_SIGNAL - 1))
        sampler.is_held_up = true;
}

static void forget(void)
{
    sampler = (struct sampler){0};
    open_events = 0;
    for (struct thread *thread = threads; thread; thread = thread->next) {
        thread->event = NULL;
        thread->timer_plus_one = 0;
    }
}

/* The time that a perf signal stands for. */
static uint64_t weigh_period(void)
{
    if (!sampler.is_first_period)
        return sampler.period;
    /* If the first expiry fell in the kernel, this is a repeat of that short period. */
    uint64_t first = sampler.period, elapsed = thread_cpu_time(0, CPU_EXACT) - sampler.started_at;
    sampler.is_first_period = false;
    close_event();
    open_event(steady_period());
    return elapsed < 2 * first ? steady_period() : first;
}

/* Only just after the event has fired, so that no part of a period is lost with it. */
static void follow_pile(void)
{
    size_t step = due_step();
    if (step == sampler.step || !sampler.event || sampler.is_step_refused)
        return;
    if (open_event(period_at(step)))
        sampler.step = step;
    else
        sampler.is_step_refused = true;
}

static uint64_t tick_length(void)
{
    enum { SHORTEST_TICK = 1000000, LONGEST_TICK = 10000000 };
    static _Atomic uint64_t known;
    if (!known) {
        struct timespec tick = {0};
        SYSCALL(SYS_clock_getres, CLOCK_MONOTONIC_COARSE, &tick);
        known = nanoseconds(tick) < SHORTEST_TICK ? LONGEST_TICK : nanoseconds(tick);
    }
    return known;
}

/* The first came after a random part of a period. */
static uint64_t weigh_sparse_tick(const siginfo_t *info)
{
    uint64_t before = sampler.started_at;
    sampler.started_at = thread_cpu_time(0, CPU_EXACT);
    if (!sampler.is_first_period)
        return sampler.started_at - before;
    sampler.is_first_period = false;
    /* On a busy machine some code meets few ticks, so their count must not set the pace. */
    free_timer(this_thread);
    open_timer(CLOCK_THREAD_CPUTIME_ID, steady_period(), steady_period());
    return steady_period() * (1 + (uint64_t)info->si_overrun);
}

/* The time that a tick stands for. */
static uint64_t weigh_tick(const siginfo_t *info, uint8_t *flags)
{
    uint64_t all = thread_cpu_time(0, TICKS_ALL), user = thread_cpu_time(0, TICKS_USER);
    /* A second tick between the two readings can put user time ahead. */
    uint64_t system = all > user + sampler.ticks_system ? all - user : sampler.ticks_system;
    uint64_t new_all = all - sampler.ticks_all, new_system = system - sampler.ticks_system;
    uint64_t weight = sampler.event ? new_system : new_all;
    *flags = sampler.event ? SAMPLE_SYSTEM : SAMPLE_TICK;
    /* Each tick in user mode signals at once, so more than two mean that the signal was blocked. */
    uint64_t most_user_time = tick_length() * 5 / 2;
    if (is_sparse()) {
        weight = weigh_sparse_tick(info);
        if (info->si_overrun && new_all > new_system + most_user_time + steady_period())
            *flags |= SAMPLE_HELD_UP;
    } else if (new_all > new_system + most_user_time) {
        *flags |= SAMPLE_HELD_UP;
        weight = new_all > sampler.periods_since_tick ? new_all - sampler.periods_since_tick : 0;
    }
    sampler.ticks_all = all;
    sampler.ticks_system = system;
    sampler.periods_since_tick = 0;
    return weight;
}

static uint64_t digest_registers(const struct registers *registers)
{
    uint64_t digest = 0;
    for (int i = 0; i < REGISTER_COUNT; i++)
        digest = digest * 31 + registers->value[i];
    return digest;
}

static void record_sample(const struct registers *registers, uint64_t weight, uint8_t flags)
{
    struct thread *thread = this_thread;
    struct lane *lane = lane_borrow();
    if (!lane)
        return;
    bool has_stack = !is_paused() && !(flags & SAMPLE_HELD_UP);
    struct sample_record sample = {.type = RECORD_SAMPLE,
                                   .flags = flags,
                                   .cpu = (int16_t)sched_getcpu(),
                                   .context = thread->context,
                                   .timestamp = now(),
                                   .stack = has_stack ? capture_stack(lane, thread, registers) : 0,
                                   .weight = weight};
    if (has_stack && lane->python.count)
        callers_note_sample(lane);
    else if (has_stack)
        callers_link_sample(lane, &sample);
    if (has_stack && flags & (SAMPLE_TICK | SAMPLE_SYSTEM))
        methods_note_sample(sample.stack, sample.context);
    if (!method_is_on(METHOD_CPU)) {
        lane_return(lane);
        return;
    }
    if (python_thread_is_collecting(lane, thread))
        sample.flags |= SAMPLE_COLLECTING;
    spool_write(&lane->writer, &sample);
    uint64_t turn =
        method_is_on(METHOD_WALL) && lane->python.count
            ? python_loop_turn((struct python_reader){own_python, lane->memory}, &lane->python)
            : 0;
    if (turn) {
        spool_write(&lane->writer, &(struct loop_turn_record){.type = RECORD_LOOP_TURN,
                                                              .tid = thread->tid,
                                                              .timestamp = sample.timestamp,
                                                              .turn = turn});
        pile.samples = 0; /* A loop's stalls are timed by its samples, so it keeps the full rate. */
    }
    sampler.walk_debt = (lane->native.count + lane->python.count) * FRAME_COST;
    if (sample.timestamp >= sampler.next_clock) {
        sampler.next_clock = sample.timestamp + CLOCK_INTERVAL;
        thread_record_clock(lane, thread, CLOCK_PLAIN);
        const struct pace_record pace = measure_processor_speed();
        spool_write(&lane->writer, &pace);
    }
    if (sample.timestamp >= sampler.next_names) {
        sampler.next_names = sample.timestamp + NAME_INTERVAL;
        thread_record_names(lane, thread);
    }
    lane_return(lane);
}

/* Keeps walks of very deep stacks under a twentieth of the time by skipping signals. Their time
 * goes to the next sample, which is no likelier to be deep than any other. */
static bool must_skip(uint64_t *weight)
{
    uint64_t allowance = *weight / 20;
    if (sampler.walk_debt > allowance) {
        sampler.walk_debt -= allowance;
        sampler.carried += *weight;
        return true;
    }
    *weight += sampler.carried;
    sampler.carried = 0;
    return false;
}

static bool take_signal(const siginfo_t *info, const ucontext_t *context)
{
    bool is_tick = info->si_code == SI_TIMER && info->si_value.sival_ptr == &timer_cookie;
    if (!is_tick && info->si_code != POLL_IN)
        return false;
    if (!sampler.is_running || !is_recording())
        return true;
    spool_mind_deadline();
    if (spool_is_closed() || !(method_is_on(METHOD_CPU) || methods_want.samples)) {
        stop();
        return true;
    }
    struct registers registers;
    registers_from_signal(&registers, context);
    uint8_t flags = 0;
    uint64_t weight = is_tick ? weigh_tick(info, &flags) : weigh_period();
    uint64_t place = digest_registers(&registers), previous = sampler.last_registers;
    sampler.last_registers = is_tick ? 0 : place;
    sampler.periods_since_tick += is_tick ? 0 : weight;
    /* A signal from each source may have waited, and both arrive at one place. */
    if (sampler.is_held_up || place == sampler.held_up_registers)
        flags |= SAMPLE_HELD_UP;
    sampler.held_up_registers = sampler.is_held_up ? place : 0;
    sampler.is_held_up = false;
    /* The program has not moved since the last sample: this tick fell in our own signal. */
    if (flags == SAMPLE_SYSTEM && place == previous)
        return true;
    if (weight && (is_tick || flags & SAMPLE_HELD_UP || !must_skip(&weight)))
        record_sample(&registers, weight, is_tick ? flags : flags | STEPS[sampler.step].flag);
    if (!is_tick && settings.steps_down) {
        pile.samples += !is_paused();
        follow_pile();
    }
    return true;
}

static const struct method CPU = {.flag = METHOD_CPU | METHOD_MEMORY,
                                  .release_signal = start,
                                  .yield_signal = yield,
                                  .hold_signal = stop,
                                  .take_signal = take_signal,
                                  .end_masking_handler = note_held_up,
                                  .end_thread = stop,
                                  .forget_thread = forget,
                                  .forget_recording = stop_all};
REGISTER_METHOD(CPU);
