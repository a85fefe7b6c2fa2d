/* The live anonymous mappings, which unlike blocks of the heap can be freed in parts. */
#pragma once

#include "methods/heap/account.h"

bool mappings_create(void);
void mappings_add(struct account *account, const struct block *block, uint64_t time);

typedef void block_ending(struct account *account, struct block *block);
/* Calls back for each part that lies in the range, and returns whether there was any. */
bool mappings_remove(struct account *account, uintptr_t start, size_t size, block_ending *end_part);
/* Calls `visit` for each, under the lock. */
void mappings_update(void (*visit)(struct block *, void *), void *argument);
