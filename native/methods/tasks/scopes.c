#include "methods/tasks/scopes.h"

#include "agent/pause.h"
#include "base/slab.h"

struct scope {
    struct scope *outer;
    uintptr_t token;
    enum { SCOPE_SPAN, SCOPE_LABELS, SCOPE_CAUSE } kind;
    uint32_t span, process;
    /* As they were outside it. */
    struct cause cause;
    struct context_memo memo;
    uintptr_t root_frame;
};

static struct slab slab;

static struct scope *push(struct strand *strand, uintptr_t token, int kind)
{
    struct scope *scope = slab_take(&slab, sizeof *scope);
    if (scope) {
        *scope = (struct scope){.outer = strand->scopes,
                                .token = token,
                                .kind = kind,
                                .process = process_id(),
                                .cause = strand->cause,
                                .memo = strand->memo,
                                .root_frame = strand->root_frame};
        strand->scopes = scope;
    }
    return scope;
}

static void record_step(struct span_event_record event)
{
    event.type = RECORD_SPAN_EVENT;
    event.timestamp = now();
    if (thread_is_recorded())
        record_all(&event, 1);
}

bool scope_open_span(struct strand *strand, uintptr_t token, enum span_kind kind, uint32_t name)
{
    struct scope *scope =
        thread_is_recorded() && !is_paused() ? push(strand, token, SCOPE_SPAN) : NULL;
    if (!scope)
        return false;
    struct cause *cause = &strand->cause;
    /* A server may start a request's task from within the one before it. */
    bool is_separate = kind == SPAN_OF_REQUEST && cause->owner.span_kind == SPAN_OF_REQUEST;
    uint32_t parent = is_separate ? 0 : cause->owner.span;
    cause->owner.span = scope->span = spool_new_span();
    cause->owner.span_name = name;
    cause->owner.span_kind = kind;
    if (!name) {
        cause->request = scope->span;
        cause->seeks = kind == SPAN_OF_REQUEST ? SEEKS_FALLBACK : SEEKS_HANDLER;
    }
    strand_enter(strand);
    record_step((struct span_event_record){.step = SPAN_BEGINS,
                                           .kind = kind,
                                           .context = this_thread->context,
                                           .span = scope->span,
                                           .name = name,
                                           .parent = parent});
    return true;
}

bool scope_open_labels(struct strand *strand, uintptr_t token, uint32_t labels)
{
    if (!push(strand, token, SCOPE_LABELS))
        return false;
    strand->cause.owner.labels = labels;
    strand_enter(strand);
    return true;
}

bool scope_open_cause(struct strand *strand, uintptr_t token, const struct cause *cause,
                      uintptr_t root_frame)
{
    if (!push(strand, token, SCOPE_CAUSE))
        return false;
    strand->cause = *cause;
    strand->root_frame = root_frame;
    strand_enter(strand);
    return true;
}

void scope_name_request(struct strand *strand, enum span_step step, uint32_t name)
{
    struct cause *cause = &strand->cause;
    record_step((struct span_event_record){.step = step, .span = cause->request, .name = name});
    if (cause->owner.span == cause->request) {
        cause->owner.span_name = name;
        strand_enter(strand);
    }
}

void scope_leave_request(struct strand *strand)
{
    struct cause *cause = &strand->cause;
    if (cause->owner.span_kind != SPAN_OF_REQUEST || !cause->request)
        return;
    record_step((struct span_event_record){.step = SPAN_ENDS, .span = cause->request});
    *cause = (struct cause){.owner = {.task = cause->owner.task, .labels = cause->owner.labels}};
}

static void pop(struct strand *strand)
{
    struct scope *scope = strand->scopes;
    struct cause *cause = &strand->cause, outside = scope->cause;
    bool is_stale = scope->process != process_id();
    if (is_stale)
        outside =
            (struct cause){.owner = {.task = outside.owner.task, .labels = outside.owner.labels}};
    if (scope->kind == SCOPE_LABELS) {
        cause->owner.labels = outside.owner.labels;
    } else {
        if (scope->kind == SCOPE_SPAN && !is_stale)
            record_step((struct span_event_record){.step = SPAN_ENDS, .span = scope->span});
        if (outside.request == cause->request) /* It may have been named meanwhile. */
            outside.seeks = cause->seeks;
        *cause = outside;
        strand->root_frame = scope->root_frame;
    }
    strand->memo = scope->memo;
    strand->scopes = scope->outer;
    slab_give(&slab, scope);
}

bool scope_is_open(const struct strand *strand, uintptr_t token)
{
    const struct scope *scope = strand->scopes;
    while (scope && scope->token != token)
        scope = scope->outer;
    return scope != NULL;
}

void scope_close(struct strand *strand, uintptr_t token)
{
    if (!scope_is_open(strand, token))
        return;
    while (strand->scopes->token != token)
        pop(strand);
    pop(strand);
    strand_enter(strand);
}

void scopes_close_all(struct strand *strand)
{
    while (strand->scopes)
        pop(strand);
}
