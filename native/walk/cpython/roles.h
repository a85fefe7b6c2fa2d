/* What a function is to locks, loops, pools and servers, told by its name and its file. */
#pragma once

#include "walk/cpython/objects.h"

enum code_role {
    CODE_OTHER,
    /* The standard library's locks. */
    CODE_SYNCHRONISES,
    CODE_WAITS,
    /* Loops and tasks. A method's first local is its object. */
    CODE_LOOP,
    CODE_CALLBACK,
    CODE_SPAWNS_TASK,
    CODE_WRAPS_TASK,
    CODE_JOINS_TASKS,
    CODE_AWAITS_NEWEST_TASK,
    CODE_MINDS_TASKS, /* a loop's own task, which awaits all of the program's */
    CODE_ACQUIRES,
    CODE_PARKS,
    CODE_RELEASES,
    /* Pools. */
    CODE_SUBMITS_ITEM,
    CODE_SUBMITS_NUMBERED,
    CODE_TAKES_ITEMS,
    CODE_TAKES_NUMBERED,
    CODE_LENDS_CONTEXT,
    CODE_RUNS_CONTEXT,
    CODE_TAKES_CONTEXT, /* a task that plain code on another thread has asked for */
    CODE_AWAITS_JOB,
    CODE_BATCHES,
    CODE_BATCHES_LATER,
    /* Spans. */
    CODE_SERVES,
    CODE_RUNS_JOB,
    CODE_WSGI_APPLICATION,
    CODE_ASGI_APPLICATION,
    CODE_FOLLOWS_RESPONSE,
    CODE_IS_GIVEN_VIEW,
    CODE_DISPATCHES, /* The user's function that comes next is the handler. */
    CODE_SIGNALS,    /* Those that this calls are not. */
};

static inline bool role_is_of_lock(enum code_role role)
{
    return role == CODE_SYNCHRONISES || role == CODE_WAITS || role == CODE_ACQUIRES ||
           role == CODE_PARKS;
}

/* A code object's flags. */
enum {
    CODE_IS_FUNCTION = 0x1,
    CODE_TAKES_KEYWORDS = 0x8,
    CODE_TAKES_ANYTHING = 0x4 | CODE_TAKES_KEYWORDS,
    CODE_IS_NESTED = 0x10,
    CODE_IS_GENERATOR = 0x20 | 0x200,
    CODE_IS_COROUTINE = 0x80,
};

enum code_role role_of_code(struct python_reader reader, uintptr_t code);

/* Whether it is not installed, or lies in a package that the settings name. Ingest knows better,
 * but a span needs its name at once. */
bool code_seems_the_users(struct python_reader reader, uintptr_t code);
