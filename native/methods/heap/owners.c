#include "methods/heap/owners.h"

#include "methods/heap/blocks.h"

/* A dict's keys are allocated before the dict, and an array's shape between it and its data. */
enum { LOOKS = 3 };
enum { STACK_WORDS = 160, FIELD_BYTES = 256, WORD = sizeof(uintptr_t) };
/* A pointer may lead past a buffer's own header. */
enum { LONGEST_BUFFER_HEADER = 64 };

static void add_candidate(struct owner_search *search, uintptr_t word)
{
    const struct thread *thread = this_thread;
    if (word < SMALLEST_PAGE || word % GRAIN || word >> USER_ADDRESS_BITS ||
        thread->stack_top - word < thread->stack_size || search->count == MOST_CANDIDATES)
        return;
    for (int index = 0; index < search->count; index++)
        if (search->candidates[index] == word)
            return;
    search->candidates[search->count++] = word;
}

/* There is a fingerprint, so this is the thread's own stack. */
void owners_begin_search(struct owner_search *search, const struct block *buffer, struct way way)
{
    *search = (struct owner_search){
        .buffer = buffer->address, .birth = buffer->birth, .way = way, .looks_left = LOOKS};
    struct registers registers = {{0}};
    registers_here(&registers);
    for (int index = 0; index < CALLEE_SAVED_COUNT; index++)
        add_candidate(search, registers.value[CALLEE_SAVED[index]]);
    const uintptr_t *word = (const uintptr_t *)registers.value[REGISTER_SP];
    for (int index = 0; index < STACK_WORDS && (uintptr_t)word < this_thread->stack_top; index++)
        add_candidate(search, *word++);
}

static bool points_at(struct python_reader reader, uintptr_t field, const struct block *buffer)
{
    uintptr_t distance = memory_word(reader.memory, field) - buffer->address;
    return !distance || (distance < LONGEST_BUFFER_HEADER && distance < buffer->size);
}

/* StringIO keeps its buffer where its base has a dict. */
static bool has_field(struct python_reader reader, uintptr_t type, size_t offset)
{
    const struct offsets *at = &reader.python->at;
    return python_word(reader, type, at->type_size) > offset &&
           python_word(reader, type, at->type_dict_offset) != offset;
}

/* The id of the class that has the field which points at the buffer, or 0. */
static uint32_t owning_type(struct python_reader reader, uintptr_t object,
                            const struct block *buffer)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t type = python_word(reader, object, at->object_type);
    struct known_type known;
    if (!types_describe(type, &known))
        return 0;
    if (python_word(reader, type, at->type_flags) & TYPE_HAS_MANAGED_DICT)
        for (uintptr_t field = object - known.prefix; field < object - HEADER_PART; field += WORD)
            if (points_at(reader, field, buffer))
                return BY_ATTRIBUTES;
    size_t size = python_word(reader, type, at->type_size);
    for (size_t offset = at->object_length; offset < size && offset < FIELD_BYTES; offset += WORD) {
        if (!points_at(reader, object + offset, buffer))
            continue;
        for (uintptr_t base;
             (base = python_word(reader, type, at->type_base)) && has_field(reader, base, offset);)
            type = base;
        return types_describe(type, &known) ? known.id : 0;
    }
    return 0;
}

/* The table of blocks tells that it is alive, and keeps it so. A candidate that is not there
 * becomes 0, since a later block is a candidate of its own. */
static uint32_t try_recorded(uintptr_t *place, const struct block *buffer)
{
    const uintptr_t candidate = *place;
    struct memory trusting = {.trusting = true};
    for (uint32_t prefix = 0; candidate && prefix <= LONGEST_PREFIX; prefix += HEADER_PART) {
        struct hold hold;
        struct block block;
        if (candidate - prefix == buffer->address ||
            !blocks_hold(candidate - prefix, true, &hold, &block))
            continue;
        const struct site *site = site_at(block.site);
        struct known_type known;
        uint32_t type = (site->is_object || site->type == BY_PYOBJECT) && types_find(&block, &known)
                            ? owning_type((struct python_reader){own_python, &trusting},
                                          block.address + known.prefix, buffer)
                            : 0;
        hold_release(&hold);
        return type;
    }
    *place = 0;
    return 0;
}

/* When blocks are sampled, the owner is unlikely to be in the table. A dead object's count is 0, or
 * has given way to a pointer. An owner that is freeing its buffer has a count of 0 too. */
static uint32_t try_any(uintptr_t candidate, const struct block *buffer, bool may_be_dying)
{
    struct lane *lane = settings.may_copy_memory ? lane_borrow() : NULL;
    if (!lane)
        return 0;
    struct python_reader reader = {own_python,
                                   copied_memory_begin(&lane->scratch->copies, process->pid)};
    uintptr_t count = reader.python->is_free_threaded
                          ? upper_half(python_word(reader, candidate, WORD))
                          : python_word(reader, candidate, 0);
    uint32_t type =
        (count || may_be_dying) && count <= UINT32_MAX ? owning_type(reader, candidate, buffer) : 0;
    lane_return(lane);
    return type;
}

static bool hold_buffer(const struct owner_search *search, struct hold *hold, struct block *buffer)
{
    if (!blocks_hold(search->buffer, true, hold, buffer))
        return false;
    struct known_type known;
    bool is_sought = buffer->birth == search->birth && site_is_untyped(site_at(buffer->site)) &&
                     !(search->way.allocator == BY_PYOBJECT && types_find(buffer, &known));
    if (!is_sought)
        hold_release(hold);
    return is_sought;
}

static void give_type(const struct owner_search *search, struct account *account, uint32_t type)
{
    struct hold hold;
    struct block buffer;
    if (!hold_buffer(search, &hold, &buffer))
        return;
    uint32_t site = site_of(site_at(buffer.site)->stack, type, false);
    if (site) {
        way_learn(search->way, site);
        account_move(account, &buffer, site);
        hold_write(&hold, &buffer);
    }
    hold_release(&hold);
}

void owners_look(struct owner_search *search, struct account *account, uintptr_t new_block)
{
    struct hold hold;
    struct block buffer;
    bool is_sought = own_python && hold_buffer(search, &hold, &buffer);
    if (is_sought)
        hold_release(&hold);
    uint32_t type = 0;
    for (int index = 0; is_sought && !type && index < search->count; index++)
        type = settings.sample_bytes ? try_any(search->candidates[index], &buffer, !new_block)
                                     : try_recorded(&search->candidates[index], &buffer);
    if (type)
        give_type(search, account, type);
    if (is_sought && !type && --search->looks_left) {
        search->count -= search->count == MOST_CANDIDATES;
        add_candidate(search, new_block);
        return;
    }
    if (!type)
        origin_count_failure(search->way.origin);
    search->buffer = 0;
}
