/* Hooks on C11's locks and on `pthread_once`, which pass none of the exported hooks. */
#pragma once

#include <stdbool.h>

/* Returns whether there are new hooks to bind. */
bool c11_choose_hooks(void);
