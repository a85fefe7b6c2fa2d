/* Jobs in a row mostly have one cause. So half of the table has a slot for each run of numbers,
 * which serves as many of its first jobs as are alike, and the rest go in the other half. */
#include "methods/tasks/handovers.h"

enum { RUN_LENGTH = 128 };

struct place {
    struct handover *slot;
    uint32_t check;
};

static struct place place_of(uint64_t pool, uint32_t number, bool is_run)
{
    uint32_t half = settings.handover_slots / 2, index = is_run ? number / RUN_LENGTH : number;
    return (struct place){.slot = spool_handovers() + is_run * half + (pool + index) % half,
                          .check = (uint32_t)digest_add(pool, index) | 1};
}

static bool is_alike(const struct handover *one, const struct handover *other)
{
    return one->check == other->check && one->stack == other->stack && one->task == other->task &&
           one->span == other->span && one->span_name == other->span_name &&
           one->labels == other->labels;
}

void handovers_put(uint64_t pool, uint32_t number, const struct cause *cause)
{
    struct place run = place_of(pool, number, true), own = place_of(pool, number, false);
    struct handover handover = {.check = run.check,
                                .job_count = 1,
                                .span_kind = cause->owner.span_kind,
                                .depth = cause->depth,
                                .task = cause->owner.task,
                                .span = cause->owner.span,
                                .span_name = cause->owner.span_name,
                                .labels = cause->owner.labels,
                                .stack = cause->base};
    if (number % RUN_LENGTH == 0) {
        *run.slot = handover;
    } else if (is_alike(run.slot, &handover) && run.slot->job_count == number % RUN_LENGTH) {
        run.slot->job_count++;
    } else {
        handover.check = own.check;
        *own.slot = handover;
    }
}

bool handovers_get(uint64_t pool, uint32_t number, struct cause *cause)
{
    struct place run = place_of(pool, number, true), own = place_of(pool, number, false);
    struct handover found = *run.slot;
    if (found.check != run.check || found.job_count <= number % RUN_LENGTH) {
        found = *own.slot;
        if (found.check != own.check)
            return false;
    }
    *cause = (struct cause){.owner = {.task = found.task,
                                      .span = found.span,
                                      .span_name = found.span_name,
                                      .labels = found.labels,
                                      .span_kind = found.span_kind},
                            .base = found.stack,
                            .depth = found.depth};
    return true;
}
