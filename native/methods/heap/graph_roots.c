#include "methods/heap/graph_roots.h"

#include "methods/heap/graph_guard.h"
#include "methods/heap/graph_walk.h"

enum { MOST_THREADS = 1 << 16, MOST_FRAMES = 1 << 20 };

static uintptr_t loaded_modules(void)
{
    return PYTHON_FIELD(uintptr_t, PY(PyInterpreterState_Get)(), interpreter_modules);
}

static uintptr_t main_module(void)
{
    return items_find(tap_reader(), python_dict_items(tap_reader(), loaded_modules()), "__main__");
}

uintptr_t roots_main_file(void)
{
    /* Python removes __file__ when the script has run. */
    uintptr_t loader = python_attribute(tap_reader(), main_module(), "__loader__");
    return python_attribute(tap_reader(), loader, "path");
}

static bool is_defined_in(void *object, struct text module_name)
{
    if (!python_has_flag(object, TYPE_IS_TYPE) ||
        !(PYTHON_FIELD(uintptr_t, object, type_flags) & TYPE_IS_ON_HEAP))
        return false;
    struct text home =
        python_text(tap_reader(), python_attribute(tap_reader(), (uintptr_t)object, "__module__"));
    return home.characters.bytes && home.characters.size == module_name.characters.size &&
           memcmp(home.characters.bytes, module_name.characters.bytes, home.characters.size) == 0;
}

/* Its classes are roots too. Each instance refers to one, and other modules import them. */
static void add_module(void *module)
{
    uintptr_t globals = python_attribute_dict(tap_reader(), (uintptr_t)module);
    uintptr_t name = python_attribute(tap_reader(), (uintptr_t)module, "__name__");
    struct text name_text = python_text(tap_reader(), name);
    if (!name_text.characters.bytes || graph_has_visited(globals))
        return;
    uint32_t step =
        graph_step((struct graph_step){.name = graph_name("", name), .kind = STEP_SCOPE});
    walk_add_scope(globals, step);
    walk_add_scope((uintptr_t)module, step);
    void *key, *value;
    for (ptrdiff_t place = 0; PY(PyDict_Next)((void *)globals, &place, &key, &value);)
        if (is_defined_in(value, name_text)) {
            uint32_t label = graph_name("", PYTHON_FIELD(uintptr_t, value, type_qualified_name));
            walk_add_scope((uintptr_t)value,
                           graph_step((struct graph_step){
                               .previous = step, .label = label, .kind = STEP_SCOPE}));
        }
}

static void add_modules(void *unused)
{
    (void)unused;
    if (main_module())
        guard_run(add_module, (void *)main_module());
    void *name, *module;
    for (ptrdiff_t place = 0; PY(PyDict_Next)((void *)loaded_modules(), &place, &name, &module);)
        if (PY(PyType_IsSubtype)(python_type_of(module), python_symbol("PyModule_Type")))
            guard_run(add_module, module);
    walk_add_scope(loaded_modules(), graph_step((struct graph_step){
                                         .name = graph_name("sys.modules", 0), .kind = STEP_PART}));
}

static bool is_entry(uintptr_t frame)
{
    return own_python->at.frame_owner &&
           PYTHON_FIELD(uint8_t, frame, frame_owner) >= FIRST_ENTRY_OWNER;
}

static uint32_t thread_name(uintptr_t state, uintptr_t outermost_frame)
{
    bool has_variables = python_local_named(tap_reader(), outermost_frame, "self");
    uintptr_t name = has_variables ? python_thread_name(tap_reader(), outermost_frame) : 0;
    if (name)
        return graph_name("thread ", name);
    /* The list has the newest first. */
    return graph_name(
        PYTHON_FIELD(uintptr_t, state, thread_next) ? "unnamed thread" : "main thread", 0);
}

static void add_frame(uintptr_t frame, uint32_t thread_step)
{
    uintptr_t code = python_code_of(tap_reader(), frame);
    uint32_t step = graph_step((struct graph_step){
        .previous = thread_step,
        .name = graph_name("", python_word(tap_reader(), code, own_python->at.code_name)),
        .kind = STEP_SCOPE});
    if (own_python->minor ==
        10) /* The frame is an object, and would tell of its variables again. */
        graph_visit(frame);
    uint32_t node = graph_group(GRAPH_ROOT, step, 0);
    references_visit_locals(frame,
                            (struct reference_search){.visit = walk_reach_held, .argument = &node});
    /* Code that exec runs has globals that belong to no module. */
    walk_add_scope(PYTHON_FIELD(uintptr_t, frame, frame_globals),
                   graph_step((struct graph_step){
                       .previous = step, .label = graph_name("<globals>", 0), .kind = STEP_SCOPE}));
}

struct thread_frames {
    uintptr_t state;
    struct graph_list frames;
};

/* Outermost first, so that an argument is named where it was made. */
static void add_thread(void *argument)
{
    struct thread_frames *thread = argument;
    uintptr_t frame = python_current_frame(own_python, thread->state), *place;
    for (thread->frames.count = 0; frame && thread->frames.count < MOST_FRAMES;
         frame = PYTHON_FIELD(uintptr_t, frame, frame_previous))
        if (!is_entry(frame) && (place = graph_list_add(&thread->frames, sizeof frame)))
            *place = frame;
    const uintptr_t *frames = thread->frames.pages.start;
    size_t count = thread->frames.count;
    if (!count)
        return;
    uint32_t step = graph_step((struct graph_step){
        .name = thread_name(thread->state, frames[count - 1]), .kind = STEP_SCOPE});
    while (count--)
        add_frame(frames[count], step);
}

static void add_threads(void *argument)
{
    struct thread_frames *thread = argument;
    thread->state = PYTHON_FIELD(uintptr_t, PY(PyInterpreterState_Get)(), interpreter_threads);
    for (int i = 0; thread->state && i < MOST_THREADS; i++) {
        guard_run(add_thread, thread);
        thread->state = PYTHON_FIELD(uintptr_t, thread->state, thread_next);
    }
}

void roots_add(void)
{
    guard_run(add_modules, NULL);
    walk_drain(); /* A global outlasts any call, so its name comes first. */
    struct thread_frames thread = {0};
    guard_run(add_threads, &thread);
    pages_release(&thread.frames.pages);
    walk_drain();
}
