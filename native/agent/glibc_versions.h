/* Whether the agent can load beside a C library other than the one that it runs on. */
#pragma once

#include <stdbool.h>

/* Takes the path of a program's loader. Uses the stack alone. */
bool glibc_suits_agent(const char *loader);
