/* The binaries loaded in this process, each noted when a stack first runs through it. */
#pragma once

#include "agent/capture/lane.h"

enum { MOST_MODULES = 4096 };

extern struct address_space own_address_space;

const struct module *modules_find(struct lane *lane, uintptr_t address);

/* Whether a module that has been found is the C or C++ library, which every thread passes through.
 */
bool modules_is_runtime(uint32_t id);

/* The result is in the lane's scratch space. */
const char *modules_find_path(struct lane *lane, const struct image *image);

/* Call after anything that may have unloaded a library. Returns whether it did. */
bool modules_forget_unloaded(void);

/* Tells of the functions in the lane's native stack that LLVM has compiled into memory. */
void modules_name_compiled_code(struct lane *lane);
/* Whether the address is in a library of Go's that has been noted. */
bool modules_is_known_go(uintptr_t address);
