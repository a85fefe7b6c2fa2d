/* Puts the hooks in place in a program that was started without the agent.
 *
 * The calls that are bound already are changed in each object's GOT. For all later ones the symbol
 * itself is changed in the library that defines it, so dlopen needs no hook. */
#include "agent/rebind.h"

#include "agent/real.h"
#include "base/lookup.h"
#include "base/own_memory.h"
#include "base/text.h"
#include "walk/unwind/image.h"

static int access_at(const struct dl_phdr_info *object, uintptr_t address)
{
    int access = PROT_READ;
    for (const Elf64_Phdr *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
         each++) {
        uintptr_t start = object->dlpi_addr + each->p_vaddr, end = start + each->p_memsz;
        if (each->p_type == PT_GNU_RELRO && address >= page_floor(start) &&
            address < page_floor(end))
            return PROT_READ;
        if (each->p_type == PT_LOAD && address >= start && address < end)
            access |=
                (each->p_flags & PF_W ? PROT_WRITE : 0) | (each->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return access;
}

static void overwrite(const struct dl_phdr_info *object, uintptr_t *word, uintptr_t value)
{
    uintptr_t page = page_floor((uintptr_t)word);
    int access = access_at(object, (uintptr_t)word);
    /* Another thread may be loading the object, and not be done with writing to that page. */
    if (own_memory_is_writable(word)) {
        __atomic_store_n(word, value, __ATOMIC_RELEASE);
        return;
    }
    if (SYSCALL(SYS_mprotect, page, page_bytes(), access | PROT_WRITE) != 0)
        return;
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    SYSCALL(SYS_mprotect, page, page_bytes(), access);
}

/* What a word that holds a function's address should hold. */
typedef uintptr_t replacer(const char *name, uintptr_t bound);

static void rebind_table(const struct dl_phdr_info *object, struct memory *memory,
                         const struct image *image, int64_t table_tag, int64_t size_tag,
                         replacer *replace)
{
    const Elf64_Rela *entry = (void *)image_dynamic_table(memory, image, table_tag);
    const Elf64_Sym *symbols = (void *)image_dynamic_table(memory, image, DT_SYMTAB);
    const char *names = (void *)image_dynamic_table(memory, image, DT_STRTAB);
    size_t count = 0;
    for (const Elf64_Dyn *each = (void *)image->dynamic; entry && each->d_tag != DT_NULL; each++)
        count = each->d_tag == size_tag ? each->d_un.d_val / sizeof *entry : count;
    for (; count--; entry++) {
        uintptr_t *slot = (uintptr_t *)(image->bias + entry->r_offset);
        if (!is_symbol_address(ELF64_R_TYPE(entry->r_info)) || (uintptr_t)slot % sizeof *slot)
            continue;
        uintptr_t bound = *slot;
        uintptr_t address = replace(names + symbols[ELF64_R_SYM(entry->r_info)].st_name, bound);
        if (address != bound)
            overwrite(object, slot, address);
    }
}

static uintptr_t chosen_hook(const char *name, uintptr_t bound)
{
    for (size_t i = 0; i < rebound_count; i++)
        if (bound == rebound[i].real && strcmp(name, rebound[i].name) == 0)
            return rebound[i].hook;
    return bound;
}

static uintptr_t real_function(const char *name, uintptr_t bound)
{
    for (size_t i = 0; i < rebound_count; i++)
        if (bound == rebound[i].hook && strcmp(name, rebound[i].name) == 0)
            return rebound[i].real;
    return bound;
}

static uintptr_t in_c_library(const char *name, uintptr_t bound)
{
    uintptr_t function = (uintptr_t)lookup_in_c_library(name);
    return function ? function : bound;
}

static uintptr_t null_if_only_a_hook(const char *name, uintptr_t bound)
{
    extern char __ehdr_start[] __attribute__((visibility("hidden"))),
        _end[] __attribute__((visibility("hidden")));
    bool is_hook = bound >= (uintptr_t)__ehdr_start && bound < (uintptr_t)_end &&
                   !starts_with(name, "cutaway_") && !starts_with(name, "__");
    return is_hook && !real_provider(name) ? 0 : bound;
}

/* What glibc has gained since 2.17. Other hooks stay, for a libpthread that dlopen brings. */
static const char *const NEWER_FUNCTIONS[] = {"_Fork",
                                              "execveat",
                                              "thrd_create",
                                              "sem_clockwait",
                                              "pthread_clockjoin_np",
                                              "pthread_cond_clockwait",
                                              "pthread_mutex_clocklock",
                                              "pthread_rwlock_clockrdlock",
                                              "pthread_rwlock_clockwrlock"};

/* The loader passes over a symbol whose value is 0. */
static void hide_newer_hooks(const struct dl_phdr_info *agent, struct memory *memory,
                             const struct image *image)
{
    for (size_t i = 0; i < COUNT_OF(NEWER_FUNCTIONS); i++) {
        Elf64_Sym *symbol = (void *)image_symbol_entry(memory, image, NEWER_FUNCTIONS[i]);
        if (symbol && !real_provider(NEWER_FUNCTIONS[i]))
            overwrite(agent, &symbol->st_value, 0);
    }
}

enum rebinding {
    SYMBOLS_TO_HOOKS,
    CALLS_TO_HOOKS,
    SYMBOLS_TO_REAL,
    CALLS_TO_REAL,
    OWN_CALLS_TO_C_LIBRARY,
    LONE_HOOKS_TO_NULL
};

static int rebind_object(struct dl_phdr_info *object, size_t size, void *asked)
{
    (void)size;
    enum rebinding rebinding = *(enum rebinding *)asked;
    struct own_memory own;
    struct memory *memory = own_memory_begin(&own);
    struct image image;
    memory->trusting = true;
    if (!image_from_segments(memory, object->dlpi_addr, (uintptr_t)object->dlpi_phdr,
                             object->dlpi_phnum, &image) ||
        !image.dynamic)
        return 0;
    bool is_to_hooks = rebinding == SYMBOLS_TO_HOOKS || rebinding == CALLS_TO_HOOKS;
    bool is_of_symbols = rebinding == SYMBOLS_TO_HOOKS || rebinding == SYMBOLS_TO_REAL;
    /* The agent's own symbols are the hooks, and stay so. */
    bool is_agent = image.dynamic == (uintptr_t)_DYNAMIC;
    for (size_t i = 0; is_of_symbols && !is_agent && i < rebound_count; i++) {
        Elf64_Sym *symbol = (void *)image_symbol_entry(memory, &image, rebound[i].name);
        uintptr_t from = is_to_hooks ? rebound[i].real : rebound[i].hook;
        uintptr_t to = is_to_hooks ? rebound[i].hook : rebound[i].real;
        if (symbol && image.bias + symbol->st_value == from)
            overwrite(object, &symbol->st_value, to - image.bias);
    }
    if (rebinding == CALLS_TO_HOOKS || (rebinding == CALLS_TO_REAL && !is_agent)) {
        replacer *replace = is_to_hooks ? chosen_hook : real_function;
        rebind_table(object, memory, &image, DT_JMPREL, DT_PLTRELSZ, replace);
        rebind_table(object, memory, &image, DT_RELA, DT_RELASZ, replace);
    }
    if (rebinding == OWN_CALLS_TO_C_LIBRARY && is_agent)
        rebind_table(object, memory, &image, DT_JMPREL, DT_PLTRELSZ, in_c_library);
    if (rebinding == LONE_HOOKS_TO_NULL && is_agent)
        hide_newer_hooks(object, memory, &image);
    else if (rebinding == LONE_HOOKS_TO_NULL)
        rebind_table(object, memory, &image, DT_RELA, DT_RELASZ, null_if_only_a_hook);
    return 0;
}

void rebind_own_calls(void)
{
    dl_iterate_phdr(rebind_object, &(enum rebinding){OWN_CALLS_TO_C_LIBRARY});
}

void rebind_hide_lone_hooks(void)
{
    if (!real_provider("_Fork")) /* It came with glibc 2.34, which has all the others too. */
        dl_iterate_phdr(rebind_object, &(enum rebinding){LONE_HOOKS_TO_NULL});
}

bool rebind_choose(const struct link_map *provider, const char *name, uintptr_t hook)
{
    for (size_t i = 0; i < rebound_count; i++)
        if (strcmp(rebound[i].name, name) == 0)
            return false;
    const struct link_map *link = provider;
    const Elf64_Sym *real = find_definition(&link, name);
    return real && link == provider && rebind_add(name, link->l_addr + real->st_value, hook);
}

bool rebind_add(const char *name, uintptr_t real, uintptr_t hook)
{
    if (real == hook || rebound_count == MOST_REBOUND || strlen(name) >= sizeof rebound->name)
        return false;
    rebound[rebound_count] = (struct rebound){.real = real, .hook = hook};
    strcpy(rebound[rebound_count].name, name);
    rebound_count++;
    return true;
}

bool rebind_knows(uintptr_t address)
{
    for (size_t i = 0; i < rebound_count; i++)
        if (address == rebound[i].real || address == rebound[i].hook)
            return true;
    return false;
}

void cutaway_choose_hook(const char *name)
{
    const struct link_map *link = own_link(), *provider = _r_debug.r_map;
    const Elf64_Sym *own = find_definition(&link, name);
    /* Only what is global: a library that was loaded for one extension may be unloaded. */
    bool is_global = !lookup_is_possible() || lookup_global(name);
    if (own && own->st_value && link == own_link() && is_global && find_definition(&provider, name))
        rebind_choose(provider, name, link->l_addr + own->st_value);
}

void cutaway_bind_hooks(void)
{
    dl_iterate_phdr(rebind_object, &(enum rebinding){SYMBOLS_TO_HOOKS});
    dl_iterate_phdr(rebind_object, &(enum rebinding){CALLS_TO_HOOKS});
}

void rebind_undo(void)
{
    dl_iterate_phdr(rebind_object, &(enum rebinding){SYMBOLS_TO_REAL});
    dl_iterate_phdr(rebind_object, &(enum rebinding){CALLS_TO_REAL});
}
