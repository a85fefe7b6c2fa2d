#include "agent/capture/ledger.h"

#include "agent/capture/lane.h"
#include "agent/capture/processor_speed.h"
#include "base/held_signals.h"

enum { SHORTEST_SLICE = 10000, LONGEST_EARLY_SLICE = 200000 }; /* microseconds */
enum { UPDATES_FOR_A_BLOCK = 256, FREE_BLOCKS = 32 };

uint64_t ticks_per_microsecond;
static uint64_t process_start;

void record_ticks(void)
{
    record_all(&(struct ticks_record){.type = RECORD_TICKS, .timestamp = now(), .ticks = ticks()},
               1);
}

/* Preemption between the two clocks spoils a reading, so it is taken until two agree. */
static uint64_t measure_rate(void)
{
    for (uint64_t previous = 0;;) {
        uint64_t start = now(), first = ticks(), elapsed;
        while ((elapsed = now() - start) < 20000) {}
        uint64_t rate = (ticks() - first) * 1000 / elapsed + 1;
        if (rate - previous + rate / 100 <= rate / 50)
            return rate;
        previous = rate;
    }
}

void ledgers_begin_process(void)
{
    static bool is_rate_of_counter; /* An earlier recording may have had the other clock. */
    record_ticks();
    if (!ticks_per_microsecond || is_rate_of_counter != !ticks_are_from_clock)
        ticks_per_microsecond = measure_rate();
    is_rate_of_counter = !ticks_are_from_clock;
    process_start = ticks();
    record_ticks();
}

void ledger_turn_page(struct ledger *ledger)
{
    ledger->page++;
    ledger->blocks_on_page = 0;
    ledger->page_start = ticks();
}

void *ledger_take(struct ledger *ledger, enum block_type type, size_t size)
{
    void *block = spool_take_block(&ledger->writer, size);
    if (!block) {
        /* Room for all that is in use, or every page would be turned early. */
        size_t count = 2 * (size_t)ledger->blocks_on_page + 1;
        ledger_turn_page(ledger);
        uint64_t mask = signals_hold();
        if (spool_begin_blocks(&ledger->writer, type, size, count))
            block = spool_take_block(&ledger->writer, size);
        signals_let_in(mask);
    }
    ledger->blocks_on_page++;
    return block;
}

static uint64_t at_least(uint64_t microseconds, uint64_t length)
{
    return length > microseconds * ticks_per_microsecond ? length
                                                         : microseconds * ticks_per_microsecond;
}

uint64_t ledger_shortest_slice(uint64_t time)
{
    return at_least(SHORTEST_SLICE, (time - process_start) / 100);
}

bool ledger_slice_is_due(uint64_t start, uint64_t time, uint64_t blocks, uint64_t updates)
{
    bool is_cheap = blocks <= FREE_BLOCKS + updates / UPDATES_FOR_A_BLOCK;
    return time - start >= (is_cheap ? ledger_shortest_slice(time)
                                     : at_least(LONGEST_EARLY_SLICE, (time - process_start) / 4));
}

void ledger_begin_slice(void)
{
    record_ticks();
    const struct pace_record pace = measure_processor_speed();
    record_all(&pace, 1);
}

uint64_t ledger_keep_time(struct ledger *ledger, uint64_t updates)
{
    spool_mind_deadline();
    uint64_t time = ticks();
    if (ledger_slice_is_due(ledger->page_start, time, ledger->blocks_on_page, updates)) {
        ledger_turn_page(ledger);
        ledger_begin_slice();
    }
    return time + ledger_shortest_slice(time);
}
