/* A CPython in some process: where its runtime is, and how its structs are laid out. */
#pragma once

#include "base/cache.h"
#include "walk/unwind/image.h"

/* Byte offsets, as <struct>_<member>. A member that a version lacks is 0. */
struct offsets {
    uint32_t runtime_interpreters, runtime_finalizing, runtime_gil;
    uint32_t interpreter_gil, gil_holder, gil_locked, gil_condition, gil_size;
    uint32_t interpreter_next, interpreter_threads, interpreter_gc, gc_collecting;
    uint32_t thread_next, thread_interpreter, thread_id, thread_frame, thread_cframe;
    uint32_t thread_profiler, cframe_previous, cframe_frame;
    uint32_t frame_previous, frame_code, frame_instruction, frame_owner, frame_is_entry;
    uint32_t frame_locals, frame_globals, frame_function, frame_bytecode_copy;
    uint32_t code_file, code_name, code_first_line, code_line_table, code_first_traceable;
    uint32_t code_bytecode, code_bytecode_copies;
    uint32_t object_type, object_length;
    uint32_t type_name, type_base, type_size, type_flags, type_dealloc, type_dict_offset,
        type_shared_keys;
    uint32_t type_methods, type_call, type_vectorcall, type_descriptor_get;
    uint32_t code_flags, code_warmup, frame_state, frame_stack_depth, gc_generations;
    uint32_t bytes_data;
    uint32_t text_state, text_width_bit, text_compact_bit, text_ascii_bit;
    uint32_t text_ascii_data, text_wide_data;
    uint32_t dict_keys, dict_values, managed_dict_before, values_items;
    uint32_t interpreter_modules, function_code, function_closure;
    uint32_t type_dict, type_order, type_qualified_name, tuple_items, list_items, number_digits;
    uint32_t type_item_size, type_traverse, type_members, function_globals, frame_object_frame;
    uint32_t code_cell_names, code_free_names, object_local_count, object_shared_count;
    uint32_t keys_index_size, keys_kind, keys_count, keys_index;
    uint32_t type_async, async_send, type_init, type_alloc, type_free, type_hash, type_finalize;
    uint32_t function_vectorcall, code_argument_count, code_local_names;
    uint32_t generator_frame, generator_state, frame_stack, thread_tasks;
    /* These are values: the bytes that stand for a generator's states. */
    uint32_t state_created, state_suspended, state_awaiting;
};

struct interpreter {
    uint8_t minor;
    bool is_free_threaded;
    struct offsets at;
    uintptr_t runtime, code_type, float_type;
    uintptr_t coroutine_type, generator_type, async_generator_type;
    struct image image;
};

enum discovery { NOT_PYTHON, UNKNOWN_PYTHON, KNOWN_PYTHON };

/* For an unknown Python, `minor` is set if it could be read. */
enum discovery interpreter_discover(struct memory *memory, const struct image *image,
                                    struct interpreter *python);
