/* Carrying out a plan: stubs beside a binary, and jumps to them in its code. */
#pragma once

#include "methods/calls/patching/plans.h"
#include "walk/unwind/unwind.h"

/* No other thread may be running the module's code. Returns how many functions it has patched, or
 * -1 if the system does not allow it. */
long stubs_install(const struct module *module, const struct plan *plan, uintptr_t probe);
/* False again once the module has been unloaded, even if it is back in the same place. */
bool stubs_are_installed(const struct module *module, struct memory *memory);

/* Makes all stubs skip their probes, if the process is paused or the recording is over. */
void stubs_rest(void);
/* Takes that back, if neither is so. */
void stubs_wake(void);
void stubs_report_limit(enum patch_outcome limit);
