/* The walk over Python's objects: breadth first, so that each is named by a shortest path. */
#pragma once

#include "methods/heap/graph_references.h"

/* Returns the object's node if it is new, and otherwise 0. */
uint32_t walk_reach(uint32_t holder, struct held held);
/* The same, as a held_visitor whose argument points to the holder. */
void walk_reach_held(struct held held, void *holder);
/* An object that is alive for its own sake, and that no other can be said to hold. */
void walk_add_scope(uintptr_t object, uint32_t step);

/* Follows the references of all that has been reached. */
void walk_drain(void);

/* A word in an object or a block, which may point to memory that it holds. */
struct lead {
    uintptr_t address;
    uint32_t holder;
};

/* Those that the walk has come by. */
extern struct graph_list walk_leads;

void walk_end(void);
