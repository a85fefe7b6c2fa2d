/* greenlet switches stacks behind the probes' back. Both of these need the GIL. */
#pragma once

#include <stdbool.h>

bool python_has_greenlet(void);
/* For Python calls that end out of order. */
void calls_notice_greenlets(void);
