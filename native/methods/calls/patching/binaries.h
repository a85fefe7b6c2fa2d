/* Patches each binary before any of its code can be running in another thread. */
#pragma once

/* The program, and the libraries that it started with. */
void patching_begin_process(void);
