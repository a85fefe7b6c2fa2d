/* The processor's speed, which clock rate and a busy sibling thread change by a factor of two.
 * `cutaway diff` needs it to tell a slower program from a slower machine. */
#pragma once

#include "spool/facts.h"

/* Times a fixed piece of work, of about a microsecond. */
struct pace_record measure_processor_speed(void);
