#include "outside/task_list.h"

#include "walk/cpython/awaits.h"

enum { WORD = sizeof(uintptr_t), WORDS_BEFORE_LINK = 10 };
enum { MOST_STATES = 1 << 10, LONGEST_RING = 1 << 17, SEARCH_INTERVAL = 500000000 };

struct task_parts {
    uintptr_t coroutine, name;
};

/* No header has a task's layout. But its name follows its coroutine, in the words below `end`. */
static struct task_parts parts_below(struct python_reader reader, uintptr_t end, size_t word_count)
{
    for (size_t back = 1; back <= word_count; back++) {
        uintptr_t place = end - back * WORD, word = memory_word(reader.memory, place);
        if (word % WORD == 0 && python_word(reader, word, reader.python->at.object_type) ==
                                    reader.python->coroutine_type)
            return (struct task_parts){word, memory_word(reader.memory, place + WORD)};
    }
    return (struct task_parts){0};
}

static struct task_parts parts_of(struct python_reader reader, uintptr_t task)
{
    size_t count = task_word_count(reader, task);
    return parts_below(reader, task + reader.python->at.object_length + count * WORD, count);
}

uintptr_t task_coroutine(struct python_reader reader, uintptr_t task)
{
    return parts_of(reader, task).coroutine;
}

/* From 3.14, each thread's state heads a ring of the tasks that are written in C. */
static void visit_rings(struct process *process, task_visitor *visit, void *context)
{
    enum { NEXT = 0, PREVIOUS = WORD };
    struct python_reader reader = process_reader(process);
    const struct offsets *at = &reader.python->at;
    uintptr_t state = python_word(reader, python_main_interpreter(reader), at->interpreter_threads);
    for (int count = 0; state && count < MOST_STATES;
         count++, state = python_word(reader, state, at->thread_next)) {
        uintptr_t head = state + at->thread_tasks, link = head;
        for (size_t step = 0; step < LONGEST_RING; step++) {
            uintptr_t next = python_word(reader, link, NEXT);
            if (next == head || python_word(reader, next, PREVIOUS) != link)
                break;
            reader = process_reader(process);
            struct task_parts parts = parts_below(reader, next, WORDS_BEFORE_LINK);
            visit(context, parts.coroutine, parts.name, state);
            link = next;
        }
    }
}

static uintptr_t find_task_set(struct process *process)
{
    struct python_reader reader = process_reader(process);
    uintptr_t modules =
        python_word(reader, python_main_interpreter(reader), reader.python->at.interpreter_modules);
    uintptr_t module = items_find(reader, python_dict_items(reader, modules), "asyncio.tasks");
    const char *name = reader.python->minor >= 12 ? "_scheduled_tasks" : "_all_tasks";
    return python_attribute(reader, python_attribute(reader, module, name), "data");
}

/* A module keeps weak references to all others. */
static void visit_set(struct process *process, task_visitor *visit, void *context)
{
    if (!process->task_set && now() >= process->next_task_search) {
        process->task_set = find_task_set(process);
        process->next_task_search = now() + SEARCH_INTERVAL;
    }
    struct python_reader reader = process_reader(process);
    struct items references = python_set_items(reader, process->task_set);
    for (size_t i = 0; i < references.count; i++) {
        uintptr_t reference = items_key(reader, references, i);
        if (!reference)
            continue;
        uintptr_t task = python_body_word(reader, reference, 0);
        struct task_parts parts = parts_of(reader, task);
        if (!parts.coroutine) /* It may be written in Python. */
            parts = (struct task_parts){python_attribute(reader, task, "_coro"),
                                        python_attribute(reader, task, "_name")};
        visit(context, parts.coroutine, parts.name, 0);
        reader = process_reader(process);
    }
}

void task_list_visit(struct process *process, task_visitor *visit, void *context)
{
    if (process->target.python.at.thread_tasks)
        visit_rings(process, visit, context);
    visit_set(process, visit, context);
}
