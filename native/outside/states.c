#include "outside/states.h"

#include "base/order.h"
#include "outside/blocked.h"
#include "outside/rota.h"
#include "outside/sampled_waits.h"
#include "outside/walk.h"
#include "walk/cpython/threads.h"

#include <errno.h>
#include <linux/futex.h>

enum {
    LONGEST_RECORD = 100000000,
    /* Threads that have been blocked for this long take turns at being polled. */
    IDLE_AFTER = 20000000,
    IDLE_POLLS = 48,
    /* A first look walks a stack, and samples wait meanwhile. */
    FIRST_LOOKS = 16,
};

/* Newer than some headers, and the same on every processor. */
enum { FUTEX_WAITV_CALL = 449, FUTEX_WAIT_CALL = 455 };

static void flush(struct thread *thread)
{
    struct off_cpu_record *blocked = &thread->blocked;
    if (!blocked->length || polls_only_for_futexes())
        return;
    spool_write(&writer, blocked);
    record_loop_turn(thread, blocked->timestamp - blocked->length, thread->blocked_turn);
    record_loop_turn(thread, blocked->timestamp, thread->blocked_turn);
    blocked->length = 0;
}

static void add_blocked_time(struct thread *thread, uint64_t length, uint64_t end)
{
    thread->blocked.length += length;
    /* The last part may yet prove runnable. */
    if (settings.methods & METHOD_WALL && thread->blocked.length >= 2 * LONGEST_RECORD) {
        thread->blocked.length -= LONGEST_RECORD;
        thread->blocked.timestamp = end - LONGEST_RECORD;
        flush(thread);
        thread->blocked.length = LONGEST_RECORD;
    }
    thread->blocked.timestamp = end;
}

void states_end_thread(struct thread *thread, uint64_t time)
{
    if (thread->is_blocked && !thread->exited_at && time > thread->polled_at)
        add_blocked_time(thread, time - thread->polled_at, time);
    flush(thread);
}

/* A timed wait that was stopped and continued goes on as restart_syscall, with the arguments of
 * the first call still in their registers. Only futex, poll and the sleeps restart in this way. */
static long restarted_call(struct memory *memory, const uintptr_t *arguments)
{
    enum { MOST_DESCRIPTORS = 1 << 20 };
    if (!memory_view(memory, arguments[0], sizeof(uint32_t))) /* a clock, and no address */
        return SYS_clock_nanosleep;
    uintptr_t command = arguments[1] & (uintptr_t)FUTEX_CMD_MASK;
    bool has_timeout = memory_view(memory, arguments[3], sizeof(struct timespec));
    bool is_private = arguments[1] & FUTEX_PRIVATE_FLAG;
    bool has_expected_value = memory_u32(memory, arguments[0]) == (uint32_t)arguments[2];
    if (has_timeout && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
        (has_expected_value || (is_private && (uint32_t)arguments[5] == FUTEX_BITSET_MATCH_ANY)))
        return SYS_futex;
    return arguments[1] <= MOST_DESCRIPTORS ? POLL_CALL : SYS_nanosleep;
}

static enum thread_state state_in(struct thread *thread, long call, const uintptr_t *arguments)
{
    struct target *target = &thread->process->target;
    switch (call == SYS_restart_syscall ? restarted_call(&target->memory, arguments) : call) {
    case SYS_futex:
        return target->has_python &&
                       python_gil_around((struct python_reader){&target->python, &target->memory},
                                         arguments[0])
                   ? STATE_GIL
                   : STATE_LOCK;
    case FUTEX_WAITV_CALL:
    case FUTEX_WAIT_CALL:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop: return STATE_LOCK;
    case SELECT_CALL:
    case SYS_pselect6: return (int)arguments[0] ? STATE_IO : STATE_SLEEP;
    case POLL_CALL:
    case SYS_ppoll: return (int)arguments[1] ? STATE_IO : STATE_SLEEP;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case PAUSE_CALL:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_clone: /* posix_spawn waits in these for the exec. */
    case CLONE3_CALL:
    case VFORK_CALL: return STATE_SLEEP;
    default: return STATE_IO;
    }
}

/* Outside a system call, it waits for a page or is stopped. */
static enum thread_state state_outside_calls(const struct thread *thread)
{
    char state = proc_state(thread->process->pid, thread->tid);
    return state == 'D' ? STATE_IO : state == 'T' ? STATE_SLEEP : STATE_RUNNING;
}

static bool has_stood_still(struct thread *thread)
{
    struct schedule after;
    finish_reads(); /* of its stack and its presence, for which this is to vouch */
    return thread_read_schedule(thread, &after) && after.slices == thread->schedule.slices &&
           after.running == thread->schedule.running;
}

/* Returns whether the thread is blocked, and if so begins a record of where. `since` is when it
 * presumably came there. */
static bool look_at(struct thread *thread, uint64_t since)
{
    char text[SYSCALL_FILE_ROOM];
    if (!thread_read(thread, "syscall", &thread->syscall, text, sizeof text) &&
        (errno == EPERM || errno == EACCES) && !target_is_gone(&thread->process->target))
        notice_once(polls_only_for_futexes() ? NOTICE_NO_SAMPLED_WAITS : NOTICE_NO_READING);
    const struct blocked_call call = blocked_call_in(text);
    if (call.number == NOT_BLOCKED)
        return false;
    bool is_in_call = call.number != OUTSIDE_ANY_CALL;
    target_begin_walk(&thread->process->target, NULL);
    uint64_t seen_at = now();
    bool is_unhooked_wait = is_in_call &&
                            sampled_wait_is_wanted(thread, call.number, call.arguments) &&
                            state_in(thread, call.number, call.arguments) != STATE_GIL;
    if (!is_unhooked_wait && polls_only_for_futexes()) {
        thread->needs_another_look = false;
        return true;
    }
    enum thread_state state = is_in_call ? STATE_IO : state_outside_calls(thread);
    if (state == STATE_RUNNING)
        return false;
    const struct registers registers = blocked_registers(call.sp, call.pc);
    thread->blocked_sp = call.sp;
    struct walked walked = walk_still(thread, &registers, has_stood_still);
    state = is_in_call ? state_in(thread, call.number, call.arguments) : state;
    thread->needs_another_look = !walked.stack;
    uint64_t waiting_stack =
        is_unhooked_wait ? sampled_wait_stack(thread, &registers, call.arguments[0], walked.stack)
                         : 0;
    if (waiting_stack)
        sampled_wait_begin(thread, call.arguments, waiting_stack, since, seen_at);
    uint32_t who = walked.context ? walked.context : (uint32_t)thread->tid;
    if (walked.stack != thread->blocked.stack || who != thread->blocked.who ||
        state != thread->blocked.state || walked.loop_turn != thread->blocked_turn)
        flush(thread);
    thread->blocked = (struct off_cpu_record){.type = RECORD_OFF_CPU,
                                              .state = state,
                                              .has_context = walked.context != 0,
                                              .who = who,
                                              .stack = walked.stack,
                                              .length = thread->blocked.length};
    thread->blocked_turn = walked.loop_turn;
    return true;
}

static void poll_thread(struct thread *thread)
{
    struct schedule before = thread->schedule;
    if (!thread_read_schedule(thread, &thread->schedule)) {
        sampled_wait_end(thread, thread->polled_at + (now() - thread->polled_at) / 2);
        thread_note_exit(thread, now());
        thread->process->has_stirred = true;
        return;
    }
    uint64_t time = now(), length = time - thread->polled_at;
    bool was_blocked = thread->is_blocked, has_run = thread->schedule.slices != before.slices ||
                                                     thread->schedule.running != before.running;
    thread->polled_at = time;
    if (was_blocked && !has_run && !thread->needs_another_look) {
        add_blocked_time(thread, length, time);
        return;
    }
    uint32_t context = walk_context_of(thread);
    const struct off_cpu_record preempted = {.has_context = context != 0,
                                             .who = context ? context : (uint32_t)thread->tid};
    const struct off_cpu_record woken = was_blocked ? thread->blocked : preempted;
    /* Whatever changed, it did so half-way, on average. */
    uint64_t delay = thread->schedule.runnable - before.runnable;
    if (was_blocked) {
        sampled_wait_end(thread, time - length / 2);
        add_blocked_time(thread, length / 2, time - length / 2);
        /* A thread that was woken looks blocked until it has run. */
        int64_t awake =
            (int64_t)delay < thread->blocked.length ? (int64_t)delay : thread->blocked.length;
        thread->blocked.length -= awake;
        thread->blocked.timestamp -= awake;
    }
    bool has_waited_all_along = !thread->was_looked_at && !has_run;
    thread->stirred_at = has_waited_all_along ? time - length : time;
    thread->has_stirred = thread->was_looked_at = true;
    thread->is_blocked = look_at(thread, time - (has_waited_all_along ? length : length / 2));
    if (thread->is_blocked)
        add_blocked_time(thread, has_waited_all_along ? length : length / 2, time);
    else
        flush(thread);
    if (delay && !polls_only_for_futexes())
        spool_write(&writer, &(struct off_cpu_record){.type = RECORD_OFF_CPU,
                                                      .state = STATE_RUNNABLE,
                                                      .has_context = woken.has_context,
                                                      .who = woken.who,
                                                      .timestamp = time,
                                                      .stack = woken.stack,
                                                      .length = delay});
}

bool states_poll(void)
{
    static struct rota idle;
    size_t unseen_count = 0;
    uint64_t time = now();
    rota_begin_round(&idle, IDLE_POLLS);
    for (struct thread *thread = threads; thread; thread = thread->next) {
        bool is_idle = thread->is_blocked && time - thread->stirred_at > IDLE_AFTER;
        if (thread->exited_at || (is_idle && !rota_is_turn_of_next(&idle)))
            continue;
        if (thread->was_looked_at || thread->tid == thread->process->pid ||
            ++unseen_count <= FIRST_LOOKS)
            poll_thread(thread);
    }
    return unseen_count <= FIRST_LOOKS;
}
