/* Without perf events, nothing tells of new threads, children and programs. */
#pragma once

#include "outside/threads.h"

/* Among the threads and processes that are marked as having stirred. */
void discover(void);
