/* Decides whether a program can take the agent. Preloading it blindly would make another C
 * library's loader fail, or print to the program's stderr. */
#pragma once

#include "base/system.h"
#include "spool/format.h"

enum verdict inspect_program(int directory, const char *path);

/* For the recorder, which starts the first program. */
EXPORT int cutaway_inspect_program(const char *path);
