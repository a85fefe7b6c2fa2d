#include "outside/samples.h"

#include <linux/perf_event.h>

enum { MOST_OWED = 16, FEWEST_FOR_NOTICE = 100, LONGEST_WAIT_FOR_CALL = 500000000 };

static uint64_t taken;

static bool is_software(uint8_t event, uint64_t config)
{
    return request.events[event].type == PERF_TYPE_SOFTWARE &&
           request.events[event].config == config;
}

/* Whether the event flows evenly, so that a sample a moment later is as good as this one. */
static bool is_steady(uint8_t event)
{
    return request.events[event].type != PERF_TYPE_SOFTWARE ||
           is_software(event, PERF_COUNT_SW_TASK_CLOCK) ||
           is_software(event, PERF_COUNT_SW_CPU_CLOCK);
}

/* Whether the sample is of the context switch that the one before it brought about. */
static bool is_own_switch(struct thread *thread, struct outside_sample_record record,
                          const struct sampled *sampled)
{
    if (!is_software(record.event, PERF_COUNT_SW_CONTEXT_SWITCHES)) {
        thread->last_sampled = sampled->registers;
        thread->last_sampled_at = record.timestamp;
        return false;
    }
    bool follows = record.timestamp - thread->last_sampled_at < LONGEST_HANDOVER &&
                   !memcmp(&sampled->registers, &thread->last_sampled, sizeof thread->last_sampled);
    thread->last_sampled_at = 0;
    return follows;
}

static void settle(struct outside_sample_record *owed)
{
    if (owed->periods)
        spool_write(&writer, owed);
    owed->periods = 0;
}

static void notice_if_seldom_held(uint64_t weight, bool is_held)
{
    static uint64_t all, given_up;
    all += weight;
    given_up += is_held ? 0 : weight;
    if (given_up > FEWEST_FOR_NOTICE && given_up > all / 10)
        notice_once(NOTICE_NO_STOPS);
}

/* A short system call is over before its Python frames can be read. If they cannot be recalled
 * either, its sample goes to the next whole one that is at the same place in the C stack. */
static void take_in_kernel(struct thread *thread, struct outside_sample_record record,
                           const struct registers *registers, bool lacks_python)
{
    uintptr_t pc = registers->value[REGISTER_PC], sp = registers->value[REGISTER_SP];
    struct missed_call *vacant = NULL;
    for (size_t i = 0; i < COUNT_OF(thread->missed_calls); i++) {
        struct missed_call *missed = &thread->missed_calls[i];
        if (missed->sample.periods >= MOST_OWED ||
            record.timestamp - missed->sample.timestamp > LONGEST_WAIT_FOR_CALL)
            settle(&missed->sample);
        if (missed->pc == pc && missed->sp == sp && missed->sample.event == record.event) {
            record.periods += missed->sample.periods;
            missed->sample.periods = 0;
        }
        vacant = missed->sample.periods ? vacant : missed;
    }
    if (lacks_python && vacant)
        *vacant = (struct missed_call){.pc = pc, .sp = sp, .sample = record};
    else
        spool_write(&writer, &record);
}

void samples_take(struct thread *thread, struct outside_sample_record record,
                  struct sampled *sampled)
{
    taken++;
    sampled->comes_in_bursts = !is_steady(record.event);
    bool has_python = thread->process->target.has_python;
    if ((has_python || thread->process->target.has_go) && is_own_switch(thread, record, sampled))
        return;
    if (request.events[record.event].type != PERF_TYPE_SOFTWARE)
        walk_choose_start(thread, sampled);
    /* Whether a thread is held hardly depends on what it runs, unlike whether a stack can be
     * recalled. So a sample that was missed goes to the next one that is held. */
    bool may_wait = has_python && sampled->is_in_user_mode && !sampled->comes_in_bursts;
    struct walked walked =
        sampled->is_held && has_python ? walk_held(thread, sampled) : (struct walked){0};
    record_loop_turn(thread, record.timestamp, walked.loop_turn);
    record.stack = walked.stack;
    if (!may_wait) {
        walked = walked.stack ? walked : walk_sample(thread, sampled);
        record.stack = walked.stack;
        if (has_python && !sampled->comes_in_bursts)
            take_in_kernel(thread, record, &sampled->registers, walked.lacks_python);
        else
            spool_write(&writer, &record);
        return;
    }
    struct outside_sample_record *owed = &thread->owed[record.event];
    record.periods += owed->periods;
    bool waits = !walked.stack && record.periods <= MOST_OWED;
    if (!walked.stack) /* This one serves if the thread ends first. */
        record.stack = waits && owed->stack ? owed->stack : walk_sample(thread, sampled).stack;
    *owed = record;
    if (waits)
        return;
    notice_if_seldom_held(record.periods, walked.stack != 0);
    settle(owed);
}

uint64_t samples_taken(void)
{
    return taken;
}

void samples_end_thread(struct thread *thread)
{
    for (size_t event = 0; event < request.event_count; event++)
        settle(&thread->owed[event]);
    for (size_t i = 0; i < COUNT_OF(thread->missed_calls); i++)
        settle(&thread->missed_calls[i].sample);
}
