/* One thread's call paths. */
#pragma once

#include "base/array.h"
#include "spool/format.h"

/* A call as a probe sees it: addresses, which mean something only while the code lives. */
struct call {
    uintptr_t callee; /* a code object, a built-in's definition, or a machine address */
    uintptr_t site;   /* the caller's place in its code, or 0 */
};

/* The same call as the spool knows it. */
struct named_call {
    uint64_t frame;      /* 0 if the callee is not to be probed */
    uint64_t site_frame; /* the caller at its call instruction, or 0 */
    bool is_import;
    bool is_local; /* Python code that is not installed */
};

enum { ROOT_PATH = 0, NOT_PROBED = UINT32_MAX };

enum path_kind {
    PATH_ORDINARY,
    PATH_LANDMARK, /* one of the first few from its call site, which no limit keeps out */
    PATH_FLAT,     /* the marker of the limit, or a callee under it */
};

struct path {
    struct call_totals *totals;
    uint32_t page, context; /* for which `totals` is valid; the first is the ledger's */
    uint32_t parent, next_in_bucket, next_landmark;
    uint8_t kind, earlier_landmarks; /* The second counts those of its site. */
    bool is_in_import, is_local;
    uint64_t frame, stack, caller_stack;
    uint64_t site; /* a hash of the place that calls it, whatever the path to that */
};

/* How many paths have been made. */
struct budget {
    uint32_t whole, flat;
};

struct edge {
    struct call call;
    uint32_t from, to;
    uint32_t generation, code_deaths; /* when it was last checked, and when it was made */
};

/* They share a line of the processor's cache. */
struct edge_pair {
    struct edge newer, older;
};

struct tree {
    struct pages paths, buckets, landmarks, edges;
    uint32_t path_count, capacity;
    struct budget in_imports, elsewhere;
    uint8_t window_shift;
    bool is_scratch; /* Its stacks are not recorded. */
};

static inline struct path *tree_path(const struct tree *tree, uint32_t index)
{
    return (struct path *)tree->paths.start + index;
}

/* A place in the tables of buckets and edges. Paths that are made together run together, so what
 * a path calls lies in a window that begins at its index, and the processor's caches hold that. */
static inline size_t tree_place(const struct tree *tree, uint32_t from, uint64_t hash)
{
    return from + (hash >> tree->window_shift);
}

/* Edges are a cache: this is where the one for a call would be. */
static inline struct edge_pair *tree_edges(const struct tree *tree, uint32_t from, struct call call)
{
    /* The site is scaled so that a nearby callee and site do not cancel out. */
    enum { SITE_SCALE = 0x2545f491 };
    uint64_t hash = (call.callee + call.site * SITE_SCALE) * GOLDEN_MULTIPLIER;
    return (struct edge_pair *)tree->edges.start + tree_place(tree, from, hash);
}

bool tree_begin(struct tree *tree);
void tree_release(struct tree *tree);

/* The path that a call leads to, which is made if need be. Paths and edges may move. */
uint32_t tree_follow(struct tree *tree, uint32_t from, struct named_call call);
