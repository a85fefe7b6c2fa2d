/* Whom a library's own pool of threads works for. No hook sees such work handed over, so this is an
 * inference: it is the one Python thread that is, at that moment, inside a call of that library.
 *
 * Both are for the signal handler, with the sample's frames in the lane. */
#pragma once

#include "agent/capture/lane.h"

/* For a thread with Python frames. */
void callers_note_sample(struct lane *lane);
/* For one without. If it has a caller, the sample gets that one's stack and owner. */
void callers_link_sample(struct lane *lane, struct sample_record *sample);
