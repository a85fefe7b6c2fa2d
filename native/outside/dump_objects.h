/* The walkers' readers of Python objects, for src/cutaway/dump/objects.py. Each reads afresh. */
#pragma once

#include "outside/threads.h"
#include "walk/cpython/frames.h"

/* A member of struct interpreter or of its offsets, or `main_interpreter`. 0 without Python. */
EXPORT uint64_t cutaway_dump_layout(struct process *process, const char *name);
/* It is valid until the next read. */
EXPORT struct text cutaway_dump_text(struct process *process, uintptr_t object);
EXPORT struct sequence cutaway_dump_sequence(struct process *process, uintptr_t object);
EXPORT struct items cutaway_dump_dict_items(struct process *process, uintptr_t dict);
EXPORT struct items cutaway_dump_set_items(struct process *process, uintptr_t set);
EXPORT struct items cutaway_dump_attributes(struct process *process, uintptr_t object);
EXPORT uintptr_t cutaway_dump_item(struct process *process, uintptr_t dict, const char *key);
EXPORT uintptr_t cutaway_dump_attribute(struct process *process, uintptr_t object,
                                        const char *name);
EXPORT uintptr_t cutaway_dump_local(struct process *process, uintptr_t frame, const char *name);
EXPORT uintptr_t cutaway_dump_thread_name(struct process *process, uintptr_t frame);
/* Whether it is a function of the standard library's threads, locks and queues, or of a loop's. */
EXPORT bool cutaway_dump_is_of_lock(enum code_role role);
