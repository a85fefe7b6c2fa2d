#include "methods/tasks/spans.h"

#include "agent/capture/patterns.h"
#include "agent/capture/taps.h"
#include "agent/watch.h"
#include "base/forgettable.h"
#include "methods/tasks/names.h"
#include "methods/tasks/scopes.h"

enum { SIGNAL_REACH = 4 };

bool spans_are_expected;
static bool has_patterns;
static THREAD_LOCAL bool is_seeking_in_job;

void spans_seek_in_job(void)
{
    if (!is_seeking_in_job)
        watch_open();
    is_seeking_in_job = true;
}

void spans_stop_seeking(void)
{
    if (is_seeking_in_job)
        watch_close();
    is_seeking_in_job = false;
}

static bool is_named_by_pattern(const struct function_start *start)
{
    static struct cache known;
    FORGETTABLE(known);
    uint64_t key = join_halves(process_id(), python_code(start->code_address, start->frame).serial);
    bool is_named;
    if (!cache_get(&known, key, &is_named, sizeof is_named)) {
        char name[LONGEST_NAME];
        WITH_ERROR_SET_ASIDE(patterns_name_frame(start->frame, name));
        is_named = patterns_match(settings.span_patterns, '@', name, false);
        cache_put(&known, key, &is_named, sizeof is_named);
    }
    return is_named;
}

static bool is_of_http(uintptr_t frame)
{
    struct python_reader reader = tap_reader();
    struct items scope = python_dict_items(reader, python_local_named(reader, frame, "scope"));
    return text_equals(python_text(reader, items_find(reader, scope, "type")), "http");
}

static bool is_told_by_signal(uintptr_t frame)
{
    for (int step = 0; frame && step < SIGNAL_REACH;
         step++, frame = python_caller(tap_reader(), frame))
        if (role_of_frame(frame) == CODE_SIGNALS)
            return true;
    return false;
}

/* The client has its answer by then, so this is a job of its own. */
static bool begin_background_job(struct strand *strand, uintptr_t frame, uintptr_t token)
{
    struct python_reader reader = tap_reader();
    uintptr_t function = python_attribute(reader, python_local(reader, frame, 0), "func");
    if (!function)
        return false;
    scope_leave_request(strand);
    return scope_open_span(strand, token, SPAN_OF_JOB, name_of_callable(function, 0));
}

/* Django may run it on a thread that no hand-over leads to. A class only stands in for its method.
 */
static void name_by_view(struct strand *strand, uintptr_t frame)
{
    struct python_reader reader = tap_reader();
    uintptr_t view = python_local_named(reader, frame, "view");
    uintptr_t type = python_attribute(reader, view, "view_class");
    uint32_t name = type ? 0 : name_if_users(view, 0);
    strand->cause.seeks = SEEKS_HANDLER;
    if (name)
        scope_name_request(strand, SPAN_GETS_FALLBACK, name);
    else if (python_has_flag((void *)type, TYPE_IS_TYPE))
        scope_name_request(strand, SPAN_GETS_FALLBACK, name_of_class(type));
}

/* Returns whether it began a span. */
static bool play_role(struct strand *strand, const struct function_start *start, uintptr_t token)
{
    struct cause *cause = &strand->cause;
    switch (start->code.role) {
    case CODE_SERVES: return scope_open_span(strand, token, SPAN_OF_REQUEST, 0);
    case CODE_WSGI_APPLICATION:
        return !cause->request && scope_open_span(strand, token, SPAN_OF_REQUEST, 0);
    case CODE_ASGI_APPLICATION:
        return !cause->request && is_of_http(start->frame) &&
               scope_open_span(strand, token, SPAN_OF_REQUEST, 0);
    case CODE_RUNS_JOB: /* One such function calls another. */
        return !(cause->seeks && cause->owner.span_kind == SPAN_OF_JOB) &&
               scope_open_span(strand, token, SPAN_OF_JOB, 0);
    case CODE_FOLLOWS_RESPONSE: return begin_background_job(strand, start->frame, token);
    case CODE_IS_GIVEN_VIEW:
        if (cause->request)
            name_by_view(strand, start->frame);
        return false;
    case CODE_DISPATCHES:
        cause->seeks = cause->request ? SEEKS_HANDLER : SEEKS_NOTHING;
        return false;
    default: return false;
    }
}

/* Whether it will call the real handler: a decorator's function, or a base class's method. */
static bool seems_a_wrapper(uintptr_t code, uint32_t flags)
{
    struct text name = python_text(tap_reader(), PYTHON_FIELD(uintptr_t, code, code_name));
    bool takes_anything = (flags & CODE_TAKES_ANYTHING) == CODE_TAKES_ANYTHING;
    if (flags & CODE_IS_NESTED &&
        (takes_anything || text_ends_with(name, "wrapper") || text_ends_with(name, "wrapped")))
        return true;
    return takes_anything && (text_ends_with(name, "__call__") || text_ends_with(name, "dispatch"));
}

/* Returns whether the name is the request's for good. */
static bool take_name(struct strand *strand, const struct function_start *start, uint32_t flags)
{
    bool is_handler = strand->cause.seeks == SEEKS_HANDLER;
    uint32_t wrapped = flags & CODE_IS_NESTED ? name_of_wrapped(start->frame) : 0;
    scope_name_request(strand, is_handler ? SPAN_GETS_NAME : SPAN_GETS_FALLBACK,
                       wrapped ? wrapped : name_of_frame(start->frame));
    if (!wrapped && seems_a_wrapper(start->code_address, flags))
        return false;
    strand->cause.seeks = SEEKS_NOTHING;
    return is_handler;
}

enum interest spans_start_function(const struct function_start *start, uintptr_t token)
{
    uint32_t flags = PYTHON_FIELD(uint32_t, start->code_address, code_flags);
    bool has_role = start->code.role >= CODE_SERVES && start->code.role <= CODE_DISPATCHES;
    bool may_name = start->code.seems_the_users && flags & CODE_IS_FUNCTION;
    bool is_asked_for = has_patterns && flags & CODE_IS_FUNCTION && is_named_by_pattern(start);
    if (!has_role && !may_name && !is_asked_for) /* A later recording may be of contention. */
        return start->code.role == CODE_RELEASES ? INTEREST_NOT_NOW : INTEREST_NEVER;
    struct strand *strand = strand_if_any();
    if (!strands_are_followed() || (!has_role && !is_asked_for && !(strand && strand->cause.seeks)))
        return INTEREST_NOT_NOW;

    strands_lock();
    strand = strand_current();
    bool has_begun = strand && play_role(strand, start, token), is_named = false;
    if (strand && may_name && strand->cause.seeks && !is_told_by_signal(start->caller))
        is_named = take_name(strand, start, flags);
    if (strand && is_asked_for && !has_begun) {
        uint32_t name = name_of_frame(start->frame);
        has_begun = strand->cause.owner.span_name != name &&
                    scope_open_span(strand, token, SPAN_OF_CALL, name);
    }
    bool is_alone = strand && strand->kind == STRAND_THREAD;
    strands_unlock();
    if (is_named)
        spans_stop_seeking();
    if (has_begun || is_asked_for)
        return INTEREST_UNTIL_END;
    return is_named && is_alone && !has_patterns ? INTEREST_NOT_WITHIN : INTEREST_NOW_AND_THEN;
}

void spans_end_function(uintptr_t token)
{
    struct strand *strand = strand_if_any();
    if (!strand || !strand->scopes)
        return;
    strands_lock();
    scope_close(strand_current(), token);
    strands_unlock();
}

/* For a function that is always called through its pointer, this costs other calls nothing. */
static void tap_function_object(struct tap *tap, void *function)
{
    if (!function || python_type_of(function) != PY(PyFunction_Type))
        return;
    if (tap_pointer(tap, &PYTHON_FIELD(void *, function, function_vectorcall)) &&
        own_python->minor >= 12)
        PY(PyFunction_SetVectorcall)(function, tap->replacement); /* It undoes specialisations. */
}

static bool begin_test(uintptr_t item)
{
    if (!item || !strands_are_followed() || !thread_is_recorded())
        return false;
    uintptr_t test = python_attribute(tap_reader(), item, "_obj");
    strands_lock();
    struct strand *strand = strand_current();
    bool has_begun =
        strand && !scope_is_open(strand, item) &&
        scope_open_span(strand, item, SPAN_OF_TEST, name_of_callable(test ? test : item, 0));
    strands_unlock();
    return has_begun;
}

#define TEST_TAP(name) \
    TAP(name) \
    { \
        uintptr_t item = tap_argument(second, third, 0); \
        bool has_begun = begin_test(item); \
        void *result = TAP_PASS_ON(name); \
        if (has_begun) \
            spans_end_function(item); \
        return result; \
    }

TEST_TAP(run_with_fixtures)
TEST_TAP(run_test) /* A plugin may take the place of the other. */

TAP(first_request)
{
    if (strands_are_followed())
        watch_open_for_good();
    return TAP_PASS_ON(first_request);
}

/* Before 3.12 the watch slows every call, so it waits for a sign that requests will come: a module
 * that only a server imports, or the call of a method. There, coroutines are seen without it. */
static const struct {
    const char *module, *type, *method;
    bool is_async;
} SIGNS[] = {
    {"gunicorn.workers.sync"},
    {"gunicorn.workers.gthread"},
    {"gunicorn.workers.base_async"},
    {"waitress.task"},
    {"gevent.pywsgi"},
    {"cheroot.wsgi"},
    {"celery.app.trace"},
    {"wsgiref.handlers", "SimpleHandler", "__init__"},
    {"werkzeug.serving", "BaseWSGIServer", "__init__"},
    {"flask.app", "Flask", "__call__"},
    {"django.core.handlers.wsgi", "WSGIHandler", "__call__"},
    {"django.core.handlers.asgi", "ASGIHandler", "__call__"},
    {"django.test.client", "ClientHandler", "__call__"},
    {"falcon.app", "App", "__call__"},
    {"bottle", "Bottle", "__call__"},
    {"uvicorn.server", .is_async = true},
    {"hypercorn.config", .is_async = true},
    {"daphne.server", .is_async = true},
    {"granian", .is_async = true},
    {"starlette.routing", .is_async = true},
    {"litestar.app", .is_async = true},
    {"quart.app", .is_async = true},
};

static void heed_sign(size_t index)
{
    spans_are_expected = true;
    if (own_python->minor >= 12 || (!SIGNS[index].type && !SIGNS[index].is_async)) {
        watch_open_for_good();
    } else if (SIGNS[index].type) {
        void *type = python_global(SIGNS[index].module, SIGNS[index].type);
        if (python_has_flag(type, TYPE_IS_TYPE))
            tap_function_object(&first_request,
                                PY(PyDict_GetItemString)(PYTHON_FIELD(void *, type, type_dict),
                                                         SIGNS[index].method));
    }
}

void spans_import_module(const char *name)
{
    if (strcmp(name, "_pytest.runner") == 0) {
        tap_function_object(&run_with_fixtures, python_global(name, "pytest_runtest_protocol"));
        tap_function_object(&run_test, python_global(name, "pytest_runtest_call"));
    }
    for (size_t i = 0; i < COUNT_OF(SIGNS); i++)
        if (strcmp(name, SIGNS[i].module) == 0)
            heed_sign(i);
}

void spans_begin_python(void)
{
    has_patterns = !patterns_match(settings.span_patterns, '@', "", true);
    if (!has_patterns)
        return;
    spans_are_expected = true;
    watch_open_for_good();
    if (process_joined_late())
        watch_look_again();
}
