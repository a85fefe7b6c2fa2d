/* A loop runs a task by sending to its coroutine, so each send is one step of the task. */
#include "methods/tasks/coroutines.h"

#include "agent/capture/taps.h"
#include "agent/methods.h"
#include "methods/tasks/awaiting.h"
#include "methods/tasks/jobs.h"
#include "methods/tasks/names.h"
#include "methods/tasks/spans.h"
#include "methods/tasks/switching.h"
#include "walk/cpython/awaits.h"

enum { CODE_MAY_AWAIT = CODE_IS_COROUTINE | 0x100 | 0x200 };

/* anyio's wrapper keeps the real coroutine in a slot. */
static uint32_t name_of_task(uintptr_t frame)
{
    struct python_reader reader = tap_reader();
    uintptr_t handle = role_of_frame(frame) == CODE_WRAPS_TASK ? python_local(reader, frame, 0) : 0;
    for (uint32_t word = 0; handle && word < task_word_count(reader, handle); word++) {
        uintptr_t inner = python_body_word(reader, handle, word);
        if (inner && (uintptr_t)python_type_of((void *)inner) == own_python->coroutine_type &&
            generator_state_of(reader, inner) == GENERATOR_NEW)
            return name_of_frame(generator_frame_of(reader, inner));
    }
    return name_of_frame(frame);
}

static struct strand *create(uintptr_t coroutine)
{
    struct python_reader reader = tap_reader();
    uintptr_t frame = generator_frame_of(reader, coroutine);
    struct strand *strand = strand_create(STRAND_COROUTINE, coroutine, name_of_task(frame));
    if (strand && role_of_frame(frame) == CODE_TAKES_CONTEXT) {
        uintptr_t box = python_local_named(reader, frame, "context");
        jobs_give_item_to(sequence_item(reader, python_sequence(reader, box), 0), strand);
    }
    if (strand) {
        strand_count_start(strand);
        strand->root_frame = settings.methods & METHOD_WALL ? frame : 0;
    }
    return strand;
}

/* One that is ready waits for nothing but its turn. */
static void suspend(struct strand *strand, bool is_ready, uint64_t time)
{
    strand->is_suspended = true;
    if (is_ready && strand->is_of_loop && !methods_want.task_frames) {
        awaiting_begin_lazily(strand, time);
        return;
    }
    bool wants_frames =
        thread_is_recorded() && (settings.methods & METHOD_WALL || methods_want.task_frames);
    struct lane *lane = wants_frames ? lane_borrow() : NULL;
    if (!lane)
        return;
    const struct suspension suspension = {.reason = SUSPENSION_AWAITS,
                                          .frames = &lane->python,
                                          .future = awaiting_read(lane, strand)};
    if (strand->has_started)
        methods_suspend_task(&strand->task, &suspension);
    awaiting_begin(strand, lane, suspension.future, time);
    lane_return(lane);
}

void coroutines_note_task(uintptr_t coroutine)
{
    if (!strands_are_followed() || !coroutine ||
        (uintptr_t)python_type_of((void *)coroutine) != own_python->coroutine_type ||
        generator_state_of(tap_reader(), coroutine) != GENERATOR_NEW)
        return;
    strands_lock();
    struct strand *strand = strand_find(coroutine) ? NULL : create(coroutine);
    if (strand) {
        strand->is_of_loop = true;
        if (strand_current())
            awaiting_note_birth(strand_current(), strand);
        suspend(strand, true, awaiting_now());
    }
    strands_unlock();
}

/* A task that is older than the recording, or one of a loop that has no tap. */
static struct strand *adopt(uintptr_t coroutine)
{
    uintptr_t code = python_code_of(tap_reader(), tap_frame());
    if (code && PYTHON_FIELD(uint32_t, code, code_flags) & CODE_MAY_AWAIT)
        return NULL;
    return create(coroutine);
}

struct step {
    uintptr_t coroutine;
    struct strand *strand, *outer;
};

static void begin_step(struct step *step, bool is_cancelled)
{
    struct strand *outer = strand_current(), *strand = strand_find(step->coroutine);
    bool was_unseen = !strand || strand->process != process_id();
    /* One that has switched to another greenlet counts as suspended, but is still in its step. */
    if (!outer || (strand ? !strand->is_suspended : outer->kind == STRAND_COROUTINE) ||
        generator_state_of(tap_reader(), step->coroutine) == GENERATOR_BUSY_OR_DONE ||
        !(strand || (strand = adopt(step->coroutine))))
        return;
    if (outer->kind == STRAND_COROUTINE)
        methods_suspend_task(&outer->task, &(struct suspension){.reason = SUSPENSION_GIVES_WAY});
    if (was_unseen) {
        strand->root_frame =
            settings.methods & METHOD_WALL ? generator_frame_of(tap_reader(), step->coroutine) : 0;
        strand_enter(strand);
        if (generator_state_of(tap_reader(), step->coroutine) == GENERATOR_SUSPENDED)
            awaiting_catch_up(strand);
    }
    switching_resume(strand, is_cancelled);
    step->strand = strand;
    step->outer = outer;
}

/* Before 3.12 every await comes by here, and the watch leaves coroutines to this. */
static bool stands_in_for_watch(void)
{
    return spans_are_expected && own_python->minor < 12;
}

static void start_function(uintptr_t coroutine)
{
    struct python_reader reader = tap_reader();
    if (generator_state_of(reader, coroutine) != GENERATOR_NEW)
        return;
    uintptr_t frame = generator_frame_of(reader, coroutine), code = python_code_of(reader, frame);
    const struct function_start start = {.frame = frame,
                                         .caller = tap_frame(),
                                         .code_address = code,
                                         .code = python_code(code, frame)};
    spans_start_function(&start, coroutine);
}

static struct step before(void *coroutine, bool is_cancelled)
{
    struct step step = {.coroutine = (uintptr_t)coroutine};
    if (!strands_are_followed())
        return step;
    strands_lock();
    begin_step(&step, is_cancelled);
    strands_unlock();
    if (stands_in_for_watch())
        start_function(step.coroutine);
    return step;
}

/* To asyncio, a step that yields None asks for another turn. */
static void after(const struct step *step, const void *yielded)
{
    if (!own_python || (!step->strand && !stands_in_for_watch()))
        return;
    bool is_done = generator_state_of(tap_reader(), step->coroutine) == GENERATOR_BUSY_OR_DONE;
    if (!step->strand) {
        if (is_done)
            spans_end_function(step->coroutine);
        return;
    }
    strands_lock();
    bool is_nested = step->outer->kind == STRAND_COROUTINE;
    uint64_t time = awaiting_now();
    if (!is_nested)
        awaiting_note_stall(step->strand, time);
    if (is_done)
        switching_end(step->strand);
    else
        suspend(step->strand, yielded == PY(_Py_NoneStruct), time);
    strand_enter(step->outer);
    if (is_nested)
        methods_resume_task(&step->outer->task, false);
    strands_unlock();
    methods_end_step();
}

#define STEP_TAP(name, is_cancelled, yielded) \
    TAP(name) \
    { \
        const struct step step = before(self, is_cancelled); \
        void *result = TAP_PASS_ON(name); \
        after(&step, yielded); \
        return result; \
    }

STEP_TAP(send_by_slot, false, *(void **)third)
/* trio sends an outcome, which raises once it is inside. */
STEP_TAP(send_by_name, own_python &&python_type_is_named(tap_reader(), (uintptr_t)second, "Error"),
         result)
STEP_TAP(throw, true, result)

/* A task may be dropped before it has ended, and an exception ends inner coroutines unseen. */
TAP(finalize)
{
    void *result = TAP_PASS_ON(finalize);
    if (!strands_are_followed())
        return result;
    if (stands_in_for_watch())
        spans_end_function((uintptr_t)self);
    strands_lock();
    struct strand *strand = strand_find((uintptr_t)self);
    if (strand && strand->is_suspended)
        switching_end(strand);
    strands_unlock();
    return result;
}

TAP(initialise_task)
{
    if (own_python)
        coroutines_note_task(
            sequence_item(tap_reader(), python_sequence(tap_reader(), (uintptr_t)second), 0));
    return TAP_PASS_ON(initialise_task);
}

/* 3.11 misreads one that is running inside a call from C, and the watch makes every call such. */
TAP(get_awaited)
{
    if (!own_python || generator_state_of(tap_reader(), (uintptr_t)self) != GENERATOR_BUSY_OR_DONE)
        return TAP_PASS_ON(get_awaited);
    PY(Py_IncRef)(PY(_Py_NoneStruct));
    return PY(_Py_NoneStruct);
}

static void install(void)
{
    void *type = (void *)own_python->coroutine_type;
    /* Without the first, a task that is dropped would pass its place on to another coroutine. */
    if (!tap_pointer(&finalize, &PYTHON_FIELD(void *, type, type_finalize)))
        return;
    tap_pointer(&send_by_slot,
                &PYTHON_FIELD(void *, PYTHON_FIELD(void *, type, type_async), async_send));
    tap_attribute(&send_by_name, type, "send");
    tap_attribute(&throw, type, "throw");
    if (own_python->minor == 11)
        tap_getter(&get_awaited, type, "cr_await");
}

void coroutines_import_module(const char *name)
{
    bool is_asyncio = strcmp(name, "asyncio.tasks") == 0;
    if (is_asyncio || strcmp(name, "trio._core._run") == 0)
        install();
    if (is_asyncio && finalize.original)
        tap_initialiser(&initialise_task, python_global(name, "_CTask"));
}
