/* Where paths start in the calling thread's interpreter: its modules, and its threads' frames. */
#pragma once

#include <stdint.h>

void roots_add(void);
/* The path of the file that runs as __main__, as a str; or 0. */
uintptr_t roots_main_file(void);
