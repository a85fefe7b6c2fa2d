#include "walk/cpython/roles.h"

#include "spool/spool.h"

#define ANYIO "/anyio/_backends/_asyncio.py"
#define POOL "/multiprocessing/pool.py"

/* 3.10 does not give a function's class, so these go by the last part of its name. */
static const struct {
    const char *file, *name;
    enum code_role role;
} ROLES[] = {
    {"/asyncio/base_events.py", "_run_once", CODE_LOOP},
    {"/asyncio/events.py", "_run", CODE_CALLBACK},
    {"/trio/_core/_run.py", "spawn_impl", CODE_SPAWNS_TASK},
    {"/anyio/_core/_tasks.py", "_run_coro", CODE_WRAPS_TASK},
    {"/trio/_core/_run.py", "init", CODE_MINDS_TASKS},
    {"/asyncio/tasks.py", "_wait", CODE_JOINS_TASKS},
    {"/asyncio/tasks.py", "wait_for", CODE_JOINS_TASKS},
    {"/asyncio/tasks.py", "_wait_for_one", CODE_JOINS_TASKS},
    {"/asyncio/taskgroups.py", "__aexit__", CODE_JOINS_TASKS},
    {"/asyncio/taskgroups.py", "_aexit", CODE_JOINS_TASKS},
    {ANYIO, "__aexit__", CODE_JOINS_TASKS},
    {"/trio/_core/_run.py", "_nested_child_finished", CODE_JOINS_TASKS},
    {"/starlette/middleware/base.py", "call_next", CODE_AWAITS_NEWEST_TASK},

    {"/asyncio/locks.py", "acquire", CODE_ACQUIRES},
    {"/asyncio/locks.py", "release", CODE_RELEASES},
    {ANYIO, "acquire", CODE_ACQUIRES},
    {ANYIO, "acquire_on_behalf_of", CODE_ACQUIRES},
    {ANYIO, "release", CODE_RELEASES},
    {ANYIO, "release_on_behalf_of", CODE_RELEASES},
    {"/trio/_sync.py", "acquire", CODE_ACQUIRES},
    {"/trio/_sync.py", "acquire_on_behalf_of", CODE_ACQUIRES},
    {"/trio/_sync.py", "release", CODE_RELEASES},
    {"/trio/_sync.py", "release_on_behalf_of", CODE_RELEASES},
    {"/trio/_core/_parking_lot.py", "park", CODE_PARKS},

    {"/concurrent/futures/thread.py", "submit", CODE_SUBMITS_ITEM},
    {"/concurrent/futures/thread.py", "_worker", CODE_TAKES_ITEMS},
    {"/concurrent/futures/process.py", "submit", CODE_SUBMITS_NUMBERED},
    {"/concurrent/futures/process.py", "_process_worker", CODE_TAKES_NUMBERED},
    {"/loky/process_executor.py", "submit", CODE_SUBMITS_NUMBERED},
    {"/loky/process_executor.py", "_process_worker", CODE_TAKES_NUMBERED},
    {POOL, "apply_async", CODE_SUBMITS_NUMBERED},
    {POOL, "_map_async", CODE_SUBMITS_NUMBERED},
    {POOL, "imap", CODE_SUBMITS_NUMBERED},
    {POOL, "imap_unordered", CODE_SUBMITS_NUMBERED},
    {POOL, "worker", CODE_TAKES_NUMBERED},
    {ANYIO, "run_sync_in_worker_thread", CODE_LENDS_CONTEXT},
    {ANYIO, "run", CODE_RUNS_CONTEXT},
    {ANYIO, "_run_job", CODE_RUNS_CONTEXT},
    {"/trio/_threads.py", "to_thread_run_sync", CODE_LENDS_CONTEXT},
    {"/trio/_threads.py", "worker_fn", CODE_RUNS_CONTEXT},
    {"/asyncio/threads.py", "to_thread", CODE_AWAITS_JOB},
    {"/asgiref/sync.py", "__call__", CODE_AWAITS_JOB},
    {"/asgiref/sync.py", "main_wrap", CODE_TAKES_CONTEXT},
    {"/joblib/parallel.py", "dispatch_one_batch", CODE_BATCHES},
    {"/joblib/parallel.py", "dispatch_next", CODE_BATCHES_LATER},

    {"/http/h11_impl.py", "run_asgi", CODE_SERVES},
    {"/http/httptools_impl.py", "run_asgi", CODE_SERVES},
    {"/wsgiref/handlers.py", "run", CODE_SERVES},
    {"/gunicorn/workers/sync.py", "handle_request", CODE_SERVES},
    {"/gunicorn/workers/gthread.py", "handle_request", CODE_SERVES},
    {"/gunicorn/workers/base_async.py", "handle_request", CODE_SERVES},
    {"/waitress/task.py", "execute", CODE_SERVES},
    {"/gevent/pywsgi.py", "run_application", CODE_SERVES},
    {"/werkzeug/serving.py", "execute", CODE_SERVES},
    {"/celery/app/trace.py", "trace_task", CODE_RUNS_JOB},
    {"/starlette/background.py", "__call__", CODE_FOLLOWS_RESPONSE},
    {"/fastapi/routing.py", "run_endpoint_function", CODE_DISPATCHES},
    {"/starlette/routing.py", "app", CODE_DISPATCHES},
    {"/flask/app.py", "dispatch_request", CODE_DISPATCHES},
    {"/quart/app.py", "dispatch_request", CODE_DISPATCHES},
    {"/django/core/handlers/base.py", "make_view_atomic", CODE_IS_GIVEN_VIEW},
    {"/litestar/routes/http.py", "_get_response_data", CODE_DISPATCHES},
    {"/falcon/app.py", "_get_responder", CODE_DISPATCHES},
    {"/bottle.py", "match", CODE_DISPATCHES},
    {"/celery/utils/dispatch/signal.py", "send", CODE_SIGNALS},
};

static struct text last_part(struct text name)
{
    const char *start = name.characters.bytes;
    const char *dot = name.width == 1 && start ? memrchr(start, '.', name.characters.size) : NULL;
    if (dot)
        name.characters = (struct field){dot + 1, name.characters.size - (size_t)(dot + 1 - start)};
    return name;
}

static struct text parameter_from_end(struct python_reader reader, uintptr_t code, uint32_t place)
{
    const struct offsets *at = &reader.python->at;
    uint32_t count = memory_u32(reader.memory, code + at->code_argument_count);
    struct sequence names =
        python_sequence(reader, python_word(reader, code, at->code_local_names));
    return python_text(reader, place <= count ? sequence_item(reader, names, count - place) : 0);
}

/* Applications keep to the parameters' names in the specifications. */
static enum code_role role_by_parameters(struct python_reader reader, uintptr_t code)
{
    uint32_t flags = memory_u32(reader.memory, code + reader.python->at.code_flags);
    struct text last = parameter_from_end(reader, code, 1);
    if (flags & CODE_IS_COROUTINE)
        return text_equals(last, "send") &&
                       text_equals(parameter_from_end(reader, code, 2), "receive") &&
                       text_equals(parameter_from_end(reader, code, 3), "scope")
                   ? CODE_ASGI_APPLICATION
                   : CODE_OTHER;
    if (flags & CODE_IS_GENERATOR || !text_equals(last, "start_response"))
        return CODE_OTHER;
    struct text before = parameter_from_end(reader, code, 2);
    return text_equals(before, "environ") || text_equals(before, "env") ? CODE_WSGI_APPLICATION
                                                                        : CODE_OTHER;
}

enum code_role role_of_code(struct python_reader reader, uintptr_t code)
{
    const struct offsets *at = &reader.python->at;
    struct text name = python_text(reader, python_word(reader, code, at->code_name));
    struct text file = python_text(reader, python_word(reader, code, at->code_file));
    if (text_ends_with(file, "/threading.py") || text_ends_with(file, "/queue.py")) {
        if (text_equals(name, "Condition.wait") || text_equals(name, "wait"))
            return CODE_WAITS;
        return text_ends_with(name, "run") ? CODE_OTHER : CODE_SYNCHRONISES;
    }
    name = last_part(name);
    for (size_t i = 0; name.characters.size && i < COUNT_OF(ROLES); i++)
        if (ROLES[i].name[0] == *(const char *)name.characters.bytes &&
            text_equals(name, ROLES[i].name) && text_ends_with(file, ROLES[i].file))
            return ROLES[i].role;
    return role_by_parameters(reader, code);
}

static bool lies_in_named_package(struct text file)
{
    static const char FOLDER[] = "-packages/";
    char wanted[sizeof FOLDER + sizeof settings.span_patterns + 1];
    for (const char *pattern = (const char *)settings.span_patterns; *pattern;
         pattern += strlen(pattern) + 1) {
        char *end = stpcpy(stpcpy(wanted, FOLDER), pattern + 1);
        for (const char *after = "/."; *pattern == '=' && *after; after++) {
            end[0] = *after;
            end[1] = 0;
            if (text_contains(file, wanted))
                return true;
        }
    }
    return false;
}

bool code_seems_the_users(struct python_reader reader, uintptr_t code)
{
    struct text file = python_text(reader, python_word(reader, code, reader.python->at.code_file));
    if (text_contains(file, "-packages/"))
        return lies_in_named_package(file);
    return file.characters.size && *(const char *)file.characters.bytes != '<' &&
           !text_contains(file, "/lib/python3") && !text_contains(file, "/lib64/python3");
}
