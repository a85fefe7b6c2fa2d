/* Notices an interpreter that was loaded with dlopen, as a frozen program's is.
 *
 * A hook on dlopen would lose its caller's RUNPATH. But every CPython asks for the locale as it
 * reads its first settings, before it has chosen its allocators or imported anything. */
#include "capture/process.h"
#include "capture/python.h"
#include "hooks/real.h"
#include "probes/probes.h"

#include <errno.h>
#include <locale.h>

EXPORT char *setlocale(int category, const char *locale)
{
    int saved_errno = errno;
    if (category == LC_CTYPE && !locale && is_recording() && !spool_is_closed() &&
        python_find_at((uintptr_t)__builtin_return_address(0)))
        probes_load_python();
    errno = saved_errno;
    return REAL(setlocale)(category, locale);
}
