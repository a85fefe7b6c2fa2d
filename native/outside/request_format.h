/* Made by tools/write_spool_format.py from src/cutaway/spool, which says what each field means. */
/* clang-format off */
#pragma once

#include <stdint.h>

enum { MOST_EVENTS = 8 };

enum stops {
    STOPS_NEVER = 0,
    STOPS_IF_MUCH_IS_MISSED = 1,
    STOPS_ALWAYS = 2,
};

struct event {
    uint64_t type;
    uint64_t config;
    uint64_t period;
};
_Static_assert(sizeof(struct event) == 24, "as in Python");

struct request {
    uint64_t start;
    _Bool has_agent;
    _Bool is_wide;
    _Bool watches_idleness;
    _Bool reads_ahead;
    _Bool is_for_guests;
    uint32_t stops;
    uint32_t event_count;
    struct event events[8];
};
_Static_assert(sizeof(struct request) == 216, "as in Python");
