#include "agent/capture/context.h"

#include "base/forgettable.h"

/* Methods that keep counters would need a whole set of them for each span. */
static bool tells_spans_apart(void)
{
    return !(settings.methods & (METHOD_CALLS | METHOD_MEMORY)) && spool_has_many_ids_left();
}

/* A block of memory keeps its context's id, and has no room for a passing one. */
static uint32_t new_id(void)
{
    return settings.methods & METHOD_MEMORY ? spool_new_id() : spool_new_passing_id();
}

static THREAD_LOCAL uint32_t told_count;

static bool is_remembered(const struct context_memo *memo)
{
    return !settings.is_endless || told_count - memo->told_at < REMEMBERED_CONTEXTS;
}

uint32_t context_for(const struct owner *owner, struct context_memo *memo)
{
    static struct cache known;
    FORGETTABLE(known);
    bool has_single_span = owner->span && tells_spans_apart();
    uint32_t span = has_single_span ? owner->span : owner->span_name;
    if (!owner->task && !span && !owner->labels)
        return this_thread->id;
    uint64_t digest = digest_add(join_halves(this_thread->id, owner->task),
                                 mix(join_halves(span, owner->labels)) + has_single_span) |
                      1;
    if (memo->digest == digest && is_remembered(memo))
        return memo->context;
    struct context_memo told = *memo;
    bool is_known = (!has_single_span && cache_get(&known, digest, &told, sizeof told)) ||
                    told.digest == digest;
    if (is_known && is_remembered(&told))
        return (*memo = told).context;
    uint32_t id = is_known ? told.context : new_id();
    if (!id)
        return this_thread->id;
    *memo = (struct context_memo){.digest = digest, .context = id, .told_at = ++told_count};
    record_all(&(struct context_record){.type = RECORD_CONTEXT,
                                        .span_kind = owner->span_kind,
                                        .has_single_span = has_single_span,
                                        .id = id,
                                        .timestamp = now(),
                                        .thread = this_thread->id,
                                        .task = owner->task,
                                        .span = span,
                                        .labels = owner->labels},
               1);
    if (!has_single_span)
        cache_put(&known, digest, memo, sizeof *memo);
    return id;
}

void context_enter(const struct owner *owner, struct context_memo *memo, struct footing footing)
{
    struct thread *thread = this_thread;
    thread->context = context_for(owner, memo);
    thread->owner = *owner;
    thread->footing = footing;
    if (settings.methods & METHOD_WALL)
        *spool_presence(thread->tid) = (struct presence){
            .tid = thread->context == thread->id && !footing.base ? 0 : (uint32_t)thread->tid,
            .context = thread->context,
            .base = footing.base,
            .root_frame = footing.root_frame};
}

void context_leave(void)
{
    context_enter(&(struct owner){0}, NULL, (struct footing){0});
}
