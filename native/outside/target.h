/* The memory of another process, as the stack walkers read it. */
#pragma once

#include "walk/cpython/interpreter.h"
#include "walk/cpython/llvm_code.h"
#include "walk/unwind/unwind.h"

struct mapping {
    uintptr_t start, end;
    uint64_t offset, inode;
    char *path;
    bool is_examined;
    struct binary *binary; /* NULL for generated code */
    struct module module;
};

struct stack_copy {
    uintptr_t start;
    size_t size;
    const uint8_t *bytes;
};

/* The blocks of memory that a walk read. A thread's next walk reads nearly the same. */
struct footprint {
    size_t count;
    uintptr_t blocks[48];
};

struct target {
    struct memory memory;
    int pid, descriptor;
    struct address_space space;
    struct mapping *mappings; /* the executable ones */
    size_t mapping_count;
    uint64_t maps_read_at;
    bool may_lack_mappings; /* an address was in none, too soon after reading them */
    uint64_t program;       /* a digest that an exec changes */
    bool had_events;        /* when it was opened */
    bool has_moved_on;
    bool has_python, has_go;
    bool has_cut_go; /* A sample of it could be whole only if its thread were held. */
    struct interpreter python;
    struct llvm_list llvm_list;
    uint32_t process_id;
    /* While a sample is unwound, the live stack is not the one that was sampled. */
    const struct stack_copy *copy;
};

void target_open(struct target *target, int pid, uint32_t process_id, bool has_events);
void target_close(struct target *target);
void target_add_mapping(struct target *target, struct mapping mapping);
void target_read_maps(struct target *target);

/* Forgets what was read before. With a copy, no other data is read. */
struct memory *target_begin_walk(struct target *target, const struct stack_copy *copy);
/* At the start of a walk: reads those blocks with one call, and notes the ones that it then uses.
 */
void target_read_ahead(struct target *target, struct footprint *footprint);
/* Whether perf events tell of its execs, threads and children. */
bool target_has_events(const struct target *target);
/* It changes with an exec. */
uint64_t digest_of_program(int pid);
/* Whether the process has since ended, or become another program. */
bool target_is_gone(struct target *target);
/* The same, but slower. It also notices the exec of a child of vfork, whose earlier memory lives on
 * as its parent's. */
bool target_look_for_exec(struct target *target);
/* Tells of the functions in a stack that LLVM has compiled into memory. It begins a walk. */
void target_name_compiled_code(struct target *target, const struct native_stack *stack);
