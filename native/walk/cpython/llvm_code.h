/* Names the functions that LLVM has compiled into memory, as it does for numba. LLVM keeps a list
 * of their object files for debuggers, whether or not one is there. */
#pragma once

#include "spool/writer.h"
#include "walk/cpython/objects.h"
#include "walk/unwind/unwind.h"

/* One for each address space. */
struct llvm_list {
    _Atomic uintptr_t descriptor;
    _Atomic uint64_t searched_at;
};

struct llvm_walk {
    struct llvm_list *list;
    /* Tries llvm_find_descriptor on each library that may hold LLVM. */
    uintptr_t (*find_descriptor)(void *context);
    void *context;
    struct python_reader reader;
    struct spool_writer *writer;
};

static inline bool is_path_of_llvm(const char *path)
{
    return strstr(path, "/libllvmlite") || strstr(path, "/libLLVM");
}

/* The head of the list, or 0 while that is empty. */
uintptr_t llvm_find_descriptor(struct memory *memory, const struct image *image);

/* Writes a fact for each such function in the stack, unless it has one. */
void llvm_name_frames(const struct llvm_walk *walk, const struct native_stack *stack);
