/* The graph of live memory while it is built. src/cutaway/spool/graph.py says what its parts mean.
 *
 * Nodes, steps and names are known by their numbers, since the arrays move as they grow. Once the
 * budget is spent, graph_is_cut is true, and what would have been new is 0. */
#pragma once

#include "agent/capture/taps.h"
#include "base/array.h"

enum { GRAPH_ROOT = 0 };
/* As a node's unexplained references: it has so many that the search cannot use them up. */
enum { UNCOUNTED = -1 };

struct reference {
    uint32_t holder, label;
};

bool graph_begin(void);
void graph_write(uintptr_t main_file);
void graph_end(void);

bool graph_is_cut(void);
/* Reads the clock now and then. */
bool graph_may_go_on(void);
/* For the rows that sum up what was left out, which must not be left out themselves. */
void graph_allow_summing_up(void);

/* A list that counts against the budget. */
struct graph_list {
    struct pages pages;
    size_t count;
};

/* NULL if there is no room. */
void *graph_list_add(struct graph_list *list, size_t item_size);

/* `prefix` must stay as it is, and `text` is a str or 0. */
uint32_t graph_name(const char *prefix, uintptr_t text);
uint32_t graph_step(struct graph_step step);
/* The step from a node to something that it holds. */
uint32_t graph_step_from(struct reference from, uint32_t name, enum step_kind kind);
enum step_kind graph_kind_of(uint32_t node);

struct graph_node *graph_node(uint32_t node);
/* For what has a single holder. */
uint32_t graph_group(uint32_t holder, uint32_t step, uint64_t stack);
/* For what may have several. */
uint32_t graph_add_shared(uintptr_t address, struct graph_node node);
/* A node under the root, with a path of its own. */
uint32_t graph_origin(uint32_t name, enum step_kind kind);
/* Counts bytes as part of a node, whichever stack allocated them. */
void graph_add_bytes(uint32_t node, uint64_t stack, int64_t bytes);
int64_t graph_bytes(void);

/* Returns whether the address is new. */
bool graph_visit(uintptr_t address);
bool graph_has_visited(uintptr_t address);
/* Another reference to an address that has been visited. */
void graph_refer_again(struct reference from, uintptr_t address);
/* Later references to the nodes so far are garbage's, and keep nothing alive. */
void graph_close_to_edges(void);
