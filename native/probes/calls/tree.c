#include "probes/calls/tree.h"

#include "capture/stack.h"

enum { FIRST_CAPACITY = 256, EDGES_FOR_A_PATH = 2, RECURSION_REACH = 64 };

static uint32_t *bucket_of(const struct tree *tree, uint64_t stack)
{
    return (uint32_t *)tree->buckets.start + (stack >> tree->edge_shift);
}

static size_t capacity_of(const struct tree *tree)
{
    return tree->edge_shift ? ((size_t)1 << (64 - tree->edge_shift)) / EDGES_FOR_A_PATH : 0;
}

static bool grow(struct tree *tree, size_t capacity)
{
    size_t slots = capacity * EDGES_FOR_A_PATH;
    if (!pages_reserve(&tree->paths, capacity * sizeof(struct path)) ||
        !pages_reserve(&tree->buckets, slots * sizeof(uint32_t)) ||
        !pages_reserve(&tree->edges, slots * sizeof(struct edge)))
        return false;
    tree->edge_shift = (uint8_t)(64 - __builtin_ctzl(slots));
    memset(tree->buckets.start, 0, slots * sizeof(uint32_t));
    for (uint32_t index = 1; index < tree->path_count; index++) {
        uint32_t *bucket = bucket_of(tree, tree_path(tree, index)->stack);
        tree_path(tree, index)->next_in_bucket = *bucket;
        *bucket = index;
    }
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
    pages_release(&tree->edges);
}

static uint32_t find(const struct tree *tree, uint64_t stack)
{
    uint32_t index = *bucket_of(tree, stack);
    while (index && tree_path(tree, index)->stack != stack)
        index = tree_path(tree, index)->next_in_bucket;
    return index;
}

/* ROOT_PATH if the path is new and the tree has `limit` paths already. */
static uint32_t find_or_add(struct tree *tree, uint32_t from, struct named_call call, size_t limit)
{
    const struct path parent = *tree_path(tree, from);
    uint64_t caller =
        call.site_frame ? stack_id(parent.caller_stack, call.site_frame) : parent.stack;
    uint64_t stack = stack_id(caller, call.frame);
    uint32_t index = find(tree, stack);
    if (index || tree->path_count >= limit ||
        (tree->path_count == capacity_of(tree) && !grow(tree, 2 * capacity_of(tree))))
        return index;
    if (!tree->is_scratch)
        stack_extend(call.site_frame ? stack_extend(parent.caller_stack, call.site_frame) : caller,
                     call.frame);
    index = tree->path_count++;
    uint32_t *bucket = bucket_of(tree, stack);
    *tree_path(tree, index) = (struct path){.parent = from,
                                            .next_in_bucket = *bucket,
                                            .is_past_limit = limit > settings.most_paths,
                                            .frame = call.frame,
                                            .stack = stack,
                                            .caller_stack = caller};
    return *bucket = index;
}

static bool is_on_path(const struct tree *tree, uint32_t index, uint64_t frame)
{
    for (int step = 0; index && step < RECURSION_REACH;
         step++, index = tree_path(tree, index)->parent)
        if (tree_path(tree, index)->frame == frame)
            return true;
    return false;
}

/* Callees go flat under a marker. That keeps their calls and own time, and the inclusive time of
 * every caller above the marker. Further limits move the marker to the root, then drop the name. */
static uint32_t follow_past_limit(struct tree *tree, uint32_t from, uint64_t frame)
{
    const struct named_call marker = {make_frame(FRAME_MARKER, 0, MARKER_PATH_LIMIT)};
    while (tree_path(tree, from)->is_past_limit)
        from = tree_path(tree, from)->parent;
    size_t limit = 2 * (size_t)settings.most_paths;
    uint32_t under = find_or_add(tree, from, marker, limit);
    uint32_t index =
        under ? find_or_add(tree, under, (struct named_call){frame}, limit) : ROOT_PATH;
    if (index)
        return index;
    under = find_or_add(tree, ROOT_PATH, marker, UINT32_MAX);
    index = find_or_add(tree, under, (struct named_call){frame}, 2 * limit);
    return index ? index : under;
}

uint32_t tree_follow(struct tree *tree, uint32_t from, struct named_call call)
{
    /* Two recursive call sites would double the paths at every level. */
    if (!from || is_on_path(tree, from, call.frame))
        call.site_frame = 0;
    uint32_t index = tree_path(tree, from)->is_past_limit
                         ? ROOT_PATH
                         : find_or_add(tree, from, call, settings.most_paths);
    if (index)
        return index;
    static atomic_flag is_noticed = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&is_noticed))
        process_notice(NOTICE_PATH_LIMIT);
    return follow_past_limit(tree, from, call.frame);
}
