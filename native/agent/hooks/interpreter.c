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

EXPORT int dlclose(void *handle)
{
    bool is_python_aside = is_recording() && python_set_aside();
    int result = REAL(dlclose)(handle);
    if (is_recording() && modules_forget_unloaded())
        shortcuts_forget_rules();
    if (is_python_aside)
        python_take_back();
    return result;
}
