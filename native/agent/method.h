/* What a method does at each turn in the life of a process. It gives only the callbacks that it
 * needs. All act on the calling thread. */
#pragma once

#include "agent/task.h"
#include "spool/spool.h"

#include <signal.h>

/* Ignored by default, so one that outlives an exec cannot kill the new program. */
enum { AGENT_SIGNAL = SIGURG };

struct function_start {
    uintptr_t frame, caller, code_address;
    struct code code; /* It may have no id yet. */
};

enum interest {
    INTEREST_NEVER, /* in any call of that code */
    INTEREST_NOT_NOW,
    INTEREST_NOW_AND_THEN,
    INTEREST_NOT_WITHIN, /* nor in what this call goes on to call */
    INTEREST_UNTIL_END,
};

struct method {
    enum method_flag flag;
    /* Otherwise methods are called in no certain order. */
    bool goes_first;

    /* Also in a forked child, and for each recording that the program begins itself. */
    void (*begin_process)(void);
    /* Also before an exec, which may fail. */
    void (*end_process)(void);
    /* Takes that back, after an exec that failed. */
    void (*continue_process)(void);

    /* An interpreter that was not there for begin_process has been loaded, and is yet to start. */
    void (*load_python)(void);
    /* With the GIL, early in each interpreter's start-up. */
    void (*begin_python)(void);
    /* With the GIL, in an interpreter that is under way. So many innermost frames are the API's. */
    void (*enter_python)(size_t skipped_frames);
    void (*leave_python)(void);

    /* With the GIL, once a module has been imported, or is found to be. It may come twice. */
    void (*import_module)(const char *name);
    /* While the watch is open (watch.h): a function starts; one that was of interest ends. */
    enum interest (*start_function)(const struct function_start *start);
    void (*end_function)(uintptr_t frame);

    /* The thread's context is still the task's when it is suspended, and already when it resumes.
     * A task that has ended is not suspended first. Neither may call Python. */
    void (*suspend_task)(struct task *task, const struct suspension *suspension);
    void (*resume_task)(struct task *task, bool is_cancelled);
    /* After a coroutine's step, when Python may be called again. */
    void (*end_step)(void);

    /* Around work that another method does through the program's functions. */
    void (*set_own_work)(bool is_own);
    /* The interpreter made this object, which starts its block, only to pass it to a probe. */
    void (*disown_object)(void *object);
    /* The ticks since `start` went to another method's probe. */
    void (*discount)(uint64_t start);

    /* The thread is about to start another, which will run this. */
    void (*create_thread)(void *(*routine)(void *));
    /* The process has resumed. */
    void (*end_pause)(void);
    /* The program has named this moment. */
    void (*note_mark)(void);
    /* In the handler of a sample. For a method that has this, the sampler runs at the kernel's
     * ticks even when nothing else needs it. */
    void (*note_sample)(uint64_t stack, uint32_t context);

    /* AGENT_SIGNAL can reach the thread from now on. */
    void (*release_signal)(void);
    /* The program needs AGENT_SIGNAL for itself until then. It follows hold_signal. */
    void (*yield_signal)(void);

    /* The rest are called while the method is off too: an earlier recording may have left state. */

    /* No more of AGENT_SIGNAL may come, as before an exec. */
    void (*hold_signal)(void);
    /* Returns whether the signal was this method's. */
    bool (*take_signal)(const siginfo_t *info, const ucontext_t *context);
    /* At the end of a handler of the program's that blocks AGENT_SIGNAL. */
    void (*end_masking_handler)(void);
    /* It may be in a signal handler. Also for the thread that goes on in a forked child. */
    void (*begin_thread)(void);
    void (*end_thread)(void);
    /* Its notes are about to go. This may be on any thread. */
    void (*end_task)(struct task *task);
    /* Between two attaches, with the GIL: lets go of memory, and of all that has the spool's ids.
     * Other threads go on, and one may have been held up in a hook. */
    void (*forget_recording)(void);
    /* In a forked child, where timers and events were not inherited. */
    void (*forget_thread)(void);
};

/* The linker gathers these, so an agent has the methods that it is linked with and names none. */
#define REGISTER_METHOD(name) \
    static const struct method *const registered \
        __attribute__((used, section("cutaway_methods"))) = &name

/* A method's hooks stay in place between recordings, so they ask. */
static inline bool method_is_on(enum method_flag flag)
{
    return settings.methods & flag;
}
