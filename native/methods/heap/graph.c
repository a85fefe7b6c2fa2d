#include "methods/heap/graph.h"

#include "agent/capture/process.h"
#include "base/address_map.h"
#include "base/sparse_bits.h"

enum { MOST_STEPS = 10, LONGEST_NAME = 120, LONGEST_LIST = 1 << 23, PIECE_BYTES = 1 << 20 };
enum { RECENT_BITS = 13, CALLS_BETWEEN_CLOCKS = 4096, ROOM_FOR_SUMMING_UP = 1 << 18 };
enum { ADDRESS_GRAIN = 16, IS_GROUP = INT32_MIN };

static struct {
    struct graph_list nodes, edges, steps, names, path_lengths;
    uint32_t name_count, first_open_node, calls;
    size_t most_nodes;
    int64_t bytes;
    uint64_t began_at;
    enum graph_outcome outcome;
    struct address_map shared, known_steps, known_names;
    /* To forget one of these only makes the graph larger. */
    struct recent {
        uint32_t groups[1 << RECENT_BITS], edges[1 << RECENT_BITS];
    } *recent;
} graph;

static struct sparse_bits visited;

static uint32_t run_out_of_room(void)
{
    graph.outcome = graph.outcome ? graph.outcome : GRAPH_OUT_OF_ROOM;
    return 0;
}

void *graph_list_add(struct graph_list *list, size_t item_size)
{
    if (list->count < LONGEST_LIST && pages_reserve(&list->pages, (list->count + 1) * item_size))
        return (char *)list->pages.start + list->count++ * item_size;
    run_out_of_room();
    return NULL;
}

static uint32_t number_under(const struct address_map *map, uintptr_t key)
{
    return (uint32_t)(uintptr_t)address_map_get(map, key);
}

static uint32_t remember(struct address_map *map, uintptr_t key, size_t number)
{
    return address_map_put(map, key, (void *)number) ? (uint32_t)number : run_out_of_room();
}

bool graph_begin(void)
{
    graph.began_at = now();
    graph.most_nodes = MOST_GRAPH_NODES;
    graph.name_count = 1;
    visited.table_bits =
        __builtin_ctzl((1ul << USER_ADDRESS_BITS) / ADDRESS_GRAIN / SPARSE_TABLE_COUNT);
    graph.recent = allocate_pages(sizeof *graph.recent);
    return graph.recent && graph_list_add(&graph.nodes, sizeof(struct graph_node)) &&
           graph_list_add(&graph.edges, sizeof(struct graph_edge)) &&
           graph_list_add(&graph.steps, sizeof(struct graph_step)) &&
           graph_list_add(&graph.path_lengths, 1) && graph_list_add(&graph.names, 1);
}

void graph_end(void)
{
    struct graph_list *lists[] = {&graph.nodes, &graph.edges, &graph.steps, &graph.names,
                                  &graph.path_lengths};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        pages_release(&lists[i]->pages);
    address_map_clear(&graph.shared);
    address_map_clear(&graph.known_steps);
    address_map_clear(&graph.known_names);
    sparse_bits_release(&visited);
    if (graph.recent)
        release_pages(graph.recent, sizeof *graph.recent);
    memset(&graph, 0, sizeof graph);
}

bool graph_is_cut(void)
{
    return graph.outcome != GRAPH_WHOLE;
}

bool graph_may_go_on(void)
{
    if (++graph.calls % CALLS_BETWEEN_CLOCKS == 0 && !graph_is_cut() &&
        now() - graph.began_at > MOST_GRAPH_SECONDS * 1000000000ul)
        graph.outcome = GRAPH_OUT_OF_TIME;
    return !graph_is_cut();
}

void graph_allow_summing_up(void)
{
    graph.most_nodes += ROOM_FOR_SUMMING_UP;
}

static void append_byte(uint32_t byte)
{
    uint8_t *place = graph_list_add(&graph.names, 1);
    if (place)
        *place = (uint8_t)byte;
}

static void append_as_utf8(uint32_t character)
{
    static const uint8_t FIRST_BYTES[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    append_byte(FIRST_BYTES[more] | (character ? character : '?') >> 6 * more);
    while (more--)
        append_byte(0x80 | (character >> 6 * more & 0x3f));
}

uint32_t graph_name(const char *prefix, uintptr_t object)
{
    uintptr_t key = mix((uintptr_t)prefix) ^ object;
    uint32_t known = number_under(&graph.known_names, key);
    if (known)
        return known;
    struct text text = python_text(tap_reader(), object);
    size_t length = text.characters.bytes ? text.characters.size / text.width : 0;
    for (size_t i = 0; prefix[i] && i < LONGEST_NAME; i++)
        append_byte((uint8_t)prefix[i]);
    for (size_t i = 0; i < length && i < LONGEST_NAME; i++)
        append_as_utf8(text_character_at(text, i));
    append_byte(0);
    return remember(&graph.known_names, key, graph.name_count++);
}

static struct graph_step *step_at(uint32_t number)
{
    return (struct graph_step *)graph.steps.pages.start + number;
}

static uint8_t *path_length(uint32_t step)
{
    return (uint8_t *)graph.path_lengths.pages.start + step;
}

uint32_t graph_step(struct graph_step step)
{
    uintptr_t key =
        mix(join_halves(step.previous, step.label) + 1) ^ join_halves(step.kind, step.name);
    uint32_t known = number_under(&graph.known_steps, key);
    if (known)
        return known;
    if (!graph_list_add(&graph.path_lengths, 1) || !graph_list_add(&graph.steps, sizeof step))
        return 0;
    uint32_t number = (uint32_t)graph.steps.count - 1;
    *step_at(number) = step;
    *path_length(number) = *path_length(step.previous) + (step.kind == STEP_OBJECT);
    return remember(&graph.known_steps, key, number);
}

struct graph_node *graph_node(uint32_t node)
{
    return (struct graph_node *)graph.nodes.pages.start + node;
}

enum step_kind graph_kind_of(uint32_t node)
{
    return step_at(graph_node(node)->step)->kind;
}

uint32_t graph_step_from(struct reference from, uint32_t name, enum step_kind kind)
{
    uint32_t previous = graph_node(from.holder)->step;
    enum step_kind before = step_at(previous)->kind;
    bool adds_nothing = kind != STEP_OBJECT && kind == before && !from.label;
    if (adds_nothing || before == STEP_DEEP || before == STEP_REST)
        return previous;
    if (*path_length(previous) >= MOST_STEPS)
        return graph_step((struct graph_step){.previous = previous, .kind = STEP_DEEP});
    return graph_step(
        (struct graph_step){.previous = previous, .label = from.label, .name = name, .kind = kind});
}

static uint32_t add_node(struct graph_node node)
{
    if (graph.nodes.count >= graph.most_nodes || !graph_list_add(&graph.nodes, sizeof node))
        return run_out_of_room();
    *graph_node((uint32_t)graph.nodes.count - 1) = node;
    return (uint32_t)graph.nodes.count - 1;
}

uint32_t graph_group(uint32_t holder, uint32_t step, uint64_t stack)
{
    const struct graph_node *above = graph_node(holder);
    if (above->step == step && above->stack == stack)
        return holder;
    /* Along one path, a chain of any length is then a node for each stack. */
    if (above->step == step && above->unexplained == IS_GROUP &&
        graph_node(above->parent)->step == step)
        holder = above->parent;
    uint32_t *recent =
        &graph.recent->groups[hash_index(join_halves(holder, step) ^ stack, RECENT_BITS)];
    const struct graph_node *found = graph_node(*recent);
    if (*recent && found->parent == holder && found->step == step && found->stack == stack)
        return *recent;
    return *recent = add_node((struct graph_node){
               .stack = stack, .parent = holder, .step = step, .unexplained = IS_GROUP});
}

uint32_t graph_add_shared(uintptr_t address, struct graph_node node)
{
    uint32_t number = add_node(node);
    return number ? remember(&graph.shared, address, number) : 0;
}

uint32_t graph_origin(uint32_t name, enum step_kind kind)
{
    return graph_group(GRAPH_ROOT, graph_step((struct graph_step){.name = name, .kind = kind}), 0);
}

void graph_add_bytes(uint32_t node, uint64_t stack, int64_t bytes)
{
    if (node && (node = graph_group(node, graph_node(node)->step, stack))) {
        graph_node(node)->bytes += bytes;
        graph.bytes += stack ? bytes : 0;
    }
}

int64_t graph_bytes(void)
{
    return graph.bytes;
}

bool graph_has_visited(uintptr_t address)
{
    return sparse_bits_has(&visited, address / ADDRESS_GRAIN);
}

bool graph_visit(uintptr_t address)
{
    uint64_t number = address / ADDRESS_GRAIN;
    return !graph_has_visited(address) &&
           (sparse_bits_add(&visited, number, number + 1) || run_out_of_room());
}

void graph_refer_again(struct reference from, uintptr_t address)
{
    uint32_t held = number_under(&graph.shared, address);
    struct graph_node *node = graph_node(held);
    node->unexplained -= node->unexplained > 0;
    if (node->parent == GRAPH_ROOT || held < graph.first_open_node || held == from.holder ||
        (node->parent == from.holder && step_at(node->step)->label == from.label))
        return;
    uint32_t *recent =
        &graph.recent->edges[hash_index(join_halves(from.holder, held), RECENT_BITS)];
    struct graph_edge *edge = (struct graph_edge *)graph.edges.pages.start + *recent;
    if (edge->holder == from.holder && edge->held == held)
        return;
    edge = graph.edges.count < MOST_GRAPH_EDGES ? graph_list_add(&graph.edges, sizeof *edge) : NULL;
    if (edge) {
        *edge = (struct graph_edge){.holder = from.holder, .held = held, .label = from.label};
        *recent = (uint32_t)graph.edges.count - 1;
    } else {
        node->unexplained++;
        run_out_of_room();
    }
}

void graph_close_to_edges(void)
{
    graph.first_open_node = (uint32_t)graph.nodes.count;
}

static size_t write_array(uint32_t id, enum graph_array array, struct graph_list list,
                          size_t item_size)
{
    size_t size = list.count * item_size;
    for (size_t offset = 0; offset < size; offset += PIECE_BYTES)
        RECORD_FACT(graph_piece, .graph = id, .array = array, .offset = offset,
                    .content = {.bytes = (char *)list.pages.start + offset,
                                .size = size - offset < PIECE_BYTES ? size - offset : PIECE_BYTES});
    return size;
}

void graph_write(uintptr_t main_file)
{
    uint32_t id = spool_new_id();
    size_t size = write_array(id, GRAPH_NODES, graph.nodes, sizeof(struct graph_node)) +
                  write_array(id, GRAPH_EDGES, graph.edges, sizeof(struct graph_edge)) +
                  write_array(id, GRAPH_STEPS, graph.steps, sizeof(struct graph_step)) +
                  write_array(id, GRAPH_NAMES, graph.names, 1);
    RECORD_FACT(heap_graph, .id = id, .process = process_id(), .began_at = graph.began_at,
                .outcome = graph.outcome, .size = size,
                .main_file = python_text(tap_reader(), main_file));
}
