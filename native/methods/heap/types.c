#include "methods/heap/types.h"

#include "agent/capture/python.h"

enum { HAS_SLOTS_BEFORE = TYPE_HAS_MANAGED_DICT | TYPE_HAS_MANAGED_WEAK_LIST };
enum { HEADER_PART = 16, LONGEST_PREFIX = 2 * HEADER_PART };

struct known_type {
    uint32_t id, prefix; /* the bytes before an object, in its block */
};

static struct cache known_types;
static void (*free_type)(void *);
_Atomic uint32_t freed_type_count;

static void forget_and_free_type(void *type)
{
    if (cache_forget(&known_types, (uintptr_t)type))
        freed_type_count++;
    free_type(type);
}

static uintptr_t type_of_types(void)
{
    return PYTHON_FIELD(uintptr_t, own_python->code_type, object_type);
}

void types_install(void)
{
    void (**slot)(void *) = &PYTHON_FIELD(__typeof__(free_type), type_of_types(), type_dealloc);
    if (!free_type) {
        free_type = *slot;
        *slot = forget_and_free_type;
    }
}

static uint32_t identify_name(struct field name)
{
    return IDENTIFY(object_type, digest_add_field(FACT_OBJECT_TYPE, name), .name = name);
}

static bool learn(struct python_reader reader, uintptr_t type, struct known_type *known)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t metatype = python_word(reader, type, at->object_type), root = metatype;
    for (int step = 0; step < 3; step++)
        root = python_word(reader, root, at->object_type);
    uintptr_t flags = root == type_of_types() ? python_word(reader, type, at->type_flags) : 0;
    char name[200];
    if (!(flags & TYPE_IS_READY) ||
        !(python_word(reader, metatype, at->type_flags) & TYPE_IS_TYPE) ||
        !memory_string(reader.memory, python_word(reader, type, at->type_name), name, sizeof name))
        return false;
    *known = (struct known_type){.id = identify_name(string_field(name)),
                                 .prefix = flags & HAS_SLOTS_BEFORE ? HEADER_PART : 0};
    known->prefix +=
        flags & TYPE_IS_COLLECTED && !reader.python->is_free_threaded ? HEADER_PART : 0;
    cache_put(&known_types, type, known, sizeof *known);
    return true;
}

/* Known types are tried at every offset first, since learning takes system calls. */
static uint32_t find_site(struct python_reader reader, const struct block *block, bool may_learn)
{
    for (uint32_t prefix = 0; prefix <= LONGEST_PREFIX; prefix += HEADER_PART) {
        uint32_t offset = prefix + reader.python->at.object_type;
        uintptr_t type = offset + sizeof type <= block->size
                             ? *(uintptr_t *)((uintptr_t)block->address + offset)
                             : 0;
        struct known_type known;
        if (type < SMALLEST_PAGE || type % sizeof type ||
            !(cache_get(&known_types, type, &known, sizeof known) ||
              (may_learn && learn(reader, type, &known))) ||
            known.prefix != prefix)
            continue;
        uint32_t site = site_of(site_at(block->site)->stack, known.id, 0);
        if (site) {
            site_at(site)->type_offset = (uint8_t)offset;
            site_at(site)->type_generation = freed_type_count;
            site_at(site)->type_address = type;
        }
        return site;
    }
    return 0;
}

void types_identify(struct account *account, struct block *block)
{
    struct own_memory own;
    struct python_reader reader = {own_python, own_memory_begin(&own)};
    if (!reader.python)
        return;
    python_trust_static_data(reader);
    /* Up to 3.11, a collection can run between an object's allocation and its header. */
    reader.memory->trusting = true;
    if (reader.python->minor <= 11 && python_own_state() &&
        python_is_collecting(reader, python_own_state()))
        return;
    reader.memory->trusting = false;
    uint32_t found = find_site(reader, block, false);
    found = found ? found : find_site(reader, block, true);
    struct site *untyped = site_at(account->newest_site);
    if (found)
        untyped->expected = untyped->origin ? found : 0;
    else
        untyped->misses++;
    if (found && found != block->site)
        account_move(account, block, found);
}
