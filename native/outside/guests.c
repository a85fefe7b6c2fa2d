#include "outside/guests.h"

#include "outside/target.h"

#include <stdlib.h>

static struct guest {
    struct guest *next;
    int pid;
    uint32_t exec_id;
    uint64_t old_program;
} *expected;

void guests_expect(int pid, uint32_t exec_id)
{
    guests_take(pid);
    struct guest *guest = malloc(sizeof *guest);
    if (!guest)
        return;
    *guest = (struct guest){
        .next = expected, .pid = pid, .exec_id = exec_id, .old_program = digest_of_program(pid)};
    expected = guest;
}

uint32_t guests_take(int pid)
{
    struct guest **link = &expected;
    while (*link && (*link)->pid != pid)
        link = &(*link)->next;
    struct guest *guest = *link;
    if (!guest)
        return 0;
    uint32_t exec_id = guest->exec_id;
    *link = guest->next;
    free(guest);
    return exec_id;
}

bool guests_are_expected(void)
{
    return expected != NULL;
}

void guests_look_for_execs(void (*arrive)(int pid))
{
    for (struct guest *guest = expected, *next; guest; guest = next) {
        next = guest->next;
        if (digest_of_program(guest->pid) != guest->old_program)
            arrive(guest->pid);
    }
}
