#include "walk/unwind/recipe.h"

#include "walk/unwind/rehearsal.h"
#include "walk/unwind/returning.h"

enum {
    WORD = sizeof(uintptr_t),
    SMALLEST_FRAME = HAS_LINK_REGISTER ? 0 : WORD, /* what a call itself takes of the stack */
    BUDGET = 12000,                                /* instructions, for each search */
    MOST_PROLOGUES = 3,
    FURTHEST_PROLOGUE = 32 << 10,
    FURTHEST_SAVED_WORD = 2047,
};

static bool is_saved_from(struct symbol origin, struct symbol place, enum saved_kind kind,
                          struct saved_register *saved)
{
    int64_t distance;
    if (!symbol_distance(origin, place, &distance) || distance % WORD ||
        distance / WORD > FURTHEST_SAVED_WORD || distance / WORD < -FURTHEST_SAVED_WORD)
        return false;
    *saved = (struct saved_register){.word = (int16_t)(distance / WORD), .kind = kind};
    return true;
}

/* `values` are the caller's registers. */
static bool write_recipe(struct symbol end, const struct symbol *values, struct recipe *recipe)
{
    if (end.root >= NO_REGISTER || (end.loads && end.offsets[0] != (int16_t)end.offsets[0]))
        return false;
    *recipe = (struct recipe){.kind = RECIPE_SURE,
                              .base = end.root,
                              .has_slot = end.loads,
                              .slot = end.loads ? (int16_t)end.offsets[0] : 0,
                              .offset = end.offsets[end.loads]};
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++) {
        struct symbol value = values[CALLEE_SAVED[i]], place = symbol_source(value);
        struct saved_register *saved = &recipe->saved[i];
        if (!symbols_are_equal(value, symbol_of(CALLEE_SAVED[i])) &&
            !is_saved_from(end, place, SAVED_FROM_END, saved) &&
            !is_saved_from(symbol_of(REGISTER_SP), place, SAVED_FROM_SP, saved) &&
            !is_saved_from(symbol_of(REGISTER_FP), place, SAVED_FROM_FP, saved))
            saved->kind = SAVED_LOST;
    }
    return recipe->offset == end.offsets[end.loads] &&
           (recipe->base != REGISTER_SP || recipe->has_slot || recipe->offset >= SMALLEST_FRAME);
}

static struct symbol link_field(const struct rehearsal *rehearsal, int64_t offset)
{
    return rehearsal_load(rehearsal, symbol_plus(rehearsal->registers[REGISTER_FP], offset));
}

static bool has_made_link(const struct rehearsal *rehearsal)
{
    return symbols_are_equal(link_field(rehearsal, offsetof(struct frame_link, fp)),
                             symbol_of(REGISTER_FP));
}

#if HAS_LINK_REGISTER
/* The link register is the proof here. A path through a call that never returns, and on through
 * another function, ends with nothing in it. */
static struct recipe recipe_at_end(struct rehearsal *rehearsal, const struct path_search *search)
{
    struct symbol *registers = rehearsal->registers, end = registers[REGISTER_SP];
    const struct instruction *last = &search->last;
    if (last->flow == FLOW_RETURN) {
        registers[REGISTER_LR] = registers[last->jumps_to];
    } else if (last->flow == FLOW_DISPATCH) {
        const uint8_t *code = memory_view(search->code->memory,
                                          search->end + INSTRUCTION_BYTES - STUB_BYTES, STUB_BYTES);
        int pushed;
        int64_t below;
        /* Unless a frame has just been given up, this may be a switch. The register then holds the
         * return address of a call that has ended, which no check can tell from a caller's. */
        if (code && ends_linkers_stub(code, &pushed))
            end = symbol_plus(end, pushed);
        else if (!symbol_distance(symbol_source(registers[REGISTER_LR]), end, &below) || below <= 0)
            return (struct recipe){0};
    } else {
        return (struct recipe){0};
    }
    struct recipe recipe;
    if (!write_recipe(end, registers, &recipe) || recipe.saved[LR_AMONG_SAVED].kind == SAVED_LOST)
        return (struct recipe){0};
    recipe.sp_keeper = REGISTER_SP;
    return recipe;
}

/* Whether the path ends in what may be a function without a frame: it begins where functions do,
 * after a call, and has not touched the stack. */
static bool ends_without_frame(const struct path_search *search)
{
    enum { FUNCTION_ALIGNMENT = 16 };
    bool is_in_padding = false, has_begun = false;
    struct path_replay replay = {search, search->start};
    for (struct instruction each; path_replay_next(&replay, &each);) {
        bool does_nothing = each.flow == FLOW_ON && !each.effect_count && !each.overwrites;
        is_in_padding = each.flow == FLOW_CALL || (is_in_padding && does_nothing);
        if (each.flow == FLOW_CALL || each.pointer == REGISTER_SP || each.pointer == REGISTER_FP)
            has_begun = false;
        has_begun |= is_in_padding && replay.at % FUNCTION_ALIGNMENT == 0;
    }
    return has_begun || replay.at != search->end;
}

/* Past a call that never returns. A second prologue would have made a second link. */
static bool has_run_into_next_function(const struct rehearsal *rehearsal,
                                       const struct path_search *search, struct reading reading)
{
    struct symbol saved_fp = link_field(rehearsal, offsetof(struct frame_link, fp));
    return (saved_fp.root == REGISTER_SP && !saved_fp.loads) ||
           (!reading.is_after_call && ends_without_frame(search));
}

/* A large frame is made in several steps, and its link may be stored with the last. */
static uintptr_t start_of_prologue(struct memory *memory, uintptr_t at)
{
    enum { MOST_STEPS = 4 };
    for (int step = 0; step < MOST_STEPS; step++, at -= INSTRUCTION_BYTES) {
        const uint8_t *before = memory_view(memory, at - INSTRUCTION_BYTES, INSTRUCTION_BYTES);
        if (!before || !grows_stack(before))
            break;
    }
    return at;
}
#else
/* Whether the last thing taken off the stack was the caller's frame pointer. */
static bool has_left_frame(const struct rehearsal *rehearsal)
{
    return symbols_are_equal(symbol_source(rehearsal->registers[REGISTER_FP]),
                             symbol_plus(rehearsal->registers[REGISTER_SP], -WORD));
}

/* After a call that never returns lies another function, whose return would seem to be ours. Its
 * stack would be misaligned at the call. */
static bool is_misaligned_at_call(const struct rehearsal *rehearsal, struct symbol return_address)
{
    int64_t distance;
    if (symbol_distance(symbol_of(REGISTER_SP), rehearsal->sp_at_call, &distance) && distance < 0)
        return false; /* That return would lie below the frame, and is refused as such. */
    return symbol_distance(rehearsal->sp_at_call, symbol_source(return_address), &distance) &&
           (distance - RETURN_ADDRESS_OFFSET) % CALL_ALIGNMENT;
}

static bool is_plain_register(struct symbol value)
{
    return value.root < REGISTER_PC && value.root != REGISTER_SP &&
           symbols_are_equal(value, symbol_of(value.root));
}

static struct recipe recipe_at_end(struct rehearsal *rehearsal, const struct path_search *search)
{
    const struct instruction *last = &search->last;
    struct symbol *registers = rehearsal->registers, callers_sp = registers[REGISTER_SP];
    struct symbol return_address = rehearsal_load(rehearsal, registers[REGISTER_SP]);
    enum recipe_kind kind = RECIPE_SURE;
    if (last->flow != FLOW_RETURN && has_made_link(rehearsal)) {
        return_address = link_field(rehearsal, offsetof(struct frame_link, return_address));
        callers_sp = link_field(rehearsal, JAVA_CALLERS_SP_OFFSET);
        registers[REGISTER_FP] = symbol_of(REGISTER_FP);
    } else if (last->flow == FLOW_DISPATCH && !has_left_frame(rehearsal)) {
        kind = RECIPE_IF_TAIL_CALL;
        /* A jump that comes with another stack pointer is itself the return. */
        if (is_plain_register(callers_sp) && last->jumps_to != NO_REGISTER)
            return_address = registers[last->jumps_to];
    } else if (last->flow == FLOW_END) {
        return (struct recipe){0};
    }
    if (kind == RECIPE_SURE && is_misaligned_at_call(rehearsal, return_address))
        kind = last->flow == FLOW_RETURN ? RECIPE_IF_CALLS_RETURN : RECIPE_NONE;
    struct recipe recipe = {.kind = RECIPE_IN_REGISTER, .base = return_address.root};
    struct symbol end = symbol_plus(symbol_source(return_address), -RETURN_ADDRESS_OFFSET);
    if (!is_plain_register(return_address) ||
        !symbols_are_equal(registers[REGISTER_FP], symbol_of(REGISTER_FP)))
        recipe.kind = write_recipe(end, registers, &recipe) ? kind : RECIPE_NONE;
    recipe.sp_keeper = is_plain_register(callers_sp) ? callers_sp.root : REGISTER_SP;
    return recipe;
}

static bool has_run_into_next_function(const struct rehearsal *rehearsal,
                                       const struct path_search *search, struct reading reading)
{
    (void)rehearsal, (void)search, (void)reading;
    return false; /* Its prologue would have been found first. */
}

static uintptr_t start_of_prologue(struct memory *memory, uintptr_t at)
{
    (void)memory;
    return at;
}
#endif

/* Improves on the recipe, if any path to a return can. */
static uintptr_t read_ahead(struct memory *memory, struct reading reading, bool passes_calls,
                            struct recipe *best)
{
    struct code_reader code = {memory, BUDGET};
    struct path_search search = {&code, reading.next, .passes_calls = passes_calls};
    struct rehearsal rehearsal;
    while (path_search_next(&search) && rehearse(&search, reading.is_after_call, &rehearsal)) {
        struct recipe found = recipe_at_end(&rehearsal, &search);
        found.uses_fp = best->uses_fp |= rehearsal.uses_fp;
        found.dispatches = best->dispatches |= search.last.flow == FLOW_DISPATCH;
        if (found.kind && (!best->kind || found.kind < best->kind))
            *best = found;
        if (found.kind == RECIPE_SURE) {
            best->dispatches = search.last.flow == FLOW_DISPATCH;
            return search.end;
        }
    }
    return 0;
}

static struct saved_register saved_since_entry(const struct rehearsal *rehearsal, unsigned number,
                                               struct symbol end)
{
    struct saved_register saved = {.kind = SAVED_LOST};
    if (symbols_are_equal(rehearsal->registers[number], symbol_of(number)))
        saved.kind = SAVED_UNCHANGED;
    /* The stack comes first: the way that was really taken may have changed the register. */
    for (size_t i = 0; i < rehearsal->store_count; i++) {
        struct store store = rehearsal->stores[i];
        int64_t height;
        bool is_given_up =
            symbol_distance(rehearsal->registers[REGISTER_SP], store.place, &height) && height < 0;
        if (!symbols_are_equal(store.value, symbol_of(number)) || is_given_up)
            continue;
        saved.kind = SAVED_LOST;
        if (is_saved_from(end, store.place, SAVED_FROM_END, &saved) ||
            is_saved_from(rehearsal->registers[REGISTER_SP], store.place, SAVED_FROM_SP, &saved))
            break;
    }
    return saved;
}

static bool read_from_entry(struct code_reader *code, uintptr_t entry, bool must_link,
                            struct reading reading, struct recipe *recipe)
{
    struct path_search search = {code, entry, .goal = reading.next, .passes_calls = true};
    struct rehearsal rehearsal;
    while (search.end != reading.next)
        if (!path_search_next(&search))
            return false;
    if (!rehearse(&search, false, &rehearsal))
        return false;
    struct symbol end = symbol_plus(symbol_of(REGISTER_SP), SMALLEST_FRAME);
    unsigned base = has_made_link(&rehearsal) && !reading.lacks_fp ? REGISTER_FP : REGISTER_SP;
    int64_t offset;
    if (has_run_into_next_function(&rehearsal, &search, reading))
        return false;
    if ((must_link && !has_made_link(&rehearsal)) ||
        !symbol_distance(rehearsal.registers[base], end, &offset) || offset < SMALLEST_FRAME)
        return false;
    *recipe = (struct recipe){.kind = RECIPE_SURE,
                              .dispatches = recipe->dispatches,
                              .base = base,
                              .sp_keeper = REGISTER_SP,
                              .offset = (int32_t)offset};
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++)
        recipe->saved[i] = saved_since_entry(&rehearsal, CALLEE_SAVED[i], end);
    return true;
}

/* For code that never returns. Bytes that look like a prologue count if a path leads here from
 * them. */
static uintptr_t read_behind(struct memory *memory, struct reading reading, struct recipe *recipe)
{
    enum { STRIDE = 1024 };
    struct code_reader code = {memory, BUDGET};
    const uint8_t *bytes = NULL;
    int tries = 0;
    /* Another function may begin where a call would return. The call's own length is known here. */
    if (HAS_LINK_REGISTER && reading.is_after_call)
        reading.next -= LONGEST_CALL;
    for (uintptr_t at = reading.next; reading.next - at < FURTHEST_PROLOGUE;
         at -= INSTRUCTION_ALIGNMENT) {
        if (!bytes || at % STRIDE == STRIDE - INSTRUCTION_ALIGNMENT)
            bytes = memory_view(memory, at - at % STRIDE, at % STRIDE + PROLOGUE_BYTES);
        if (!bytes || tries == MOST_PROLOGUES)
            break;
        enum prologue prologue = prologue_at(bytes + at % STRIDE);
        if (prologue == PROLOGUE_NONE)
            continue;
        if (read_from_entry(&code, start_of_prologue(memory, at), prologue == PROLOGUE_IF_IT_LINKS,
                            reading, recipe))
            return at;
        tries++;
    }
    return 0;
}

uintptr_t recipe_read(struct memory *memory, struct reading reading, struct recipe *recipe)
{
    *recipe = (struct recipe){0};
    uintptr_t decider = 0;
    /* A path without calls is the better proof, since not every call returns. */
    for (int passes_calls = 0; passes_calls <= 1 && !decider && !reading.lacks_fp; passes_calls++)
        decider = read_ahead(memory, reading, passes_calls, recipe);
    decider = decider ? decider : read_behind(memory, reading, recipe);
    return decider ? decider : reading.next;
}

bool recipe_follow(struct memory *memory, const struct recipe *recipe, uintptr_t unknown,
                   struct registers *registers)
{
    uintptr_t *value = registers->value, end = value[recipe->base];
    if (recipe->kind == RECIPE_IN_REGISTER) {
        value[REGISTER_PC] = value[recipe->base];
        return true;
    }
    if (recipe->has_slot)
        end = memory_word(memory, end + (uintptr_t)recipe->slot);
    end += (uintptr_t)recipe->offset;
    const uintptr_t origins[] = {[SAVED_FROM_END] = end,
                                 [SAVED_FROM_SP] = value[REGISTER_SP],
                                 [SAVED_FROM_FP] = value[REGISTER_FP]};
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++) {
        struct saved_register saved = recipe->saved[i];
        uintptr_t *restored = &value[CALLEE_SAVED[i]];
        if (saved.kind == SAVED_LOST ||
            (saved.kind != SAVED_UNCHANGED &&
             !memory_read(memory, origins[saved.kind] + (uintptr_t)(saved.word * WORD), restored,
                          WORD)))
            *restored = unknown;
    }
    value[REGISTER_SP] = end;
    return take_return_address(memory, registers);
}
