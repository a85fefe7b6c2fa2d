#include "methods/heap/graph_native.h"

#include "agent/real.h"
#include "base/address_map.h"
#include "methods/heap/account.h"
#include "methods/heap/blocks.h"
#include "methods/heap/graph_guard.h"
#include "methods/heap/graph_sizes.h"
#include "methods/heap/graph_walk.h"
#include "methods/heap/sites.h"

enum { WORD = sizeof(uintptr_t) };
/* After so many words without a pointer, the rest of a block is taken for plain data. */
enum { LONGEST_GAP = 512 };
enum { LARGEST_STATIC_DATA = 4 << 20, LEAST_WORTH_LIBRARIES = 500000 };

/* The recorded objects that no root leads to. */
static struct graph_list strays;
/* For each of them, how many of its references come from no other. */
static struct address_map outside_references;
static size_t leads_followed;

static void note_stray(void *argument)
{
    const struct block *block = argument;
    uintptr_t object = block->address + site_at(block->site)->prefix, *place;
    int32_t count = reference_count(object);
    const struct layout layout = layout_of(object);
    if (count != 0 && layout.family && layout.prefix == object - block->address &&
        (place = graph_list_add(&strays, sizeof object))) {
        *place = object;
        address_map_put(&outside_references, object, (void *)(uintptr_t)(uint32_t)count);
    }
}

static void consider_block(const struct block *block, void *unused)
{
    (void)unused;
    const struct site *site = site_at(block->site);
    if (site->is_object && !graph_has_visited(block->address + site->prefix) && graph_may_go_on())
        guard_run(note_stray, (void *)block);
}

static void discount(struct held held, void *unused)
{
    (void)unused;
    struct address_entry *entry = address_map_entry(&outside_references, held.object);
    if (entry->value)
        entry->value = (char *)entry->value - 1;
}

static void discount_references(void *object)
{
    const struct layout layout = layout_of((uintptr_t)object);
    references_visit((uintptr_t)object, &layout, (struct reference_search){.visit = discount});
}

static void each_stray(void (*work)(void *))
{
    for (size_t i = 0; i < strays.count && graph_may_go_on(); i++) {
        uintptr_t object = ((uintptr_t *)strays.pages.start)[i];
        if (!graph_has_visited(object))
            guard_run(work, (void *)object);
    }
}

/* A pointer to any other object is borrowed, or stale. */
static bool is_held_natively(uintptr_t object)
{
    return address_map_get(&outside_references, object) && !graph_has_visited(object);
}

static void adopt(uint32_t holder, uintptr_t object)
{
    uint32_t node = walk_reach(holder, (struct held){.object = object});
    if (node && graph_kind_of(holder) == STEP_OWNER && graph_node(node)->unexplained > 0)
        graph_node(node)->unexplained = 0;
}

static bool note_if_lead(uintptr_t word, uint32_t holder)
{
    if (!may_be_pointer(word))
        return false;
    if (graph_has_visited(word)) {
        if (buffer_at(word).bytes)
            graph_refer_again((struct reference){.holder = holder}, word);
        return true;
    }
    if (!buffer_at(word).bytes && !is_held_natively(word))
        return false;
    struct lead *lead = graph_list_add(&walk_leads, sizeof *lead);
    if (lead)
        *lead = (struct lead){.address = word, .holder = holder};
    return true;
}

static void scan(uintptr_t start, size_t size, size_t longest_gap, uint32_t holder)
{
    for (size_t i = 0, gap = 0; i < size / WORD && gap < longest_gap && graph_may_go_on(); i++)
        gap = note_if_lead(word_at(start + i * WORD), holder) ? 0 : gap + 1;
}

static void follow_lead(void *argument)
{
    const struct lead lead = *(struct lead *)argument;
    const struct reference from = {.holder = lead.holder};
    if (is_held_natively(lead.address))
        return adopt(lead.holder, lead.address);
    struct allocation buffer = buffer_at(lead.address);
    if (!buffer.bytes)
        return;
    if (graph_has_visited(lead.address))
        return graph_refer_again(from, lead.address);
    /* Which of several libraries holds a block is not worth a node for each. */
    enum step_kind kind = graph_kind_of(lead.holder);
    uint32_t node =
        kind == STEP_OWNER || kind == STEP_REST
            ? lead.holder
            : graph_add_shared(lead.address,
                               (struct graph_node){.stack = buffer.stack,
                                                   .parent = lead.holder,
                                                   .step = graph_step_from(from, 0, STEP_NATIVE)});
    if (node && graph_visit(lead.address)) {
        graph_add_bytes(node, buffer.stack, buffer.bytes);
        scan(lead.address, (size_t)buffer.bytes, LONGEST_GAP, node);
    }
}

static void follow_leads(void)
{
    do {
        while (leads_followed < walk_leads.count && graph_may_go_on())
            guard_run(follow_lead, (struct lead *)walk_leads.pages.start + leads_followed++);
        leads_followed = walk_leads.count = 0;
        walk_drain();
    } while (walk_leads.count && !graph_is_cut());
}

static void scan_library(void *argument)
{
    const struct link_map *link = argument;
    const char *name = strrchr(link->l_name, '/');
    struct own_memory checked;
    struct image image;
    /* The interpreter's caches are full of pointers that hold nothing. */
    if (!name || link == own_link() || link->l_addr == own_python->image.bias ||
        !image_from_header(own_memory_begin(&checked), link->l_addr, &image) || !image.data_start)
        return;
    size_t size = image.end - image.data_start;
    scan(image.data_start / WORD * WORD, size < LARGEST_STATIC_DATA ? size : LARGEST_STATIC_DATA,
         SIZE_MAX, graph_origin(graph_name(name + 1, 0), STEP_OWNER));
}

/* Without the loader's lock, whose holder may be waiting for the GIL. */
static void scan_libraries(void *unused)
{
    (void)unused;
    for (struct link_map *link = _r_debug.r_map; link; link = link->l_next)
        guard_run(scan_library, link);
}

static void add_if_held_natively(void *object)
{
    if (is_held_natively((uintptr_t)object))
        adopt(graph_origin(graph_name("[native code]", 0), STEP_OWNER), (uintptr_t)object);
}

static void add_as_garbage(void *object)
{
    walk_reach(graph_origin(graph_name("[garbage not yet collected]", 0), STEP_REST),
               (struct held){.object = (uintptr_t)object});
    walk_drain();
}

static void sum_up(const struct block *block, void *origin)
{
    const struct site *site = site_at(block->site);
    if (!graph_has_visited(block->address + (site->is_object ? site->prefix : 0)))
        graph_add_bytes(*(uint32_t *)origin, site->stack, block_weight(block).bytes);
}

void native_add_the_rest(void)
{
    if (!settings.sample_bytes) { /* The holder of a sampled object is seldom sampled itself. */
        blocks_each(consider_block, NULL);
        if (outside_references.count)
            each_stray(discount_references);
    }
    follow_leads();
    if (accounts_live_bytes() - graph_bytes() >= LEAST_WORTH_LIBRARIES) {
        guard_run(scan_libraries, NULL);
        follow_leads();
    }
    each_stray(add_if_held_natively);
    follow_leads();
    graph_close_to_edges();
    each_stray(add_as_garbage);
    follow_leads();

    graph_allow_summing_up();
    const char *name = graph_is_cut() ? "[not searched]" : "[no known holder]";
    uint32_t origin = graph_origin(graph_name(name, 0), STEP_REST);
    blocks_each(sum_up, &origin);
    pages_release(&strays.pages);
    strays.count = 0;
    address_map_clear(&outside_references);
}
