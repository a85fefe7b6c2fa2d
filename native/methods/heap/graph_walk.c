#include "methods/heap/graph_walk.h"

#include "methods/heap/blocks.h"
#include "methods/heap/graph_guard.h"
#include "methods/heap/graph_sizes.h"
#include "methods/heap/types.h"

enum { POPULAR = 256, LARGEST_CONSTANT = 256, LOOK_AHEAD = 4 };

struct waiting {
    uintptr_t object;
    uint32_t node;
};

struct graph_list walk_leads;
static struct graph_list this_level, next_level;

static void enqueue(uintptr_t object, uint32_t node)
{
    struct waiting *waiting = graph_list_add(&next_level, sizeof *waiting);
    if (waiting)
        *waiting = (struct waiting){.object = object, .node = node};
}

static bool is_static(uintptr_t object, const struct layout *layout)
{
    return python_has_data_at((void *)object) ||
           (layout->family == FAMILY_CLASS &&
            !(PYTHON_FIELD(uintptr_t, object, type_flags) & TYPE_IS_ON_HEAP));
}

/* A name or a number that is used all over would bring an edge for each use. */
static bool is_constant(const struct layout *layout, int32_t count, struct allocation own)
{
    return layout->family == FAMILY_PLAIN && !layout->is_collected &&
           (count == UNCOUNTED || (count >= POPULAR && own.bytes && own.bytes <= LARGEST_CONSTANT));
}

static uint32_t node_for(uint32_t holder, struct held held, const struct layout *layout,
                         struct allocation own)
{
    int32_t count = reference_count(held.object);
    if (is_constant(layout, count, own))
        return graph_origin(graph_name("[shared names and numbers]", 0), STEP_REST);
    /* lru_cache has a second reference to each link, of which it does not tell. */
    count -= layout->family == FAMILY_CACHE_LINK && count > 1;
    enum step_kind kind = layout->family == FAMILY_CELL ? STEP_PART : held.kind;
    uint32_t step =
        graph_step_from((struct reference){.holder = holder, .label = held.label},
                        kind == STEP_OBJECT ? references_name_of(held.object, layout) : 0, kind);
    if (count == 1)
        return graph_group(holder, step, own.stack);
    return graph_add_shared(
        held.object, (struct graph_node){.stack = own.stack,
                                         .parent = holder,
                                         .step = step,
                                         .unexplained = count == UNCOUNTED ? count : count - 1});
}

static void take_in(uintptr_t object, const struct layout *layout, struct allocation own,
                    uint32_t node)
{
    graph_node(node)->count++;
    sizes_count(object, layout, own, node);
    if (layout->is_collected || layout->has_members || layout->native_words ||
        layout->family == FAMILY_ARRAY)
        enqueue(object, node);
}

uint32_t walk_reach(uint32_t holder, struct held held)
{
    if (!graph_may_go_on())
        return 0;
    if (graph_has_visited(held.object)) {
        graph_refer_again((struct reference){.holder = holder, .label = held.label}, held.object);
        return 0;
    }
    blocks_foresee(held.object); /* The two misses of the cache then overlap. */
    const struct layout layout = layout_of(held.object);
    if (!layout.family || is_static(held.object, &layout))
        return 0;
    struct allocation own = allocation_at(held.object - layout.prefix);
    uint32_t node = node_for(holder, held, &layout, own);
    if (!node || !graph_visit(held.object))
        return 0;
    take_in(held.object, &layout, own, node);
    return node;
}

void walk_reach_held(struct held held, void *holder)
{
    walk_reach(*(uint32_t *)holder, held);
}

void walk_add_scope(uintptr_t object, uint32_t step)
{
    const struct layout layout = layout_of(object);
    if (!layout.family || is_static(object, &layout) || !graph_visit(object))
        return;
    struct allocation own = allocation_at(object - layout.prefix);
    uint32_t node = graph_group(GRAPH_ROOT, step, own.stack);
    if (node)
        take_in(object, &layout, own, node);
}

static void note_leads(struct waiting holder, const struct layout *layout)
{
    for (uint64_t words = layout->native_words; words; words &= words - 1) {
        uintptr_t word = first_marked_word(holder.object, words);
        bool is_lead = may_be_pointer(word) && !graph_has_visited(word) &&
                       (allocation_at(word).bytes || allocation_at(word - HEADER_PART).bytes ||
                        allocation_at(word - LONGEST_PREFIX).bytes);
        struct lead *lead = is_lead ? graph_list_add(&walk_leads, sizeof *lead) : NULL;
        if (lead)
            *lead = (struct lead){.address = word, .holder = holder.node};
    }
}

/* Only the function knows the names of its closure's cells, so their tuple does not wait. */
static void reach_from_function(struct held held, void *argument)
{
    const struct waiting *function = argument;
    size_t waiting_before = next_level.count;
    uint32_t node = walk_reach(function->node, held);
    if (!node || held.kind != STEP_PART)
        return;
    next_level.count = waiting_before;
    const struct layout layout = layout_of(held.object);
    references_visit(held.object, &layout,
                     (struct reference_search){
                         .visit = walk_reach_held,
                         .argument = &node,
                         .closure_code = PYTHON_FIELD(uintptr_t, function->object, function_code)});
}

static void follow(struct waiting holder)
{
    const struct layout layout = layout_of(holder.object);
    enum step_kind kind = graph_kind_of(holder.node);
    struct reference_search search = {.visit = walk_reach_held,
                                      .argument = &holder.node,
                                      .is_namespace =
                                          layout.family == FAMILY_DICT &&
                                          (kind == STEP_NAMESPACE || kind == STEP_SCOPE)};
    if (layout.family == FAMILY_FUNCTION)
        search = (struct reference_search){.visit = reach_from_function, .argument = &holder};
    references_visit(holder.object, &layout, search);
    if (layout.native_words)
        note_leads(holder, &layout);
}

static void follow_level(void *argument)
{
    size_t *done = argument;
    const struct waiting *holders = this_level.pages.start;
    while (*done < this_level.count && graph_may_go_on()) {
        if (*done + LOOK_AHEAD < this_level.count)
            __builtin_prefetch((void *)holders[*done + LOOK_AHEAD].object);
        follow(holders[(*done)++]);
    }
}

void walk_drain(void)
{
    while (next_level.count && !graph_is_cut()) {
        struct graph_list spare = {.pages = this_level.pages};
        this_level = next_level;
        next_level = spare;
        for (size_t done = 0; !guard_run(follow_level, &done);) {}
    }
}

void walk_end(void)
{
    struct graph_list *lists[] = {&this_level, &next_level, &walk_leads};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        pages_release(&lists[i]->pages);
        lists[i]->count = 0;
    }
}
