#include "walk/unwind/untabled.h"

#include "base/hash.h"
#include "walk/unwind/returning.h"

enum { WORD = sizeof(uintptr_t), LARGEST_JAVA_LOCALS = 4096 };

/* A recipe for generated code is kept with a digest of the code that decided it. */
enum { WITNESS_BYTES = 32 };
struct known_recipe {
    struct recipe recipe;
    int16_t witness; /* its distance, in units of WITNESS_BYTES */
    uint16_t digest;
};
_Static_assert(sizeof(struct known_recipe) <= CACHE_VALUE_WORDS * 8, "it fits a cache entry");

static uint64_t digest_around(struct memory *memory, uintptr_t address)
{
    const void *code = memory_view(memory, address - WITNESS_BYTES, 2 * WITNESS_BYTES);
    if (code)
        return digest_of(code, 2 * WITNESS_BYTES);
    code = memory_view(memory, address - address % WITNESS_BYTES, WITNESS_BYTES);
    return code ? digest_of(code, WITNESS_BYTES) : 0;
}

static uint16_t witness_digest(struct untabled_frame frame, uintptr_t next, int16_t witness)
{
    return frame.is_generated && witness
               ? (uint16_t)digest_around(frame.memory, next + (uintptr_t)(witness * WITNESS_BYTES))
               : 0;
}

static struct recipe find_recipe(struct untabled_frame frame, uintptr_t next, bool lacks_fp)
{
    uint64_t key =
        digest_add(digest_add(next, frame.space->generation), frame.is_after_call + 2u * lacks_fp);
    if (frame.is_generated)
        key = digest_add(key, digest_around(frame.memory, next));
    struct known_recipe known;
    if (cache_get(frame.space->rules, key, &known, sizeof known)) {
        if (known.digest == witness_digest(frame, next, known.witness))
            return known.recipe;
        cache_forget(frame.space->rules, key);
    }
    uintptr_t decider = recipe_read(
        frame.memory, (struct reading){next, frame.is_after_call, lacks_fp}, &known.recipe);
    int64_t distance = (int64_t)(decider - next) / WITNESS_BYTES;
    known.witness = distance == (int16_t)distance ? (int16_t)distance : 0;
    known.digest = witness_digest(frame, next, known.witness);
    cache_put(frame.space->rules, key, &known, sizeof known);
    return known.recipe;
}

bool untabled_is_sure(struct address_space *space, struct memory *memory, uintptr_t pc)
{
    bool is_after_call = pc % INSTRUCTION_ALIGNMENT;
    return find_recipe((struct untabled_frame){space, memory, is_after_call, false},
                       pc + is_after_call, false)
               .kind == RECIPE_SURE;
}

bool untabled_is_resumption(struct memory *memory, uintptr_t address)
{
    const uint8_t *code = memory_view(memory, address, RESUMPTION_BYTES);
    return code && resumes_java_interpreter(code);
}

/* HotSpot's interpreter makes room for locals above its return address, and knows where its
 * caller's stack ends. `callee` has its own registers, and `caller` has been found from them. */
static bool correct_for_java(struct untabled_frame frame, const struct recipe *recipe,
                             const struct registers *callee, struct registers *caller)
{
    uintptr_t link = callee->value[REGISTER_FP], *sp = &caller->value[REGISTER_SP], kept;
    if (!frame.is_generated || !recipe->dispatches)
        return false;
    if (recipe->kind && recipe->sp_keeper != REGISTER_SP)
        kept = callee->value[recipe->sp_keeper];
    else if (*sp == link + sizeof(struct frame_link))
        kept = memory_word(frame.memory, link + JAVA_CALLERS_SP_OFFSET);
    else
        return false;
    if (kept - *sp >= LARGEST_JAVA_LOCALS)
        return false;
    *sp = kept;
    return true;
}

static bool follow(struct untabled_frame frame, const struct recipe *recipe,
                   const struct registers *callee, struct registers *caller)
{
    *caller = *callee;
    if (!recipe_follow(frame.memory, recipe, UNKNOWN_REGISTER, caller))
        return false;
    uintptr_t sp = callee->value[REGISTER_SP], end = caller->value[REGISTER_SP];
    return recipe->kind == RECIPE_IN_REGISTER ||
           (is_above_frame(end, sp, frame.is_after_call) && end - sp <= LARGEST_UNTABLED_FRAME);
}

static bool keeps_fp(const struct recipe *recipe)
{
    return recipe->kind == RECIPE_SURE ? recipe->base == REGISTER_FP : recipe->uses_fp;
}

/* The word may point at anything, and one in a hundred places in data looks like a call's end. */
static bool is_return_address(struct untabled_frame callee, uintptr_t address, bool must_keep_fp)
{
    const uint8_t *call = memory_view(callee.memory, address - LONGEST_CALL, LONGEST_CALL);
    if (!call || untabled_is_resumption(callee.memory, address))
        return call != NULL;
    if (!ends_in_call(call) || !is_exactly_after_call(call, LONGEST_CALL))
        return false;
    struct recipe caller = find_recipe(
        (struct untabled_frame){callee.space, callee.memory, true, true}, address, false);
    return keeps_fp(&caller) || (caller.kind == RECIPE_SURE && !must_keep_fp);
}

/* A recipe that rests on an assumption counts if it finds a return address. Where it is wrong, the
 * word lies where calls on an aligned stack leave none. */
static bool try_doubtful(struct untabled_frame frame, const struct recipe *recipe,
                         const struct registers *callee, struct registers *caller)
{
    if (!recipe->kind || !follow(frame, recipe, callee, caller))
        return false;
    bool knows_sp = correct_for_java(frame, recipe, callee, caller);
    uintptr_t return_address = caller->value[REGISTER_PC];
    switch (recipe->kind) {
    case RECIPE_IF_CALLS_RETURN: return !frame.is_generated; /* Data follows a JIT's last call. */
    case RECIPE_IN_REGISTER:
        return !frame.is_after_call && is_return_address(frame, return_address, !knows_sp);
    default: return is_return_address(frame, return_address, false);
    }
}

/* The frame pointer may be left over from a caller. It is the frame's own if the code uses it. */
static enum untabled_step follow_link(struct untabled_frame frame, const struct recipe *recipe,
                                      const struct registers *callee, struct registers *caller,
                                      bool *is_sp_low)
{
    struct recipe by_link = {.base = REGISTER_FP,
                             .offset = sizeof(struct frame_link),
                             .dispatches = recipe->dispatches || recipe->uses_fp};
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++)
        by_link.saved[i].kind = SAVED_LOST;
    by_link.saved[FP_AMONG_SAVED] = (struct saved_register){
        .kind = SAVED_FROM_FP, .word = offsetof(struct frame_link, fp) / WORD};
#if HAS_LINK_REGISTER
    by_link.saved[LR_AMONG_SAVED] = (struct saved_register){
        .kind = SAVED_FROM_FP, .word = offsetof(struct frame_link, return_address) / WORD};
#endif
    uintptr_t link = callee->value[REGISTER_FP];
    if (link % WORD || link < callee->value[REGISTER_SP] ||
        !follow(frame, &by_link, callee, caller))
        return UNTABLED_STUCK;
    bool knows_sp = correct_for_java(frame, &by_link, callee, caller);
    bool is_own = knows_sp || recipe->uses_fp;
    *is_sp_low = HAS_LINK_REGISTER && !knows_sp;
    return is_own && recipe->kind != RECIPE_IN_REGISTER ? UNTABLED_CALLER : UNTABLED_ANCESTOR;
}

enum untabled_step untabled_step(struct untabled_frame frame, bool may_doubt,
                                 struct registers *registers, bool *is_sp_low)
{
    const struct registers callee = *registers;
    uintptr_t next = callee.value[REGISTER_PC];
    struct recipe recipe = find_recipe(frame, next, false);
    if (HAS_LINK_REGISTER && *is_sp_low)
        return follow_link(frame, &recipe, &callee, registers, is_sp_low);
    if (recipe.kind == RECIPE_SURE && recipe.base == REGISTER_FP &&
        callee.value[REGISTER_FP] == UNKNOWN_REGISTER)
        recipe = find_recipe(frame, next, true);
    if (recipe.kind == RECIPE_SURE) {
        if (!follow(frame, &recipe, &callee, registers))
            return UNTABLED_STUCK;
        correct_for_java(frame, &recipe, &callee, registers);
        return UNTABLED_CALLER;
    }
    if (!may_doubt)
        return UNTABLED_STUCK;
    return try_doubtful(frame, &recipe, &callee, registers)
               ? UNTABLED_LIKELY_CALLER
               : follow_link(frame, &recipe, &callee, registers, is_sp_low);
}

static bool is_saved_plainly(struct saved_register saved)
{
    return saved.kind == SAVED_UNCHANGED || (saved.kind == SAVED_FROM_END && saved.word < 0);
}

struct plain_step untabled_plain_step(struct address_space *space, struct memory *memory,
                                      uintptr_t return_address, bool is_generated)
{
    struct recipe recipe = find_recipe((struct untabled_frame){space, memory, true, is_generated},
                                       return_address, false);
    struct saved_register fp = recipe.saved[FP_AMONG_SAVED];
#if HAS_LINK_REGISTER
    struct saved_register pc = recipe.saved[LR_AMONG_SAVED];
#else
    struct saved_register pc = {.kind = SAVED_FROM_END, .word = RETURN_ADDRESS_OFFSET / WORD};
#endif
    struct plain_step plain = {STEP_INTRICATE, recipe.offset, fp.word, pc.word};
    if (recipe.kind == RECIPE_SURE && !recipe.has_slot && is_saved_plainly(fp) &&
        is_saved_plainly(pc))
        plain.kind = recipe.base == REGISTER_SP   ? STEP_FROM_SP
                     : recipe.base == REGISTER_FP ? STEP_FROM_FP
                                                  : STEP_INTRICATE;
    return plain;
}
