/* Tells a lock from the one that had its address before, and records what it is called. */
#pragma once

#include "agent/capture/lane.h"

/* By a mark in a word of the lock that the C library never uses. std::mutex is made and destroyed
 * without any call, but its initialiser clears that word. */
uint64_t identity_by_stamp(void *spare_word, bool is_shared);

/* By a table, for locks whose end is seen. */
uint64_t identity_by_address(uintptr_t address);
void identity_forget(uintptr_t address);

/* Each records a resource's name, once. */
void describe_native(uint64_t resource, const void *address);
void describe_python(struct lane *lane, uint64_t resource, uintptr_t object);
