/* Jobs in a row mostly have one cause. So half of the table has a slot for each run of numbers,
 * which serves as many of its first jobs as are alike, and the rest go in the other half. */
#include "methods/tasks/handovers.h"

enum { RUN_LENGTH = 128 };

struct place {
    struct handover *slot;
    uint64_t key;
};

static struct place place_of(uint64_t pool, uint32_t number, bool is_run)
{
    uint32_t half = settings.handover_slots / 2, index = is_run ? number / RUN_LENGTH : number;
    return (struct place){.slot = spool_handovers() + is_run * half + (pool + index) % half,
                          .key = digest_add(pool, index)};
}

/* The pipe that carries a job orders its slot's writing before its reading. But a later job may be
 * taking the slot meanwhile, so the check covers the content, and a torn slot fits no job. */
static uint32_t check_of(struct place place, const struct handover *handover)
{
    uint64_t digest = digest_add(place.key, handover->stack);
    digest = digest_add(digest, join_halves(handover->task, handover->span));
    digest = digest_add(digest, join_halves(handover->span_name, handover->labels));
    return (uint32_t)digest_add(digest, join_halves(handover->span_kind, handover->depth)) | 1;
}

void handovers_put(uint64_t pool, uint32_t number, const struct cause *cause)
{
    struct place run = place_of(pool, number, true), own = place_of(pool, number, false);
    struct handover handover = {.job_count = 1,
                                .span_kind = cause->owner.span_kind,
                                .depth = cause->depth,
                                .task = cause->owner.task,
                                .span = cause->owner.span,
                                .span_name = cause->owner.span_name,
                                .labels = cause->owner.labels,
                                .stack = cause->base};
    handover.check = check_of(run, &handover);
    if (number % RUN_LENGTH == 0) {
        *run.slot = handover;
    } else if (run.slot->check == handover.check && run.slot->job_count == number % RUN_LENGTH) {
        run.slot->job_count++;
    } else {
        handover.check = check_of(own, &handover);
        *own.slot = handover;
    }
}

bool handovers_get(uint64_t pool, uint32_t number, struct cause *cause)
{
    struct place run = place_of(pool, number, true), own = place_of(pool, number, false);
    struct handover found = *run.slot;
    if (found.check != check_of(run, &found) || found.job_count <= number % RUN_LENGTH) {
        found = *own.slot;
        if (found.check != check_of(own, &found))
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
