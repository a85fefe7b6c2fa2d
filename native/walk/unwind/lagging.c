#include "walk/unwind/lagging.h"

#if HAS_LINK_REGISTER
enum { LONGEST_RUN = 16 }; /* of a prologue or an epilogue, in instructions */

static bool decode_at(struct memory *memory, uintptr_t address, struct instruction *instruction)
{
    uint8_t code[DECODED_BYTES] = {0};
    if (!memory_read(memory, address, code, INSTRUCTION_BYTES))
        return false;
    instruction_decode(code, instruction);
    return true;
}

static bool changes(const struct instruction *instruction, unsigned number)
{
    for (size_t i = 0; i < instruction->effect_count; i++)
        if (instruction->effects[i].kind != EFFECT_STORE &&
            instruction->effects[i].subject == number)
            return true;
    return false;
}

static bool has_just_moved_frame(struct memory *memory, uintptr_t start, uintptr_t pc)
{
    struct instruction before;
    for (int count = 0; count < LONGEST_RUN && pc > start; count++) {
        pc -= INSTRUCTION_BYTES;
        if (!decode_at(memory, pc, &before) || before.flow != FLOW_ON)
            break;
        if (changes(&before, REGISTER_SP) || changes(&before, REGISTER_FP))
            return true;
    }
    return false;
}

static bool begins_with_frame(struct memory *memory, uintptr_t start, uintptr_t pc)
{
    struct instruction first;
    for (int count = 0; count < LONGEST_RUN && start < pc; count++, start += INSTRUCTION_BYTES)
        if (decode_at(memory, start, &first) && changes(&first, REGISTER_SP))
            return true;
    return false;
}

/* The loader's resolver does not count what the linker's stub has pushed. */
static bool is_of_resolver(const struct unwind_row *row)
{
    const struct location *returns = &row->saved[REGISTER_LR];
    return returns->kind == LOCATION_AT_OFFSET && returns->operand >= 0;
}

/* Its table shows that only from its second instruction on. */
static bool begins_resolver(struct memory *memory, uintptr_t index, uintptr_t start)
{
    struct unwind_entry next;
    return eh_frame_find(memory, index, start + INSTRUCTION_BYTES, &next) &&
           next.function_start == start && is_of_resolver(&next.row);
}

bool table_may_lag(struct memory *memory, uintptr_t index, const struct unwind_entry *entry,
                   uintptr_t pc)
{
    if (is_of_resolver(&entry->row) ||
        (pc == entry->function_start && begins_resolver(memory, index, pc)))
        return true;
    /* A call is looked up by its last byte, and other tables are right there. */
    if (pc % INSTRUCTION_BYTES)
        return false;
    bool is_frameless =
        entry->row.frame_register == REGISTER_SP && !entry->row.frame_address.operand;
    return has_just_moved_frame(memory, entry->function_start, pc) ||
           (is_frameless && begins_with_frame(memory, entry->function_start, pc));
}
#else
bool table_may_lag(struct memory *memory, uintptr_t index, const struct unwind_entry *entry,
                   uintptr_t pc)
{
    (void)memory, (void)index, (void)entry, (void)pc;
    return false;
}
#endif
