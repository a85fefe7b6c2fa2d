#include "methods/heap/types.h"

#include "agent/capture/patches.h"
#include "base/forgettable.h"
#include "base/order.h"

enum { HAS_SLOTS_BEFORE = TYPE_HAS_MANAGED_DICT | TYPE_HAS_MANAGED_WEAK_LIST };

static struct cache known_types;
FORGETTABLE(known_types);
static void (*free_type)(void *);
_Atomic uint32_t freed_type_count;

static void forget_and_free_type(void *type)
{
    if (cache_forget(&known_types, (uintptr_t)type))
        freed_type_count++;
    ORIGINAL(free_type)(type);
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
        patch_pointer(slot, forget_and_free_type);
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

bool types_describe(uintptr_t type, struct known_type *known)
{
    if (type < SMALLEST_PAGE || type % sizeof type || type >> USER_ADDRESS_BITS || !own_python)
        return false;
    if (cache_get(&known_types, type, known, sizeof *known))
        return true;
    struct own_memory own;
    struct python_reader reader = {own_python, own_memory_begin(&own)};
    python_trust_static_data(reader);
    return learn(reader, type, known);
}

/* Known types are tried at every offset first, since learning takes system calls. */
uintptr_t types_find(const struct block *block, struct known_type *known)
{
    const struct interpreter *python = own_python;
    for (int may_learn = 0; python && may_learn < 2; may_learn++)
        for (uint32_t prefix = 0; prefix <= LONGEST_PREFIX; prefix += HEADER_PART) {
            size_t offset = prefix + python->at.object_type;
            uintptr_t type =
                offset + sizeof type <= block->size ? *(uintptr_t *)(block->address + offset) : 0;
            bool is_type = may_learn ? types_describe(type, known)
                                     : type && cache_get(&known_types, type, known, sizeof *known);
            if (is_type && known->prefix == prefix)
                return type;
        }
    return 0;
}

/* Up to 3.11, a collection can run between an object's allocation and its header. */
static bool may_lack_header(void)
{
    const struct interpreter *python = own_python;
    uintptr_t state = python && python->minor <= 11 ? python_own_state() : 0;
    struct memory trusting = {.trusting = true};
    return !python ||
           (state && python_is_collecting((struct python_reader){python, &trusting}, state));
}

void types_identify(struct account *account, struct block *block, struct way way)
{
    if (may_lack_header())
        return;
    const struct site *guess = site_at(block->site);
    struct known_type known;
    uintptr_t type = types_find(block, &known);
    if (!type && !guess->is_object)
        return;
    uint32_t site = type && guess->is_object && guess->type == known.id
                        ? block->site
                        : site_of(guess->stack, type ? known.id : way.allocator, type != 0);
    if (!site)
        return;
    if (type) {
        atomic_store_explicit(&site_at(site)->prefix, (uint8_t)known.prefix, memory_order_relaxed);
        atomic_store_explicit(&site_at(site)->type_generation, freed_type_count,
                              memory_order_relaxed);
        atomic_store_explicit(&site_at(site)->type_address, type, memory_order_release);
    }
    way_learn(way, site);
    if (site != block->site)
        account_move(account, block, site);
}
