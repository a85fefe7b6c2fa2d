#include "outside/dump_objects.h"

#include "walk/cpython/threads.h"

#define OWN(member) {#member, python->member}
#define AT(member) {#member, python->at.member}

uint64_t cutaway_dump_layout(struct process *process, const char *name)
{
    if (!process->target.has_python)
        return 0;
    const struct interpreter *python = &process->target.python;
    const struct {
        const char *name;
        uint64_t value;
    } members[] = {
        /* clang-format off */
        {"main_interpreter", python_main_interpreter(process_reader(process))},
        OWN(minor), OWN(is_free_threaded),
        AT(interpreter_modules),
        AT(frame_code), AT(frame_locals), AT(frame_globals), AT(frame_stack), AT(frame_state),
        AT(code_flags), AT(code_local_names), AT(code_cell_names), AT(code_free_names),
        AT(object_type), AT(object_length), AT(number_digits), AT(bytes_data),
        AT(type_name), AT(type_flags), AT(type_dict),
        /* clang-format on */
    };
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (strcmp(members[i].name, name) == 0)
            return members[i].value;
    return 0;
}

struct text cutaway_dump_text(struct process *process, uintptr_t object)
{
    return python_text(process_reader(process), object);
}

struct sequence cutaway_dump_sequence(struct process *process, uintptr_t object)
{
    return python_sequence(process_reader(process), object);
}

struct items cutaway_dump_dict_items(struct process *process, uintptr_t dict)
{
    return python_dict_items(process_reader(process), dict);
}

struct items cutaway_dump_set_items(struct process *process, uintptr_t set)
{
    return python_set_items(process_reader(process), set);
}

struct items cutaway_dump_attributes(struct process *process, uintptr_t object)
{
    return python_attributes(process_reader(process), object);
}

uintptr_t cutaway_dump_item(struct process *process, uintptr_t dict, const char *key)
{
    struct python_reader reader = process_reader(process);
    return items_find(reader, python_dict_items(reader, dict), key);
}

uintptr_t cutaway_dump_attribute(struct process *process, uintptr_t object, const char *name)
{
    return python_attribute(process_reader(process), object, name);
}

uintptr_t cutaway_dump_local(struct process *process, uintptr_t frame, const char *name)
{
    return python_local_named(process_reader(process), frame, name);
}

uintptr_t cutaway_dump_thread_name(struct process *process, uintptr_t frame)
{
    return python_thread_name(process_reader(process), frame);
}

bool cutaway_dump_is_of_lock(enum code_role role)
{
    return role_is_of_lock(role);
}
