/* `cutaway.span` and `cutaway.label`. src/cutaway/api/marks.py calls these with the GIL. */
#include "agent/capture/taps.h"
#include "methods/tasks/scopes.h"

static bool is_on(void)
{
    return is_recording() && strands_are_followed() && thread_is_recorded();
}

/* `code` is that of the function which has the block. */
EXPORT void cutaway_begin_span(uintptr_t token, uintptr_t code, const char *title, size_t size);
void cutaway_begin_span(uintptr_t token, uintptr_t code, const char *title, size_t size)
{
    if (!is_on())
        return;
    const struct field text = {.bytes = title, .size = size};
    uint32_t code_id = code ? python_code(code, 0).id : 0;
    uint64_t digest = digest_add_field(digest_add(FACT_SPAN_TITLE, code_id), text);
    uint32_t name = TELL_IF_NEW(span_title, known_find_name(digest, FACT_SPAN_TITLE),
                                .code = code_id, .title = text);
    strands_lock();
    struct strand *strand = strand_current();
    if (strand && name)
        scope_open_span(strand, token, SPAN_OF_BLOCK, name);
    strands_unlock();
}

EXPORT void cutaway_begin_label(uintptr_t token, const char *key_bytes, size_t key_size,
                                const char *value_bytes, size_t value_size);
void cutaway_begin_label(uintptr_t token, const char *key_bytes, size_t key_size,
                         const char *value_bytes, size_t value_size)
{
    if (!is_on())
        return;
    const struct field key = {key_bytes, key_size}, value = {value_bytes, value_size};
    strands_lock();
    struct strand *strand = strand_current();
    if (strand) {
        uint32_t outer = strand->cause.owner.labels;
        uint64_t digest =
            digest_add_field(digest_add_field(digest_add(FACT_LABEL, outer), key), value);
        scope_open_labels(strand, token,
                          TELL_IF_NEW(label, known_find_name(digest, FACT_LABEL), .outer = outer,
                                      .key = key, .value = value));
    }
    strands_unlock();
}

/* Ends the innermost span or label that has this token. */
EXPORT void cutaway_end_block(uintptr_t token);
void cutaway_end_block(uintptr_t token)
{
    if (!strand_if_any())
        return;
    strands_lock();
    struct strand *strand = strand_current(), *own = strand_of_thread();
    if (strand && own && !scope_is_open(strand, token) && scope_is_open(own, token)) {
        /* The task that began the recording was not known as one until its next step. */
        uint32_t task = strand->cause.owner.task;
        scope_close(own, token);
        strand->cause = own->cause;
        strand->cause.owner.task = task;
        strand_enter(strand);
    } else if (strand) {
        scope_close(strand, token);
    }
    strands_unlock();
}
