#include "methods/heap/blocks.h"

#include "agent/capture/process.h"

bool blocks_create(void)
{
    return small_blocks_create() && wide_blocks_create();
}

bool blocks_peek(uintptr_t address, struct block *block)
{
    struct hold hold;
    bool is_found = address && blocks_hold(address, true, &hold, block);
    if (is_found)
        hold_release(&hold);
    return is_found;
}

void blocks_each(void (*visit)(const struct block *, void *), void *argument)
{
    small_blocks_each(visit, argument);
    wide_blocks_each(visit, argument);
}

void blocks_forget(void)
{
    small_blocks_forget();
    wide_blocks_forget();
}

void blocks_report_wide_address(void)
{
    static _Atomic uint32_t reported_in;
    if (reported_in != process_id() && atomic_exchange(&reported_in, process_id()) != process_id())
        process_notice(NOTICE_WIDE_ADDRESSES);
}
