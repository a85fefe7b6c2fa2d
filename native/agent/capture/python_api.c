#include "agent/capture/python_api.h"

static void *(*make_posix_module)(void);
static void (*on_ready)(void);

static void *announce_and_make(void)
{
    on_ready();
    return make_posix_module();
}

/* Every interpreter imports posix before its first file. An audit hook would tell too, but the
 * program could notice that, and would pay for it at every audited call. */
void python_when_ready(void (*callback)(void))
{
    struct builtin_module {
        const char *name;
        void *(*make)(void);
    } **table = own_python ? python_symbol("PyImport_Inittab") : NULL;
    if (!table || on_ready)
        return;
    on_ready = callback;
    for (struct builtin_module *module = *table; module->name; module++)
        if (strcmp(module->name, "posix") == 0) {
            make_posix_module = module->make;
            module->make = announce_and_make;
        }
}
