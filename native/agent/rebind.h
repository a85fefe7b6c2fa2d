/* Turns calls that the loader has bound, or will bind, to hooks. */
#pragma once

#include "base/system.h"

#include <link.h>

/* Either of these for each hook that is wanted, and then the last. */
EXPORT void cutaway_choose_hook(const char *name);
/* Returns whether `provider` defines the function. */
bool rebind_choose(const struct link_map *provider, const char *name, uintptr_t hook);
EXPORT void cutaway_bind_hooks(void);

/* Takes the agent's own calls past a sanitizer, which would check its memcpy as the program's. */
void rebind_own_calls(void);
/* Takes the hooks off again. They stay chosen. */
void rebind_undo(void);
