/* The Python interpreter of this process, if it has one. */
#pragma once

#include "agent/capture/lane.h"
#include "agent/capture/thread.h"
#include "walk/cpython/threads.h"

/* NULL until a stack has run through an interpreter that Cutaway knows. */
extern const struct interpreter *_Atomic own_python;

/* Returns whether the image is such an interpreter, and starts to follow it if so. */
bool python_adopt(struct lane *lane, const struct image *image, const char *path);
void python_forget(void);

/* Undoes python_set_aside, unless the interpreter has been forgotten since. */
void python_take_back(void);

/* The address of something that the interpreter exports, or NULL. */
void *python_symbol(const char *name);

/* The calling thread's state, or 0: from 3.12 the one that it used last, and before that its first.
 * Not for a signal handler. */
extern uintptr_t (*python_own_state)(void);

/* Moves on whenever the address of a recorded code object may be reused. */
extern _Atomic uint32_t freed_code_count;

/* Counts every code object that is freed, and keeps the count by a hash of its address. With that,
 * an address stands for one code object. */
enum { CODE_GRAVE_BITS = 13 };
extern _Atomic uint32_t python_code_deaths, python_code_graves[1 << CODE_GRAVE_BITS];

static inline uint32_t python_last_death_at(uintptr_t code)
{
    return atomic_load_explicit(&python_code_graves[hash_index(code, CODE_GRAVE_BITS)],
                                memory_order_relaxed);
}

/* The code of importlib's _call_with_frames_removed, as a frame holds it, once it is seen.
 * Every import compiles, loads and runs its module through that. */
extern _Atomic uintptr_t python_importer;
#define NO_IMPORTER UINTPTR_MAX
/* Tries the code of a frame of the calling thread's. */
void python_seek_importer(uintptr_t code);

static inline bool python_has_subinterpreters(const struct interpreter *python)
{
    const struct {
        uintptr_t newest, main;
    } *interpreters = (void *)(python->runtime + python->at.runtime_interpreters);
    return interpreters->newest != interpreters->main;
}

/* The address of its state, or 0 if there are several or none. */
static inline uintptr_t python_only_interpreter(const struct interpreter *python)
{
    uintptr_t newest = *(uintptr_t *)(python->runtime + python->at.runtime_interpreters);
    return python_has_subinterpreters(python) ? 0 : newest;
}

/* The state of the thread that is shutting the interpreter down, or 0. It frees all others. */
static inline uintptr_t python_finalizer(const struct interpreter *python)
{
    return *(volatile uintptr_t *)(python->runtime + python->at.runtime_finalizing);
}

static inline bool python_has_data_at(const void *address)
{
    const struct image *image = &own_python->image;
    return (uintptr_t)address >= image->data_start && (uintptr_t)address < image->end;
}

static inline bool python_has_code_at(const void *address)
{
    const struct interpreter *python = own_python;
    return python && image_has_code_at(&python->image, (uintptr_t)address);
}

/* Empty if the interpreter is linked into a program that has functions of its own. */
extern struct code_range {
    uintptr_t start, size;
} interpreter_code;

static inline bool python_owns_code_at(uintptr_t address)
{
    return address - interpreter_code.start < interpreter_code.size;
}

/* A code object that the caller keeps alive, and the frame runs. Its id is 0 if it is unknown. */
struct code python_code(uintptr_t code, uintptr_t frame);

/* The same, but one that is not known yet is not recorded, and has only its role and its home. */
struct code python_glance_at_code(struct python_reader reader, uintptr_t code);

/* Whether the code object that was given this serial is known to be still at its address. */
bool python_code_is_alive(uintptr_t code, uint32_t serial);

/* A field of an object that is known to be whole. */
#define PYTHON_FIELD(type, object, offset) (*(type *)((uintptr_t)(object) + own_python->at.offset))

static inline uintptr_t python_current_frame(const struct interpreter *python, uintptr_t state)
{
    const struct offsets *at = &python->at;
    return at->thread_frame
               ? *(uintptr_t *)(state + at->thread_frame)
               : *(uintptr_t *)(*(uintptr_t *)(state + at->thread_cframe) + at->cframe_frame);
}

/* For reading frames, and recording their code through the lane. */
struct python_walk python_walk_in(struct lane *lane);

/* Fills lane->python with the calling thread's frames. */
void python_capture(struct lane *lane, struct thread *thread);

bool python_thread_is_collecting(struct lane *lane, const struct thread *thread);

void python_name_thread(struct lane *lane, uintptr_t frame, uint32_t thread_id, uint64_t *digest);
