/* Stretches of a strand with another span, another label, or a pool's job. They nest. All of this
 * needs the strands' lock, and acts on the current strand. */
#pragma once

#include "methods/tasks/strands.h"

/* A token is whatever will be at hand when the stretch ends, such as a frame's address. Each of
 * these returns false if there is no memory. */
bool scope_open_span(struct strand *strand, uintptr_t token, enum span_kind kind, uint32_t name);
bool scope_open_labels(struct strand *strand, uintptr_t token, uint32_t labels);
bool scope_open_cause(struct strand *strand, uintptr_t token, const struct cause *cause,
                      uintptr_t root_frame);

bool scope_is_open(const struct strand *strand, uintptr_t token);
/* With any that are open within it. */
void scope_close(struct strand *strand, uintptr_t token);
/* The strand need not be the current one. */
void scopes_close_all(struct strand *strand);

/* Names the request that the strand is part of. */
void scope_name_request(struct strand *strand, enum span_step step, uint32_t name);
/* Ends it sooner than its scope. A span's first end counts. */
void scope_leave_request(struct strand *strand);
