#include "methods/locks/python_semaphores.h"

#include "base/own_memory.h"

THREAD_LOCAL struct python_semaphore python_semaphore;

bool python_semaphores_begin_wait(struct python_reader reader, uintptr_t object, uint64_t resource)
{
    struct python_semaphore *semaphore = &python_semaphore;
    bool continues = semaphore->resource == resource && semaphore->is_still_zero;
    semaphore->resource = resource;
    semaphore->counter = items_slot(reader, python_attributes(reader, object), "_value");
    semaphore->zero = memory_word(reader.memory, semaphore->counter);
    semaphore->is_awaited = semaphore->counter != 0;
    return continues;
}

void python_semaphores_look_ahead(int error)
{
    struct python_semaphore *semaphore = &python_semaphore;
    struct own_memory own;
    if (semaphore->is_awaited)
        semaphore->is_still_zero =
            !error && memory_word(own_memory_begin(&own), semaphore->counter) == semaphore->zero;
    semaphore->is_awaited &= !error;
}
