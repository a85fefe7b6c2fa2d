#include "walk/unwind/rehearsal.h"

enum { ZERO_ROOT = UINT16_MAX }; /* Constants are reckoned from it. */

bool symbol_distance(struct symbol from, struct symbol to, int64_t *distance)
{
    *distance = (int64_t)to.offsets[to.loads] - from.offsets[from.loads];
    return symbols_are_equal(symbol_plus(from, *distance), to);
}

struct symbol symbol_source(struct symbol value)
{
    if (!value.loads || value.offsets[value.loads])
        return symbol_of(NO_REGISTER);
    value.loads--;
    return value;
}

struct symbol rehearsal_load(const struct rehearsal *rehearsal, struct symbol place)
{
    for (size_t i = 0; i < rehearsal->store_count; i++)
        if (symbols_are_equal(rehearsal->stores[i].place, place))
            return rehearsal->stores[i].value;
    if (place.root >= NO_REGISTER || place.loads == MOST_LOADS)
        return symbol_of(NO_REGISTER);
    place.loads++;
    return place;
}

/* A register that is saved for the caller, a stack pointer, or a return address that is moved. */
static bool may_be_needed(struct symbol value)
{
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++)
        if (symbols_are_equal(value, symbol_of(CALLEE_SAVED[i])))
            return true;
    return value.root == REGISTER_SP || value.root == REGISTER_FP;
}

/* When there is no more room, the earliest stores stay: they are the prologue's. */
static void store(struct rehearsal *rehearsal, struct symbol place, struct symbol value,
                  bool must_keep)
{
    size_t index = 0;
    while (index < rehearsal->store_count &&
           !symbols_are_equal(rehearsal->stores[index].place, place))
        index++;
    if (index == rehearsal->store_count) {
        if (index == MOST_STORES || place.root == NO_REGISTER ||
            !(must_keep || may_be_needed(value)))
            return;
        rehearsal->store_count++;
    }
    rehearsal->stores[index] = (struct store){place, value};
}

/* What it hides must not be taken for a word of the frame as it was at the start. */
static bool is_push(const struct effect *effect)
{
#if HAS_LINK_REGISTER
    if (effect->subject == REGISTER_LR)
        return true;
#endif
    return effect->base == REGISTER_SP && effect->offset < 0;
}

static void apply(struct rehearsal *rehearsal, const struct effect *effect)
{
    struct symbol *registers = rehearsal->registers;
    struct symbol place = symbol_plus(registers[effect->base], effect->offset);
    int64_t constant;
    switch (effect->kind) {
    case EFFECT_SET: registers[effect->subject] = place; break;
    case EFFECT_LOAD: registers[effect->subject] = rehearsal_load(rehearsal, place); break;
    case EFFECT_CONSTANT:
        registers[effect->subject] = symbol_plus(symbol_of(ZERO_ROOT), effect->offset);
        break;
    case EFFECT_ADD:
        registers[effect->subject] =
            symbol_distance(symbol_of(ZERO_ROOT), registers[effect->base], &constant)
                ? symbol_plus(registers[effect->subject], effect->offset * constant)
                : symbol_of(NO_REGISTER);
        break;
    case EFFECT_STORE:
        store(rehearsal, place,
              effect->subject == NO_REGISTER ? symbol_of(NO_REGISTER) : registers[effect->subject],
              is_push(effect));
    }
}

static void run(struct rehearsal *rehearsal, const struct instruction *instruction)
{
    struct symbol *registers = rehearsal->registers;
    if (instruction->pointer == REGISTER_FP)
        rehearsal->uses_fp |= symbols_are_equal(registers[REGISTER_FP], symbol_of(REGISTER_FP));
    int64_t rise;
    if (instruction->flow == FLOW_CALL &&
        (rehearsal->sp_at_call.root == NO_REGISTER ||
         (symbol_distance(rehearsal->sp_at_call, registers[REGISTER_SP], &rise) && rise > 0)))
        rehearsal->sp_at_call = registers[REGISTER_SP];
    for (size_t i = 0; i < instruction->effect_count; i++)
        apply(rehearsal, &instruction->effects[i]);
    for (uint32_t left = instruction->overwrites; left; left &= left - 1)
        registers[__builtin_ctz(left)] = symbol_of(NO_REGISTER);
    if (registers[REGISTER_SP].root == NO_REGISTER)
        registers[REGISTER_SP] = symbol_of(++rehearsal->last_root);
}

bool rehearse(const struct path_search *search, bool starts_after_call, struct rehearsal *result)
{
    *result =
        (struct rehearsal){.sp_at_call = symbol_of(starts_after_call ? REGISTER_SP : NO_REGISTER),
                           .last_root = NO_REGISTER};
    for (int i = 0; i < REGISTER_COUNT; i++)
        result->registers[i] = symbol_of(starts_after_call && i != REGISTER_SP ? NO_REGISTER : i);
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++)
        result->registers[CALLEE_SAVED[i]] = symbol_of(CALLEE_SAVED[i]);
#if HAS_LINK_REGISTER
    if (starts_after_call)
        result->registers[REGISTER_LR] = symbol_of(NO_REGISTER);
#endif
    struct path_replay replay = {search, search->start};
    for (struct instruction instruction; path_replay_next(&replay, &instruction);)
        run(result, &instruction);
    return replay.at == search->end;
}
