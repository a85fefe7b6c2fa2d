#include "walk/unwind/untabled.h"

#include "base/hash.h"

enum { WORD = sizeof(uintptr_t), LARGEST_FRAME = 64 << 20, LARGEST_JAVA_LOCALS = 4096 };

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

static bool follow(struct memory *memory, const struct recipe *recipe,
                   const struct registers *callee, struct registers *caller)
{
    *caller = *callee;
    return recipe_follow(memory, recipe, UNKNOWN_REGISTER, caller) &&
           (recipe->kind == RECIPE_IN_REGISTER ||
            caller->value[REGISTER_SP] - callee->value[REGISTER_SP] - 1 < LARGEST_FRAME);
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
    if (!recipe->kind || !follow(frame.memory, recipe, callee, caller))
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
                                      const struct registers *callee, struct registers *caller)
{
    struct recipe by_link = {.base = REGISTER_FP,
                             .offset = sizeof(struct frame_link),
                             .dispatches = recipe->dispatches || recipe->uses_fp};
    for (int i = 0; i < CALLEE_SAVED_COUNT; i++)
        by_link.saved[i].kind = SAVED_LOST;
    by_link.saved[FP_AMONG_SAVED] = (struct saved_register){
        .kind = SAVED_FROM_FP, .word = offsetof(struct frame_link, fp) / WORD};
    uintptr_t link = callee->value[REGISTER_FP];
    if (link % WORD || link < callee->value[REGISTER_SP] ||
        !follow(frame.memory, &by_link, callee, caller))
        return UNTABLED_STUCK;
    bool is_own = correct_for_java(frame, &by_link, callee, caller) || recipe->uses_fp;
    return is_own && recipe->kind != RECIPE_IN_REGISTER ? UNTABLED_CALLER : UNTABLED_ANCESTOR;
}

enum untabled_step untabled_step(struct untabled_frame frame, bool may_doubt,
                                 struct registers *registers)
{
    const struct registers callee = *registers;
    uintptr_t next = callee.value[REGISTER_PC];
    struct recipe recipe = find_recipe(frame, next, false);
    if (recipe.kind == RECIPE_SURE && recipe.base == REGISTER_FP &&
        callee.value[REGISTER_FP] == UNKNOWN_REGISTER)
        recipe = find_recipe(frame, next, true);
    if (recipe.kind == RECIPE_SURE) {
        if (!follow(frame.memory, &recipe, &callee, registers))
            return UNTABLED_STUCK;
        correct_for_java(frame, &recipe, &callee, registers);
        return UNTABLED_CALLER;
    }
    if (!may_doubt)
        return UNTABLED_STUCK;
    return try_doubtful(frame, &recipe, &callee, registers)
               ? UNTABLED_LIKELY_CALLER
               : follow_link(frame, &recipe, &callee, registers);
}

struct plain_step untabled_plain_step(struct address_space *space, struct memory *memory,
                                      uintptr_t return_address)
{
    struct recipe recipe =
        find_recipe((struct untabled_frame){space, memory, true, false}, return_address, false);
    struct saved_register fp = recipe.saved[FP_AMONG_SAVED];
    bool is_fp_plain = fp.kind == SAVED_UNCHANGED ||
                       (fp.kind == SAVED_FROM_END && fp.word < 0 && fp.word >= INT8_MIN);
    struct plain_step plain = {STEP_INTRICATE, recipe.offset, (int8_t)fp.word};
    if (recipe.kind == RECIPE_SURE && !recipe.has_slot && is_fp_plain)
        plain.kind = recipe.base == REGISTER_SP   ? STEP_FROM_SP
                     : recipe.base == REGISTER_FP ? STEP_FROM_FP
                                                  : STEP_INTRICATE;
    return plain;
}
