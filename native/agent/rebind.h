/* Turns calls that the loader has bound, or will bind, to hooks. */
#pragma once

#include "base/system.h"

#include <link.h>

/* Either of these for each hook that is wanted, and then the last. */
EXPORT void cutaway_choose_hook(const char *name);
/* Returns whether `provider` defines the function. */
bool rebind_choose(const struct link_map *provider, const char *name, uintptr_t hook);
/* For a function of which there may be several by one name. REAL does not tell those apart. */
bool rebind_add(const char *name, uintptr_t real, uintptr_t hook);
EXPORT void cutaway_bind_hooks(void);

/* Whether this is the address of a chosen function, or of its hook. */
bool rebind_knows(uintptr_t address);

/* Takes the agent's own calls past a sanitizer, which would check its memcpy as the program's. */
void rebind_own_calls(void);
/* A program may ask whether its C library has a function, by a weak reference or with dlsym. It
 * must not be given a hook that has nothing behind it. */
void rebind_hide_lone_hooks(void);
/* Takes the hooks off again. They stay chosen. */
void rebind_undo(void);
