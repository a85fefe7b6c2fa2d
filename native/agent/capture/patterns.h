/* The patterns of --include, --exclude and --span, against dotted names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LONGEST_NAME = 512 };

/* `patterns` is a list in the settings. Only those with that sign count. */
bool patterns_match(const uint8_t *patterns, char sign, const char *name, bool if_none);

/* The name of a frame's function, as the views have it. It needs the GIL, and may leave an error.
 */
void patterns_name_frame(uintptr_t frame, char name[LONGEST_NAME]);
