/* What the probes cost, found by running known calls with and without them. */
#include "agent/capture/python_api.h"
#include "methods/calls/calls.h"
#include "methods/calls/probe.h"

enum { ROUNDS = 15, CALLS = 300, FILE_INPUT = 257 };

/* One function for each kind of probe, and one without calls. */
static const char *const LOOPS[] = {"python", "resume", "builtin", "nothing"};
enum { NO_CALLS = 3 };
static const char SOURCE[] = "def callee(x): return x\n"
                             "def generator(n):\n"
                             " for i in range(n): yield\n"
                             "def python(n):\n"
                             " for i in range(n): callee(i)\n"
                             "def resume(n):\n"
                             " for i in generator(n): pass\n"
                             "def builtin(n, size=len, text='a', test='a'.isupper):\n"
                             " for i in range(n // 2): size(text); test()\n"
                             "def nothing(n):\n"
                             " for i in range(n): pass\n";

static struct probe_cost measured_costs[PROBE_KIND_COUNT];
static int64_t measured_yardstick[PROBE_KIND_COUNT];

static int64_t median(int64_t *values, size_t count)
{
    for (size_t sorted = 1; sorted < count; sorted++)
        for (size_t i = sorted; i && values[i] < values[i - 1]; i--) {
            int64_t value = values[i];
            values[i] = values[i - 1];
            values[i - 1] = value;
        }
    return values[count / 2];
}

static struct calls *create_scratch(void)
{
    struct calls *calls = calls_create();
    if (calls) {
        calls->tree.is_scratch = true;
        calls->next_check = UINT64_MAX;
        calls_restart(calls);
    }
    return calls;
}

static struct named_call name_anyhow(struct call call, void *context)
{
    (void)context;
    return (struct named_call){.frame = call.callee};
}

/* The time for some bare probes, as a measure of the processor's speed. */
static int64_t time_yardstick(void)
{
    static struct calls *_Atomic shared;
    struct calls *calls = atomic_exchange(&shared, NULL);
    if (!calls && !(calls = create_scratch()))
        return 0;
    int64_t times[5];
    for (size_t round = 0; round < COUNT_OF(times); round++) {
        uint64_t start = calls->last_probe = ticks();
        for (int i = 0; i < 32; i++) {
            calls_enter(calls, PROBE_PYTHON, 1, (struct call){.callee = 1}, name_anyhow, NULL);
            calls_leave(calls, 1, false);
        }
        times[round] = (int64_t)(ticks() - start);
    }
    if ((calls = atomic_exchange(&shared, calls)))
        calls_destroy(calls);
    return median(times, COUNT_OF(times));
}

void calibration_follow_speed(void)
{
    int64_t current = time_yardstick();
    for (int kind = 0; current && kind < PROBE_KIND_COUNT; kind++)
        if (measured_yardstick[kind] && current < 3 * measured_yardstick[kind])
            probe_costs[kind] = (struct probe_cost){
                .outside = measured_costs[kind].outside * current / measured_yardstick[kind],
                .inside = measured_costs[kind].inside * current / measured_yardstick[kind]};
}

struct timing {
    int64_t whole, in_callee, yardstick; /* for CALLS calls */
    int64_t events, events_in_callee;    /* of --event, as they would be counted */
};

typedef void loop_runner(void *loop);

/* Runs a loop with the thread's probes going to a scratch tree, in which callees lie at `depth`. */
static struct timing time_loop(loop_runner *run, void *loop, uint32_t depth)
{
    struct calls *recorded = own_calls, *scratch = own_calls = create_scratch();
    int64_t wholes[ROUNDS], callees[ROUNDS] = {0}, yardsticks[ROUNDS];
    int64_t events[ROUNDS], callees_events[ROUNDS];
    for (int round = -2; round < ROUNDS && scratch; round++) {
        struct call_totals of_callees = {0};
        for (uint32_t i = 1; i < scratch->tree.path_count; i++) {
            struct path *path = tree_path(&scratch->tree, i);
            if ((path->parent ? 2 : 1) == depth)
                path->totals = &of_callees;
        }
        if (scratch->counts_events)
            calls_read_counter(scratch, false);
        scratch->unrecorded.events = 0;
        uint64_t start = ticks();
        run(loop);
        size_t slot = round < 0 ? 0 : (size_t)round;
        wholes[slot] = (int64_t)(ticks() - start);
        if (scratch->counts_events)
            calls_read_counter(scratch, true);
        events[slot] = scratch->unrecorded.events + of_callees.events;
        callees_events[slot] = of_callees.events;
        callees[slot] = of_callees.elapsed;
        yardsticks[slot] = time_yardstick();
    }
    own_calls = recorded;
    if (!scratch)
        return (struct timing){0};
    calls_destroy(scratch);
    return (struct timing){.whole = median(wholes, ROUNDS),
                           .in_callee = median(callees, ROUNDS),
                           .yardstick = median(yardsticks, ROUNDS),
                           .events = median(events, ROUNDS),
                           .events_in_callee = median(callees_events, ROUNDS)};
}

static int64_t at_yardstick(struct timing timing, int64_t wanted)
{
    return timing.yardstick ? timing.whole * wanted / timing.yardstick : 0;
}

/* Of what a call costs without probes, half is taken to be the callee's. */
static struct probe_cost cost_of(int64_t probed, int64_t in_callee, int64_t plain, int64_t empty)
{
    int64_t call = plain - empty, added = probed > plain ? probed - plain : 0;
    int64_t inside = in_callee - (call > 0 ? call / 2 : 0);
    inside = inside < 0 ? 0 : inside > added ? added : inside;
    return (struct probe_cost){.outside = (added - inside) / CALLS, .inside = inside / CALLS};
}

static void set_cost(enum probe_kind kind, struct timing probed, struct timing plain,
                     struct timing empty)
{
    probe_costs[kind] = measured_costs[kind] =
        cost_of(probed.whole, probed.in_callee, at_yardstick(plain, probed.yardstick),
                at_yardstick(empty, probed.yardstick));
    probe_events[kind] =
        cost_of(probed.events, probed.events_in_callee, plain.events, empty.events);
    measured_yardstick[kind] = probed.yardstick;
}

static void run_python(void *function)
{
    PY(Py_DecRef)(PY(PyObject_CallFunction)(function, "i", CALLS));
}

/* The source is compiled anew each time, since probes change the code that they run in. */
static void time_python(struct timing *timings)
{
    void *globals = PY(PyDict_New)();
    void *result =
        globals ? PY(PyRun_StringFlags)(SOURCE, FILE_INPUT, globals, globals, NULL) : NULL;
    for (size_t i = 0; result && i < COUNT_OF(LOOPS); i++)
        timings[i] = time_loop(run_python, PY(PyDict_GetItemString)(globals, LOOPS[i]), 2);
    PY(PyErr_Clear)();
    PY(Py_DecRef)(result);
    PY(Py_DecRef)(globals);
}

bool calibrate_python(bool (*install)(void))
{
    if (measured_yardstick[PROBE_PYTHON])
        return install();
    struct timing plain[COUNT_OF(LOOPS)] = {{0}}, probed[COUNT_OF(LOOPS)] = {{0}};
    time_python(plain);
    struct calls *recorded = own_calls;
    own_calls = create_scratch();
    bool is_installed = own_calls && install();
    if (is_installed)
        time_python(probed);
    if (own_calls)
        calls_destroy(own_calls);
    own_calls = recorded;
    for (int kind = 0; kind < NO_CALLS; kind++)
        set_cost(kind, probed[kind], plain[kind], plain[NO_CALLS]);
    return is_installed;
}

static void run_native(void *hooks)
{
    void (*volatile * pair)(void *, void *) = hooks;
    for (int i = 0; i < CALLS; i++) {
        pair[0](run_native, run_native);
        pair[1](run_native, run_native);
    }
}

void calibrate_native(void (*enter)(void *, void *), void (*leave)(void *, void *))
{
    void (*hooks[])(void *, void *) = {enter, leave};
    set_cost(PROBE_NATIVE, time_loop(run_native, hooks, 1), (struct timing){0}, (struct timing){0});
}

static void run_loop(void *loop)
{
    ((call_loop *)loop)(CALLS);
}

void calibrate_patched(call_loop *probed, call_loop *plain, call_loop *empty)
{
    set_cost(PROBE_PATCHED, time_loop(run_loop, probed, 1), time_loop(run_loop, plain, 1),
             time_loop(run_loop, empty, 1));
}
