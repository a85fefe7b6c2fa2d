#include "agent/capture/lane.h"

enum { LANE_COUNT = 512 };

/* Wiped on fork, so that a child inherits neither a borrowed lane nor its parent's extents. */
static union padded_lane {
    struct lane lane;
    char own_cache_lines[512];
} *lanes;
static THREAD_LOCAL unsigned usual_lane;

bool lanes_create(void)
{
    lanes = allocate_pages_wiped_on_fork(LANE_COUNT * sizeof *lanes);
    return lanes != NULL;
}

static bool prepare(struct lane *lane)
{
    if (!lane->scratch && (lane->scratch = allocate_pages(sizeof *lane->scratch)))
        SYSCALL(SYS_madvise, lane->scratch, sizeof *lane->scratch, MADV_DONTFORK);
    if (!lane->scratch)
        return false;
    lane->memory = own_memory_begin(&lane->own_memory);
    lane->native = (struct native_stack){
        .frames = lane->scratch->native, .capacity = DEEPEST_STACK, .is_complete = true};
    lane->python = (struct python_stack){
        .frames = lane->scratch->python, .capacity = DEEPEST_STACK, .is_complete = true};
    return true;
}

static struct lane *take(void)
{
    for (unsigned attempt = 0; attempt <= LANE_COUNT; attempt++) {
        unsigned index = attempt ? attempt - 1 : usual_lane;
        struct lane *lane = &lanes[index].lane;
        if (!atomic_exchange_explicit(&lane->is_borrowed, true, memory_order_acquire)) {
            usual_lane = index;
            return lane;
        }
    }
    spool_count_loss();
    return NULL;
}

struct lane *lane_borrow(void)
{
    struct lane *lane = take();
    if (!lane || prepare(lane))
        return lane;
    lane_return(lane);
    usual_lane = 0; /* Or the thread would keep to this one, though an earlier one has its pages. */
    spool_count_loss();
    return NULL;
}

void lane_return(struct lane *lane)
{
    atomic_store_explicit(&lane->is_borrowed, false, memory_order_release);
}

void record_all(const void *records, uint32_t count)
{
    struct lane *lane = take();
    if (!lane)
        return;
    spool_write_all(&lane->writer, records, count);
    lane_return(lane);
}

void lanes_rest(void)
{
    for (unsigned index = 0; index < LANE_COUNT; index++) {
        struct lane *lane = &lanes[index].lane;
        if ((!lane->scratch && !lane->writer.window.start) ||
            atomic_exchange(&lane->is_borrowed, true))
            continue;
        spool_finish(&lane->writer);
        if (lane->scratch)
            release_pages(lane->scratch, sizeof *lane->scratch);
        lane->scratch = NULL;
        lane_return(lane);
    }
}
