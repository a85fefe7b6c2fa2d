#include "outside/dump_greenlets.h"

enum { WORD = sizeof(uintptr_t), LINK_BYTES = 2 * WORD, BYTES_WITH_HEADS = 128 };
enum { ATTEMPTS = 3, OBJECTS_A_WALK = 2048, DEEPEST_SUBCLASS = 16, LONGEST_SEARCH = 2000000000 };

struct search {
    struct process *process;
    uintptr_t type;
    void (*visit)(uintptr_t object);
    uint64_t deadline;
    uintptr_t other_types[1024];
};

static bool is_wanted(struct search *search, struct python_reader reader, uintptr_t object)
{
    uintptr_t type = python_word(reader, object, reader.python->at.object_type), base = type;
    uintptr_t *other = &search->other_types[mix(type) % COUNT_OF(search->other_types)];
    for (int depth = 0; *other != type && base && depth < DEEPEST_SUBCLASS; depth++) {
        if (base == search->type)
            return true;
        base = python_word(reader, base, reader.python->at.type_base);
    }
    *other = type;
    return false;
}

/* 0 unless that one points back. Both pointers have flags in their low bits. */
static uintptr_t next_link(struct python_reader reader, uintptr_t link)
{
    uintptr_t next = untagged(python_word(reader, link, 0));
    return untagged(python_word(reader, next, WORD)) == link ? next : 0;
}

static bool search_ring(struct search *search, uintptr_t head)
{
    struct python_reader reader = process_reader(search->process);
    uintptr_t link = head;
    for (size_t count = 1; (link = next_link(reader, link)) && link != head; count++) {
        if (is_wanted(search, reader, link + LINK_BYTES))
            search->visit(link + LINK_BYTES);
        if (count % OBJECTS_A_WALK)
            continue;
        if (now() > search->deadline)
            return false;
        reader = process_reader(search->process);
    }
    return link == head;
}

bool cutaway_dump_find_greenlets(struct process *process, uintptr_t type,
                                 void (*visit)(uintptr_t object))
{
    struct search search = {
        .process = process, .type = type, .visit = visit, .deadline = now() + LONGEST_SEARCH};
    if (process->target.python.is_free_threaded)
        return false;
    uintptr_t collector =
        python_main_interpreter(process_reader(process)) + process->target.python.at.interpreter_gc;
    bool is_whole = true;
    /* Where the generations lie differs by version, but only the head of a ring is pointed back at.
     */
    for (uintptr_t head = collector; head < collector + BYTES_WITH_HEADS; head += WORD) {
        bool is_done = !next_link(process_reader(process), head);
        for (int attempt = 0; !is_done && attempt < ATTEMPTS; attempt++)
            is_done = search_ring(&search, head);
        is_whole &= is_done;
    }
    return is_whole;
}
