#include "methods/calls/tree.h"

#include "agent/capture/stack.h"
#include "base/held_signals.h"

enum { FIRST_CAPACITY = 256, WIDEST_WINDOW = 4096, RECURSION_REACH = 64, LANDMARKS_FOR_A_SITE = 4 };
enum { SPARE_PATHS = 250000 };
/* Installed code has lines in the first of so many parts of a thread's paths. */
enum { PARTS_OF_BUDGET = 16 };

static uint32_t *bucket_of(const struct tree *tree, uint32_t parent, uint64_t stack)
{
    return (uint32_t *)tree->buckets.start + tree_place(tree, parent, stack);
}

static uint32_t *landmarks_of(const struct tree *tree, uint64_t site)
{
    return (uint32_t *)tree->landmarks.start + hash_scale(site, tree->capacity);
}

static void link_path(struct tree *tree, uint32_t index)
{
    struct path *path = tree_path(tree, index);
    uint32_t *bucket = bucket_of(tree, path->parent, path->stack);
    path->next_in_bucket = *bucket;
    *bucket = index;
    if (path->kind == PATH_LANDMARK) {
        path->next_landmark = *landmarks_of(tree, path->site);
        *landmarks_of(tree, path->site) = index;
    }
}

static bool grow(struct tree *tree, size_t capacity)
{
    size_t window = capacity < WIDEST_WINDOW ? capacity : WIDEST_WINDOW, places = capacity + window;
    if (!pages_reserve(&tree->paths, capacity * sizeof(struct path)) ||
        !pages_reserve(&tree->buckets, places * sizeof(uint32_t)) ||
        !pages_reserve(&tree->landmarks, capacity * sizeof(uint32_t)) ||
        !pages_reserve(&tree->edges, places * sizeof(struct edge_pair)))
        return false;
    tree->capacity = (uint32_t)capacity;
    tree->window_shift = (uint8_t)(64 - __builtin_ctzl(window));
    memset(tree->buckets.start, 0, places * sizeof(uint32_t));
    memset(tree->landmarks.start, 0, capacity * sizeof(uint32_t));
    for (uint32_t index = 1; index < tree->path_count; index++)
        link_path(tree, index);
    return true;
}

bool tree_begin(struct tree *tree)
{
    *tree = (struct tree){.path_count = 1};
    return grow(tree, FIRST_CAPACITY);
}

void tree_release(struct tree *tree)
{
    pages_release(&tree->paths);
    pages_release(&tree->buckets);
    pages_release(&tree->landmarks);
    pages_release(&tree->edges);
}

static uint32_t find(const struct tree *tree, uint32_t parent, uint64_t stack)
{
    uint32_t index = *bucket_of(tree, parent, stack);
    while (index && tree_path(tree, index)->stack != stack)
        index = tree_path(tree, index)->next_in_bucket;
    return index;
}

/* ROOT_PATH if there is no memory. */
static uint32_t add(struct tree *tree, struct path path)
{
    if (tree->path_count == tree->capacity) {
        uint64_t mask = signals_hold();
        bool has_grown = grow(tree, 2 * (size_t)tree->capacity);
        signals_let_in(mask);
        if (!has_grown)
            return ROOT_PATH;
    }
    if (!tree->is_scratch)
        stack_extend(path.caller_stack, path.frame);
    /* A handler may jump away between any two of these steps. */
    uint32_t index = tree->path_count;
    *tree_path(tree, index) = path;
    atomic_signal_fence(memory_order_seq_cst);
    tree->path_count++;
    atomic_signal_fence(memory_order_seq_cst);
    link_path(tree, index);
    return index;
}

/* A site's newest landmark comes first in its list. */
static uint8_t count_landmarks(const struct tree *tree, uint64_t site)
{
    uint32_t index = *landmarks_of(tree, site);
    while (index && tree_path(tree, index)->site != site)
        index = tree_path(tree, index)->next_landmark;
    return index ? tree_path(tree, index)->earlier_landmarks + 1 : 0;
}

static bool is_on_path(const struct tree *tree, uint32_t index, uint64_t frame)
{
    for (int step = 0; index && step < RECURSION_REACH;
         step++, index = tree_path(tree, index)->parent)
        if (tree_path(tree, index)->frame == frame)
            return true;
    return false;
}

static struct budget *budget_for(struct tree *tree, const struct path *path)
{
    return path->is_in_import ? &tree->in_imports : &tree->elsewhere;
}

static uint64_t marker_frame(void)
{
    return make_frame(FRAME_MARKER, 0, MARKER_PATH_LIMIT);
}

/* A frame under the caller of `beside`. ROOT_PATH if it is new and `limit` flat paths exist. */
static uint32_t find_or_add_flat(struct tree *tree, struct path beside, uint64_t frame,
                                 size_t limit)
{
    uint64_t stack = stack_id(beside.caller_stack, frame);
    uint32_t index = find(tree, beside.parent, stack);
    if (index || budget_for(tree, &beside)->flat >= limit)
        return index;
    budget_for(tree, &beside)->flat++;
    return add(tree, (struct path){.parent = beside.parent,
                                   .kind = PATH_FLAT,
                                   .is_in_import = beside.is_in_import,
                                   .frame = frame,
                                   .stack = stack,
                                   .caller_stack = beside.caller_stack});
}

/* The callee under a marker that takes the place of `replaced`, or ROOT_PATH. */
static uint32_t find_or_add_under_marker(struct tree *tree, struct path replaced, uint64_t callee,
                                         size_t limit)
{
    uint32_t marker = find_or_add_flat(tree, replaced, marker_frame(), limit);
    if (!marker)
        return ROOT_PATH;
    struct path under = {.parent = marker,
                         .is_in_import = replaced.is_in_import,
                         .caller_stack = tree_path(tree, marker)->stack};
    return find_or_add_flat(tree, under, callee, limit);
}

static bool is_flat(const struct tree *tree, uint32_t index)
{
    return tree_path(tree, index)->kind == PATH_FLAT;
}

/* Callees go flat under a marker, on the line that calls them. That keeps their calls and own time,
 * and the inclusive time of every caller above the marker. A further limit moves the marker up to
 * the nearest landmark, and a last one drops the callee's name. */
static uint32_t follow_past_limit(struct tree *tree, struct path wanted)
{
    struct path replaced = wanted;
    while (is_flat(tree, replaced.parent))
        replaced = *tree_path(tree, replaced.parent);
    uint32_t index = find_or_add_under_marker(tree, replaced, wanted.frame, settings.most_paths);
    if (index)
        return index;
    while (replaced.parent && tree_path(tree, replaced.parent)->kind != PATH_LANDMARK)
        replaced = *tree_path(tree, replaced.parent);
    index = find_or_add_under_marker(tree, replaced, wanted.frame, 3 * (size_t)settings.most_paths);
    return index ? index : find_or_add_flat(tree, replaced, marker_frame(), SIZE_MAX);
}

/* Puts the path under a stack that ends in its caller, and gives the one that is there already. */
static uint32_t find_under(const struct tree *tree, struct path *path, uint64_t caller_stack)
{
    path->caller_stack = caller_stack;
    path->stack = stack_id(caller_stack, path->frame);
    stack_foresee(path->stack);
    return find(tree, path->parent, path->stack);
}

static void consider_as_landmark(struct tree *tree, struct path *path, const struct path *parent,
                                 uint64_t site_frame)
{
    /* Each piece of generated code is a new callee with new sites, so those must end somewhere. */
    if (parent->frame == marker_frame() ||
        (!site_frame && budget_for(tree, path)->whole >= settings.most_paths + SPARE_PATHS))
        return;
    /* Where the instruction is not known, the pair of functions stands for it. */
    uint64_t site = site_frame ? site_frame : stack_id(parent->frame, path->frame);
    path->site = stack_id(site, path->is_in_import);
    path->earlier_landmarks = count_landmarks(tree, path->site);
    if (path->earlier_landmarks < LANDMARKS_FOR_A_SITE)
        path->kind = PATH_LANDMARK;
}

uint32_t tree_follow(struct tree *tree, uint32_t from, struct named_call call)
{
    const struct path parent = *tree_path(tree, from);
    struct path path = {.parent = from,
                        .is_in_import = parent.is_in_import || call.is_import,
                        .is_local = call.is_local,
                        .frame = call.frame};
    /* Between them, the libraries that are imported have too many sites. */
    bool is_of_libraries = !parent.is_local && !call.is_local;
    bool may_matter = !(is_of_libraries && parent.is_in_import);
    /* Two recursive call sites would double the paths at every level. */
    bool has_line = may_matter && from && call.site_frame && parent.frame != marker_frame() &&
                    !is_on_path(tree, from, call.frame);
    uint64_t caller_stack =
        has_line ? stack_id(parent.caller_stack, call.site_frame) : parent.stack;
    stack_foresee(caller_stack);
    uint32_t index = find_under(tree, &path, caller_stack);
    if (index)
        return index;

    if (may_matter)
        consider_as_landmark(tree, &path, &parent, call.site_frame);
    struct budget *budget = budget_for(tree, &path);
    /* Lines multiply the paths several times, and no function's figures depend on them. */
    if (has_line && is_of_libraries && path.kind != PATH_LANDMARK && parent.kind != PATH_FLAT &&
        budget->whole >= settings.most_paths / PARTS_OF_BUDGET) {
        has_line = false;
        if ((index = find_under(tree, &path, parent.stack)))
            return index;
    }
    if (has_line && (path.kind == PATH_LANDMARK || parent.kind != PATH_FLAT) && !tree->is_scratch)
        stack_extend(parent.caller_stack, call.site_frame);
    if (path.kind != PATH_LANDMARK &&
        (parent.kind == PATH_FLAT || budget->whole >= settings.most_paths))
        return follow_past_limit(tree, path);
    budget->whole++;
    return add(tree, path);
}
