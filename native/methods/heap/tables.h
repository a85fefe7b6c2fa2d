/* Memory for the tables that grow with the program's heap. It is in RAM from the start, and
 * counted, so that it can be told from the program's own. */
#pragma once

#include "base/pages.h"

#include <stdbool.h>

/* Zeroed. NULL, and a loss is counted, if there is no room. */
void *table_allocate(size_t bytes, bool is_inherited);
/* For one that forked children do not inherit. */
void table_release(void *table, size_t bytes);
void table_release_inherited(void *table, size_t bytes);

void tables_begin_process(void);
int64_t tables_bytes(void);
/* How many pages the calling thread has brought in for them. Each counted as a fault of its own. */
int64_t tables_own_faults(void);
