/* Made by tools/write_spool_format.py from src/cutaway/spool, which says what each field means. */
/* clang-format off */
#pragma once

#include "spool/writer.h"

/* A timestamp of 0 means now. */

struct process_fact {
    uint64_t timestamp;
    uint64_t id;
    uint64_t pid;
    uint64_t exec_id;
    uint64_t forked_from;
    struct field_list arguments;
};
static inline void encode_process_fact(struct encoder *encoder, const void *untyped)
{
    const struct process_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_number(encoder, fact->pid);
    encode_number(encoder, fact->exec_id);
    encode_number(encoder, fact->forked_from);
    encode_bytes_list(encoder, fact->arguments);
}
static inline bool write_process_fact(struct spool_writer *writer, struct process_fact fact)
{
    return spool_write_fact(writer, FACT_PROCESS, fact.timestamp, encode_process_fact, &fact);
}

struct process_end_fact {
    uint64_t timestamp;
    uint64_t process;
    uint64_t cpu_time;
};
static inline void encode_process_end_fact(struct encoder *encoder, const void *untyped)
{
    const struct process_end_fact *fact = untyped;
    encode_number(encoder, fact->process);
    encode_number(encoder, fact->cpu_time);
}
static inline bool write_process_end_fact(struct spool_writer *writer, struct process_end_fact fact)
{
    return spool_write_fact(writer, FACT_PROCESS_END, fact.timestamp, encode_process_end_fact, &fact);
}

struct killed_fact {
    uint64_t timestamp;
    uint64_t pid;
};
static inline void encode_killed_fact(struct encoder *encoder, const void *untyped)
{
    const struct killed_fact *fact = untyped;
    encode_number(encoder, fact->pid);
}
static inline bool write_killed_fact(struct spool_writer *writer, struct killed_fact fact)
{
    return spool_write_fact(writer, FACT_KILLED, fact.timestamp, encode_killed_fact, &fact);
}

struct title_fact {
    uint64_t timestamp;
    uint64_t process;
    struct field title;
};
static inline void encode_title_fact(struct encoder *encoder, const void *untyped)
{
    const struct title_fact *fact = untyped;
    encode_number(encoder, fact->process);
    encode_bytes(encoder, fact->title);
}
static inline bool write_title_fact(struct spool_writer *writer, struct title_fact fact)
{
    return spool_write_fact(writer, FACT_TITLE, fact.timestamp, encode_title_fact, &fact);
}

struct address_space_fact {
    uint64_t timestamp;
    uint64_t process;
    uint64_t inner_pid;
    struct field root;
};
static inline void encode_address_space_fact(struct encoder *encoder, const void *untyped)
{
    const struct address_space_fact *fact = untyped;
    encode_number(encoder, fact->process);
    encode_number(encoder, fact->inner_pid);
    encode_bytes(encoder, fact->root);
}
static inline bool write_address_space_fact(struct spool_writer *writer, struct address_space_fact fact)
{
    return spool_write_fact(writer, FACT_ADDRESS_SPACE, fact.timestamp, encode_address_space_fact, &fact);
}

struct exec_fact {
    uint64_t timestamp;
    uint64_t id;
    uint64_t process;
    uint64_t verdict;
    uint64_t cpu_time;
    struct field path;
};
static inline void encode_exec_fact(struct encoder *encoder, const void *untyped)
{
    const struct exec_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_number(encoder, fact->process);
    encode_number(encoder, fact->verdict);
    encode_number(encoder, fact->cpu_time);
    encode_bytes(encoder, fact->path);
}
static inline bool write_exec_fact(struct spool_writer *writer, struct exec_fact fact)
{
    return spool_write_fact(writer, FACT_EXEC, fact.timestamp, encode_exec_fact, &fact);
}

struct exec_failed_fact {
    uint64_t timestamp;
    uint64_t exec_id;
};
static inline void encode_exec_failed_fact(struct encoder *encoder, const void *untyped)
{
    const struct exec_failed_fact *fact = untyped;
    encode_number(encoder, fact->exec_id);
}
static inline bool write_exec_failed_fact(struct spool_writer *writer, struct exec_failed_fact fact)
{
    return spool_write_fact(writer, FACT_EXEC_FAILED, fact.timestamp, encode_exec_failed_fact, &fact);
}

struct thread_fact {
    uint64_t timestamp;
    uint64_t id;
    uint64_t process;
    uint64_t tid;
    uint64_t cpu_time;
    uint64_t was_running;
};
static inline void encode_thread_fact(struct encoder *encoder, const void *untyped)
{
    const struct thread_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_number(encoder, fact->process);
    encode_number(encoder, fact->tid);
    encode_number(encoder, fact->cpu_time);
    encode_number(encoder, fact->was_running);
}
static inline bool write_thread_fact(struct spool_writer *writer, struct thread_fact fact)
{
    return spool_write_fact(writer, FACT_THREAD, fact.timestamp, encode_thread_fact, &fact);
}

struct thread_end_fact {
    uint64_t timestamp;
    uint64_t thread;
};
static inline void encode_thread_end_fact(struct encoder *encoder, const void *untyped)
{
    const struct thread_end_fact *fact = untyped;
    encode_number(encoder, fact->thread);
}
static inline bool write_thread_end_fact(struct spool_writer *writer, struct thread_end_fact fact)
{
    return spool_write_fact(writer, FACT_THREAD_END, fact.timestamp, encode_thread_end_fact, &fact);
}

struct kernel_thread_name_fact {
    uint64_t timestamp;
    uint64_t thread;
    struct field name;
};
static inline void encode_kernel_thread_name_fact(struct encoder *encoder, const void *untyped)
{
    const struct kernel_thread_name_fact *fact = untyped;
    encode_number(encoder, fact->thread);
    encode_bytes(encoder, fact->name);
}
static inline bool write_kernel_thread_name_fact(struct spool_writer *writer, struct kernel_thread_name_fact fact)
{
    return spool_write_fact(writer, FACT_KERNEL_THREAD_NAME, fact.timestamp, encode_kernel_thread_name_fact, &fact);
}

struct python_thread_name_fact {
    uint64_t timestamp;
    uint64_t thread;
    struct text name;
};
static inline void encode_python_thread_name_fact(struct encoder *encoder, const void *untyped)
{
    const struct python_thread_name_fact *fact = untyped;
    encode_number(encoder, fact->thread);
    encode_text(encoder, fact->name);
}
static inline bool write_python_thread_name_fact(struct spool_writer *writer, struct python_thread_name_fact fact)
{
    return spool_write_fact(writer, FACT_PYTHON_THREAD_NAME, fact.timestamp, encode_python_thread_name_fact, &fact);
}

struct interpreter_fact {
    uint64_t timestamp;
    uint64_t process;
    uint64_t minor;
    uint64_t is_known;
};
static inline void encode_interpreter_fact(struct encoder *encoder, const void *untyped)
{
    const struct interpreter_fact *fact = untyped;
    encode_number(encoder, fact->process);
    encode_number(encoder, fact->minor);
    encode_number(encoder, fact->is_known);
}
static inline bool write_interpreter_fact(struct spool_writer *writer, struct interpreter_fact fact)
{
    return spool_write_fact(writer, FACT_INTERPRETER, fact.timestamp, encode_interpreter_fact, &fact);
}

struct module_fact {
    uint64_t timestamp;
    uint64_t id;
    uint64_t role;
    uint64_t modified_at;
    struct field path;
    struct field build_id;
    struct field handle;
};
static inline void encode_module_fact(struct encoder *encoder, const void *untyped)
{
    const struct module_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_number(encoder, fact->role);
    encode_number(encoder, fact->modified_at);
    encode_bytes(encoder, fact->path);
    encode_bytes(encoder, fact->build_id);
    encode_bytes(encoder, fact->handle);
}
static inline bool write_module_fact(struct spool_writer *writer, struct module_fact fact)
{
    return spool_write_fact(writer, FACT_MODULE, fact.timestamp, encode_module_fact, &fact);
}

struct code_fact {
    uint64_t timestamp;
    uint64_t id;
    uint64_t minor;
    uint64_t first_line;
    struct text name;
    struct text file;
    struct field line_table;
    struct field bytecode;
};
static inline void encode_code_fact(struct encoder *encoder, const void *untyped)
{
    const struct code_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_number(encoder, fact->minor);
    encode_number(encoder, fact->first_line);
    encode_text(encoder, fact->name);
    encode_text(encoder, fact->file);
    encode_bytes(encoder, fact->line_table);
    encode_bytes(encoder, fact->bytecode);
}
static inline bool write_code_fact(struct spool_writer *writer, struct code_fact fact)
{
    return spool_write_fact(writer, FACT_CODE, fact.timestamp, encode_code_fact, &fact);
}

struct builtin_fact {
    uint64_t timestamp;
    uint64_t id;
    struct field module;
    struct field name;
};
static inline void encode_builtin_fact(struct encoder *encoder, const void *untyped)
{
    const struct builtin_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_bytes(encoder, fact->module);
    encode_bytes(encoder, fact->name);
}
static inline bool write_builtin_fact(struct spool_writer *writer, struct builtin_fact fact)
{
    return spool_write_fact(writer, FACT_BUILTIN, fact.timestamp, encode_builtin_fact, &fact);
}

struct object_type_fact {
    uint64_t timestamp;
    uint64_t id;
    struct field name;
};
static inline void encode_object_type_fact(struct encoder *encoder, const void *untyped)
{
    const struct object_type_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_bytes(encoder, fact->name);
}
static inline bool write_object_type_fact(struct spool_writer *writer, struct object_type_fact fact)
{
    return spool_write_fact(writer, FACT_OBJECT_TYPE, fact.timestamp, encode_object_type_fact, &fact);
}

struct generated_method_fact {
    uint64_t timestamp;
    uint64_t code;
    struct text owner;
    struct text name;
    struct text module;
    struct text file;
};
static inline void encode_generated_method_fact(struct encoder *encoder, const void *untyped)
{
    const struct generated_method_fact *fact = untyped;
    encode_number(encoder, fact->code);
    encode_text(encoder, fact->owner);
    encode_text(encoder, fact->name);
    encode_text(encoder, fact->module);
    encode_text(encoder, fact->file);
}
static inline bool write_generated_method_fact(struct spool_writer *writer, struct generated_method_fact fact)
{
    return spool_write_fact(writer, FACT_GENERATED_METHOD, fact.timestamp, encode_generated_method_fact, &fact);
}

struct notebook_cell_fact {
    uint64_t timestamp;
    uint64_t code;
    uint64_t number;
};
static inline void encode_notebook_cell_fact(struct encoder *encoder, const void *untyped)
{
    const struct notebook_cell_fact *fact = untyped;
    encode_number(encoder, fact->code);
    encode_number(encoder, fact->number);
}
static inline bool write_notebook_cell_fact(struct spool_writer *writer, struct notebook_cell_fact fact)
{
    return spool_write_fact(writer, FACT_NOTEBOOK_CELL, fact.timestamp, encode_notebook_cell_fact, &fact);
}

struct generated_text_fact {
    uint64_t timestamp;
    uint64_t code;
    uint64_t digest;
};
static inline void encode_generated_text_fact(struct encoder *encoder, const void *untyped)
{
    const struct generated_text_fact *fact = untyped;
    encode_number(encoder, fact->code);
    encode_number(encoder, fact->digest);
}
static inline bool write_generated_text_fact(struct spool_writer *writer, struct generated_text_fact fact)
{
    return spool_write_fact(writer, FACT_GENERATED_TEXT, fact.timestamp, encode_generated_text_fact, &fact);
}

struct generated_lines_fact {
    uint64_t timestamp;
    uint64_t digest;
    uint64_t first_index;
    struct text_list lines;
};
static inline void encode_generated_lines_fact(struct encoder *encoder, const void *untyped)
{
    const struct generated_lines_fact *fact = untyped;
    encode_number(encoder, fact->digest);
    encode_number(encoder, fact->first_index);
    encode_text_list(encoder, fact->lines);
}
static inline bool write_generated_lines_fact(struct spool_writer *writer, struct generated_lines_fact fact)
{
    return spool_write_fact(writer, FACT_GENERATED_LINES, fact.timestamp, encode_generated_lines_fact, &fact);
}

struct census_fact {
    uint64_t timestamp;
    uint64_t process;
    uint64_t is_at_end;
    uint64_t resident_bytes;
    uint64_t heap_bytes;
    uint64_t block_bytes;
    uint64_t block_count;
};
static inline void encode_census_fact(struct encoder *encoder, const void *untyped)
{
    const struct census_fact *fact = untyped;
    encode_number(encoder, fact->process);
    encode_number(encoder, fact->is_at_end);
    encode_number(encoder, fact->resident_bytes);
    encode_number(encoder, fact->heap_bytes);
    encode_number(encoder, fact->block_bytes);
    encode_number(encoder, fact->block_count);
}
static inline bool write_census_fact(struct spool_writer *writer, struct census_fact fact)
{
    return spool_write_fact(writer, FACT_CENSUS, fact.timestamp, encode_census_fact, &fact);
}

struct mapped_pages_fact {
    uint64_t timestamp;
    uint64_t process;
    uint64_t stack;
    uint64_t allocator;
    uint64_t resident_bytes;
};
static inline void encode_mapped_pages_fact(struct encoder *encoder, const void *untyped)
{
    const struct mapped_pages_fact *fact = untyped;
    encode_number(encoder, fact->process);
    encode_number(encoder, fact->stack);
    encode_number(encoder, fact->allocator);
    encode_number(encoder, fact->resident_bytes);
}
static inline bool write_mapped_pages_fact(struct spool_writer *writer, struct mapped_pages_fact fact)
{
    return spool_write_fact(writer, FACT_MAPPED_PAGES, fact.timestamp, encode_mapped_pages_fact, &fact);
}

struct native_resource_fact {
    uint64_t timestamp;
    uint64_t resource;
    uint64_t module;
    uint64_t address;
};
static inline void encode_native_resource_fact(struct encoder *encoder, const void *untyped)
{
    const struct native_resource_fact *fact = untyped;
    encode_number(encoder, fact->resource);
    encode_number(encoder, fact->module);
    encode_number(encoder, fact->address);
}
static inline bool write_native_resource_fact(struct spool_writer *writer, struct native_resource_fact fact)
{
    return spool_write_fact(writer, FACT_NATIVE_RESOURCE, fact.timestamp, encode_native_resource_fact, &fact);
}

struct python_resource_fact {
    uint64_t timestamp;
    uint64_t resource;
    uint64_t frame;
    struct text name;
};
static inline void encode_python_resource_fact(struct encoder *encoder, const void *untyped)
{
    const struct python_resource_fact *fact = untyped;
    encode_number(encoder, fact->resource);
    encode_number(encoder, fact->frame);
    encode_text(encoder, fact->name);
}
static inline bool write_python_resource_fact(struct spool_writer *writer, struct python_resource_fact fact)
{
    return spool_write_fact(writer, FACT_PYTHON_RESOURCE, fact.timestamp, encode_python_resource_fact, &fact);
}

struct notice_fact {
    uint64_t timestamp;
    uint64_t kind;
    uint64_t process;
    uint64_t lost_count;
};
static inline void encode_notice_fact(struct encoder *encoder, const void *untyped)
{
    const struct notice_fact *fact = untyped;
    encode_number(encoder, fact->kind);
    encode_number(encoder, fact->process);
    encode_number(encoder, fact->lost_count);
}
static inline bool write_notice_fact(struct spool_writer *writer, struct notice_fact fact)
{
    return spool_write_fact(writer, FACT_NOTICE, fact.timestamp, encode_notice_fact, &fact);
}

struct mark_fact {
    uint64_t timestamp;
    uint64_t context;
    struct field name;
};
static inline void encode_mark_fact(struct encoder *encoder, const void *untyped)
{
    const struct mark_fact *fact = untyped;
    encode_number(encoder, fact->context);
    encode_bytes(encoder, fact->name);
}
static inline bool write_mark_fact(struct spool_writer *writer, struct mark_fact fact)
{
    return spool_write_fact(writer, FACT_MARK, fact.timestamp, encode_mark_fact, &fact);
}

struct pause_fact {
    uint64_t timestamp;
    uint64_t scope;
    uint64_t owner;
    uint64_t is_on;
};
static inline void encode_pause_fact(struct encoder *encoder, const void *untyped)
{
    const struct pause_fact *fact = untyped;
    encode_number(encoder, fact->scope);
    encode_number(encoder, fact->owner);
    encode_number(encoder, fact->is_on);
}
static inline bool write_pause_fact(struct spool_writer *writer, struct pause_fact fact)
{
    return spool_write_fact(writer, FACT_PAUSE, fact.timestamp, encode_pause_fact, &fact);
}

struct span_title_fact {
    uint64_t timestamp;
    uint64_t id;
    uint64_t code;
    struct field title;
};
static inline void encode_span_title_fact(struct encoder *encoder, const void *untyped)
{
    const struct span_title_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_number(encoder, fact->code);
    encode_bytes(encoder, fact->title);
}
static inline bool write_span_title_fact(struct spool_writer *writer, struct span_title_fact fact)
{
    return spool_write_fact(writer, FACT_SPAN_TITLE, fact.timestamp, encode_span_title_fact, &fact);
}

struct label_fact {
    uint64_t timestamp;
    uint64_t id;
    uint64_t outer;
    struct field key;
    struct field value;
};
static inline void encode_label_fact(struct encoder *encoder, const void *untyped)
{
    const struct label_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_number(encoder, fact->outer);
    encode_bytes(encoder, fact->key);
    encode_bytes(encoder, fact->value);
}
static inline bool write_label_fact(struct spool_writer *writer, struct label_fact fact)
{
    return spool_write_fact(writer, FACT_LABEL, fact.timestamp, encode_label_fact, &fact);
}

struct graph_piece_fact {
    uint64_t timestamp;
    uint64_t graph;
    uint64_t array;
    uint64_t offset;
    struct field content;
};
static inline void encode_graph_piece_fact(struct encoder *encoder, const void *untyped)
{
    const struct graph_piece_fact *fact = untyped;
    encode_number(encoder, fact->graph);
    encode_number(encoder, fact->array);
    encode_number(encoder, fact->offset);
    encode_bytes(encoder, fact->content);
}
static inline bool write_graph_piece_fact(struct spool_writer *writer, struct graph_piece_fact fact)
{
    return spool_write_fact(writer, FACT_GRAPH_PIECE, fact.timestamp, encode_graph_piece_fact, &fact);
}

struct heap_graph_fact {
    uint64_t timestamp;
    uint64_t id;
    uint64_t process;
    uint64_t began_at;
    uint64_t outcome;
    uint64_t size;
    struct text main_file;
};
static inline void encode_heap_graph_fact(struct encoder *encoder, const void *untyped)
{
    const struct heap_graph_fact *fact = untyped;
    encode_number(encoder, fact->id);
    encode_number(encoder, fact->process);
    encode_number(encoder, fact->began_at);
    encode_number(encoder, fact->outcome);
    encode_number(encoder, fact->size);
    encode_text(encoder, fact->main_file);
}
static inline bool write_heap_graph_fact(struct spool_writer *writer, struct heap_graph_fact fact)
{
    return spool_write_fact(writer, FACT_HEAP_GRAPH, fact.timestamp, encode_heap_graph_fact, &fact);
}

struct compiled_function_fact {
    uint64_t timestamp;
    uint64_t start;
    uint64_t size;
    struct field symbol;
    struct field lifted_from;
    uint64_t module_parts;
    struct text file;
};
static inline void encode_compiled_function_fact(struct encoder *encoder, const void *untyped)
{
    const struct compiled_function_fact *fact = untyped;
    encode_number(encoder, fact->start);
    encode_number(encoder, fact->size);
    encode_bytes(encoder, fact->symbol);
    encode_bytes(encoder, fact->lifted_from);
    encode_number(encoder, fact->module_parts);
    encode_text(encoder, fact->file);
}
static inline bool write_compiled_function_fact(struct spool_writer *writer, struct compiled_function_fact fact)
{
    return spool_write_fact(writer, FACT_COMPILED_FUNCTION, fact.timestamp, encode_compiled_function_fact, &fact);
}

struct patching_fact {
    uint64_t timestamp;
    uint64_t outcome;
    uint64_t patched_count;
    uint64_t unsafe_count;
    uint64_t tid;
    uint64_t asked_at;
    uint64_t waited;
    struct field path;
    struct field note;
};
static inline void encode_patching_fact(struct encoder *encoder, const void *untyped)
{
    const struct patching_fact *fact = untyped;
    encode_number(encoder, fact->outcome);
    encode_number(encoder, fact->patched_count);
    encode_number(encoder, fact->unsafe_count);
    encode_number(encoder, fact->tid);
    encode_number(encoder, fact->asked_at);
    encode_number(encoder, fact->waited);
    encode_bytes(encoder, fact->path);
    encode_bytes(encoder, fact->note);
}
static inline bool write_patching_fact(struct spool_writer *writer, struct patching_fact fact)
{
    return spool_write_fact(writer, FACT_PATCHING, fact.timestamp, encode_patching_fact, &fact);
}
