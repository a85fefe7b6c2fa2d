/* What a method does at each turn in the life of a process. It gives only those that it needs. */
#pragma once

#include "spool/format.h"

#include <stdbool.h>
#include <stddef.h>

struct method_probes {
    enum method_flag method;
    void (*begin_process)(void);
    /* An interpreter that was not there for begin_process has been loaded, and is yet to start. */
    void (*load_python)(void);
    /* With the GIL, early in each interpreter's start-up. */
    void (*begin_python)(void);
    /* With the GIL, in an interpreter that is under way. So many innermost frames are the API's. */
    void (*enter_python)(size_t skipped_frames);
    void (*leave_python)(void);
    void (*end_process)(void);
    void (*continue_process)(void);
    void (*end_thread)(void);
    void (*set_own_work)(bool is_own);
    void (*discount)(uint64_t start);
};

/* Each is linked only into the agents for its method, so its tables take no room in the others. */
extern const struct method_probes memory_probes __attribute__((weak, visibility("hidden")));
extern const struct method_probes calls_probes __attribute__((weak, visibility("hidden")));
extern const struct method_probes contention_probes __attribute__((weak, visibility("hidden")));
