/* Notices an interpreter that dlopen brings, as in a frozen program, and what dlclose takes away.
 */
#include "agent/capture/modules.h"
#include "agent/capture/process.h"
#include "agent/capture/python.h"
#include "agent/capture/python_search.h"
#include "agent/methods.h"
#include "agent/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <locale.h>

/* A hook on dlopen would lose its caller's RUNPATH. But every CPython asks for the locale as it
 * reads its first settings, before it has chosen its allocators or imported anything. */
EXPORT char *setlocale(int category, const char *locale)
{
    int saved_errno = errno;
    if (category == LC_CTYPE && !locale && is_recording() && !spool_is_closed() &&
        python_find_at((uintptr_t)__builtin_return_address(0)))
        methods_load_python();
    errno = saved_errno;
    return REAL(setlocale)(category, locale);
}

static THREAD_LOCAL unsigned open_dlcloses;

/* The last of a library's destructors calls this, with an address in its data, and dlclose unmaps
 * it next. Nothing sooner shows that an interpreter which was never finalised is about to go. */
EXPORT void __cxa_finalize(void *library);
void __cxa_finalize(void *library)
{
    REAL(__cxa_finalize)(library);
    const struct interpreter *python = open_dlcloses ? own_python : NULL;
    if (python && (uintptr_t)library >= python->image.start &&
        (uintptr_t)library < python->image.end) {
        python_forget();
        threads_await_walks();
    }
}

EXPORT int dlclose(void *handle)
{
    bool is_python_aside = is_recording() && python_set_aside();
    open_dlcloses++;
    int result = REAL(dlclose)(handle);
    open_dlcloses--;
    if (is_recording() && modules_forget_unloaded())
        native_trails_forget_rules();
    if (is_python_aside)
        python_take_back();
    return result;
}
