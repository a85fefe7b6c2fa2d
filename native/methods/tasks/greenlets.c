/* A greenlet that switches away waits inside a tap, and takes up its strand again as that returns.
 * Only one that has yet to start needs another to enter its strand for it. */
#include "methods/tasks/greenlets.h"

#include "agent/capture/stack.h"
#include "agent/capture/taps.h"
#include "agent/methods.h"
#include "methods/tasks/awaiting.h"
#include "methods/tasks/names.h"
#include "methods/tasks/switching.h"

/* The table of greenlet.h, from greenlet 2. */
static struct greenlet_api {
    void *type, *error, *exit, *create, *current, *throw, *switch_to, *set_parent;
    int (*is_main)(void *), (*is_started)(void *), (*is_active)(void *);
} *api;
static void *run_name, *inner_run_name;
static bool has_hub;

static enum strand_kind kind_for(void *greenlet, const struct strand *creator)
{
    if (python_type_is_named(tap_reader(), (uintptr_t)greenlet, "Hub"))
        return STRAND_HUB;
    bool is_in_coroutine = creator->kind == STRAND_COROUTINE || creator->kind == STRAND_GUEST;
    return is_in_coroutine ? STRAND_GUEST : STRAND_GREENLET;
}

static struct strand *create(void *greenlet)
{
    const struct strand *creator = strand_current();
    struct strand *strand =
        creator ? strand_create(kind_for(greenlet, creator), (uintptr_t)greenlet, 0) : NULL;
    if (strand) /* The C frames above its first are those of whichever greenlet started it. */
        strand->root_frame = OUTERMOST_FRAME;
    has_hub |= strand && strand->kind == STRAND_HUB;
    return strand;
}

/* gevent keeps the function as `_run`, and a subclass may define either name. */
static uint32_t name_of_greenlet(void *greenlet)
{
    void *type = python_type_of(greenlet), *run = PY(_PyType_Lookup)(type, run_name);
    uintptr_t inner = python_attribute(tap_reader(), (uintptr_t)greenlet, "_run");
    if (!inner)
        inner = (uintptr_t)PY(_PyType_Lookup)(type, inner_run_name);
    if (inner || (run && python_type_of(run) == PY(PyFunction_Type)))
        return name_of_callable(inner ? inner : (uintptr_t)run, 0);
    bool is_plain = run == PY(_PyType_Lookup)(api->type, run_name);
    void *given = is_plain ? PY(PyObject_GenericGetAttr)(greenlet, run_name) : NULL;
    uint32_t name = name_of_callable((uintptr_t)(given ? given : greenlet), 0);
    python_succeeded(given);
    return name;
}

struct visit {
    struct strand *strand;
    uint32_t serial;
};

static void suspend(struct strand *strand, const struct frame_link *frame)
{
    bool is_task = strand->kind == STRAND_GREENLET || strand->kind == STRAND_THREAD;
    methods_suspend_task(&strand->task, &(struct suspension){.reason = SUSPENSION_SWITCHES});
    if (strand->kind != STRAND_COROUTINE)
        awaiting_note_stall(strand, awaiting_now());
    strand->is_suspended = true;
    if (is_task && awaits_are_recorded())
        awaiting_begin_on(strand, capture_here(this_thread, frame));
}

static struct visit leave_for(void *target, const struct frame_link *frame)
{
    bool is_new = !api->is_started(target), is_main = api->is_main(target);
    uint32_t name = is_new ? name_of_greenlet(target) : 0;
    strands_lock();
    struct strand *own = strand_current();
    if (own && own->is_suspended) /* The thread's first greenlet has come back past no tap. */
        own = strand_of_thread();
    struct strand *next = strand_find((uintptr_t)target);
    if (!next && !is_main && (is_new || api->is_active(target)))
        next = create(target);
    if (own)
        suspend(own, frame);
    if (next && !next->has_started) {
        next->is_of_loop = has_hub && next->kind == STRAND_GREENLET;
        if (next->kind == STRAND_GREENLET) {
            next->cause.owner.task = name;
            strand_count_start(next);
        }
        switching_resume(next, false);
    }
    const struct visit visit = {.strand = own, .serial = own ? own->task.serial : 0};
    strands_unlock();
    return visit;
}

static void come_back(struct visit visit, bool is_cancelled)
{
    strands_lock();
    struct strand *own =
        visit.strand && visit.strand->task.serial == visit.serial ? visit.strand : NULL;
    struct strand *last = strand_if_any();
    /* It did not switch away, so it has ended. */
    if (last && last != own && !last->is_suspended && last->kind >= STRAND_GREENLET) {
        awaiting_note_stall(last, awaiting_now());
        switching_end(last);
    }
    own = own ? own : strand_of_thread();
    if (own)
        switching_resume(own, is_cancelled);
    strands_unlock();
}

static bool is_greenlet(void *object)
{
    return object && PY(PyType_IsSubtype)(python_type_of(object), api->type);
}

#define SWITCH_TAP(name) \
    TAP(name) \
    { \
        if (!strands_are_followed() || !is_greenlet(self)) \
            return TAP_PASS_ON(name); \
        struct visit visit; \
        WITH_ERROR_SET_ASIDE(visit = leave_for(self, THIS_FRAME)); \
        void *result = TAP_PASS_ON(name); \
        come_back(visit, !result); \
        return result; \
    }

SWITCH_TAP(switch_by_name)
SWITCH_TAP(throw_by_name)
SWITCH_TAP(switch_from_c)
SWITCH_TAP(throw_from_c)

TAP(initialise)
{
    if (strands_are_followed()) {
        strands_lock();
        if (!strand_find((uintptr_t)self))
            create(self);
        strands_unlock();
    }
    return TAP_PASS_ON(initialise);
}

/* One that is suspended runs once more, to unwind. */
TAP(destroy)
{
    if (!strands_are_followed())
        return TAP_PASS_ON(destroy);
    strands_lock();
    struct strand *dying = strand_find((uintptr_t)self), *own = strand_current();
    const struct visit visit = {.strand = own, .serial = own ? own->task.serial : 0};
    uint32_t serial = dying ? dying->task.serial : 0;
    bool may_run = own && dying && dying != own && dying->has_started;
    if (may_run)
        suspend(own, THIS_FRAME);
    strands_unlock();
    void *result = TAP_PASS_ON(destroy);
    if (may_run)
        come_back(visit, false);
    strands_lock();
    if (dying && dying != own && dying->task.serial == serial)
        switching_end(dying);
    strands_unlock();
    return result;
}

void greenlets_import_module(const char *name)
{
    if (strcmp(name, "greenlet") != 0 || api)
        return;
    void *capsule = python_global(name, "_C_API");
    const char *version = python_utf8(python_global(name, "__version__"));
    if (!capsule || version[0] < '2' ||
        !(api = PY(PyCapsule_GetPointer)(capsule, "greenlet._C_API")))
        return;
    run_name = PY(PyUnicode_InternFromString)("run");
    inner_run_name = PY(PyUnicode_InternFromString)("_run");
    if (!run_name || !inner_run_name ||
        !tap_pointer(&destroy, &PYTHON_FIELD(void *, api->type, type_dealloc)))
        return;
    tap_initialiser(&initialise, api->type);
    tap_attribute(&switch_by_name, api->type, "switch");
    tap_attribute(&throw_by_name, api->type, "throw");
    tap_pointer(&switch_from_c, &api->switch_to);
    tap_pointer(&throw_from_c, &api->throw);
}
