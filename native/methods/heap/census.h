/* What the process's resident memory consists of, taken as it reaches new heights and at the end.
 */
#pragma once

#include "methods/heap/residence.h"

enum census_need { CENSUS_IF_MUCH_HIGHER, CENSUS_IF_HIGHER, CENSUS_AT_END };

void census_begin_process(void);

/* Notes that a block's pages are the heap's. Returns the bytes of those that were not yet. */
int64_t census_note_block(uintptr_t address, size_t size);
/* For a range that is unmapped, mapped afresh or handed back. */
void census_forget_pages(uintptr_t start, size_t size);
/* For a block that goes: the pages that it never touched are still fresh for the next. */
void census_forget_absent_pages(uintptr_t start, size_t size);

/* Whether the process has been higher than at its last census, to speak of. */
bool census_is_outdated(const struct residence *residence);
/* One thread at a time, which holds no lock of the heap's. */
void census_consider(const struct residence *residence, enum census_need need);
