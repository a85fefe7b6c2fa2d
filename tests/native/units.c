/* The C core's parts, each against an answer known another way. The argument names one. */
#include "agent/capture/lane.h"
#include "agent/capture/process.h"
#include "base/address_map.h"
#include "base/own_memory.h"
#include "base/sparse_bits.h"
#include "methods/heap/blocks.h"
#include "walk/unwind/cursor.h"
#include "walk/unwind/expression.h"

#include <assert.h>
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline))

static struct spool_header header;
struct spool_header *spool = &header;

/* What the parts would write goes here, and not to a spool. */
static struct node_record nodes[64];
static size_t node_count;

static struct process_state this_process;
struct process_state *process = &this_process;

bool spool_write(struct spool_writer *writer, const void *record)
{
    memcpy(&nodes[node_count++], record, sizeof *nodes);
    return !writer;
}

void record_all(const void *records, uint32_t count)
{
    assert(((const struct table_bytes_record *)records)->bytes && count == 1);
}

void spool_count_loss(void)
{
    abort();
}

static int notice_count;

void process_notice(enum notice_kind notice)
{
    notice_count += notice == NOTICE_WIDE_ADDRESSES;
}

static struct own_memory own;
static struct cache cache;

static uint64_t random_bits(void)
{
    static uint64_t counter;
    return mix(++counter);
}

static void numbers(void)
{
    for (int round = 0; round < 10000; round++) {
        int64_t number = (int64_t)random_bits() >> round % 64, rest = number;
        uint8_t bytes[10];
        size_t size = 0;
        for (bool is_last = false; !is_last; size++) {
            bytes[size] = rest & 0x7f;
            rest >>= 7;
            is_last = rest == -(bytes[size] >> 6);
            bytes[size] |= is_last ? 0 : 0x80;
        }
        struct cursor whole = {bytes, bytes + size}, cut = {bytes, bytes + size - 1};
        assert(cursor_sleb(&whole) == number && !whole.failed && !cursor_has_more(&whole));
        cursor_sleb(&cut);
        assert(cut.failed);
    }
}

static void wide_addresses(void)
{
    const uintptr_t highest = (1ul << 48) - 4096, tag = 0x0bul << 56;
    struct hold hold;
    struct block stale, found, block = new_block((void *)highest, 4000, 7, 1, 0, 160);
    this_process.id = 1;
    assert(blocks_create() && blocks_add(&block, false, &hold, &stale));
    hold_release(&hold);
    block.address |= tag;
    for (int attempt = 0; attempt < 2; attempt++)
        assert(!blocks_add(&block, false, &hold, &stale) && notice_count == 1);
    assert(!blocks_peek(highest | tag, &found));
    assert(blocks_peek(highest, &found) && found.address == highest && found.birth == block.birth);
    uint64_t frame = make_address_frame(5, highest);
    assert(frame >> SPACE_TAG_SHIFT == 5 && frame % (1ul << SPACE_TAG_SHIFT) == highest);
}

static void reads(void)
{
    char *pages = allocate_pages(2 * page_bytes());
    SYSCALL(SYS_mprotect, pages + page_bytes(), page_bytes(), PROT_NONE);
    struct memory *memory = own_memory_begin(&own);
    uintptr_t edge = (uintptr_t)pages + page_bytes();
    assert(memory_view(memory, edge - 8, 8) && !memory_view(memory, edge - 8, 9));
    assert(!memory_view(memory, 8, 8) && !memory_view(memory, -4ul, 8));
}

static void forgetting(void)
{
    size_t remembered = 0, count = 4 * CACHE_SETS * CACHE_WAYS;
    for (uint64_t key = 1; key <= count; key++)
        cache_put(&cache, key, &(uint64_t){key * 3}, sizeof key);
    for (uint64_t key = 1, value; key <= count; key++)
        if (cache_get(&cache, key, &value, sizeof value)) {
            assert(value == key * 3 && cache_forget(&cache, key));
            assert(!cache_get(&cache, key, &value, sizeof value));
            remembered++;
        }
    assert(remembered > count / 5);
}

static void count_block(const struct block *block, void *count)
{
    assert(block->size == block->site % 700);
    ++*(size_t *)count;
}

/* Pools of many steps, each of which is taken by blocks of other sizes too. */
static void live_blocks(void)
{
    enum { COUNT = 50000, IN_A_STRETCH = 500, STRETCH = 1 << 20 };
    static uint32_t sites[COUNT];
    size_t live_count = 0;
    assert(blocks_create());
    for (int round = 0; round < 20 * COUNT; round++) {
        uint32_t number = (uint32_t)(random_bits() % COUNT), step = 16 + number / IN_A_STRETCH * 8;
        uintptr_t address = (1 + number / IN_A_STRETCH) * STRETCH + number % IN_A_STRETCH * step;
        struct hold hold;
        struct block block, stale;
        assert(blocks_hold(address, true, &hold, &block) == (sites[number] != 0));
        if (sites[number]) {
            assert(block.site == sites[number] && block.context == number);
            hold_remove(&hold);
            sites[number] = 0;
            live_count--;
        } else {
            size_t size = random_bits() % 8 ? step : random_bits() % step;
            sites[number] = (uint32_t)(size % 700 + 700 * (1 + random_bits() % 1000));
            block = new_block((void *)address, size % 700, sites[number], number, 0, 1);
            assert(blocks_add(&block, true, &hold, &stale) && !stale.site);
            live_count++;
        }
        hold_release(&hold);
    }
    size_t count = 0;
    blocks_each(count_block, &count);
    assert(count == live_count);
}

static void new_blocks(void)
{
    const uint64_t born = 0x5abcdef0123450;
    struct wide_slot wide;
    struct small_slot small;
    struct block block =
        new_block((void *)0x7fff12345678, 0xfedcba9876, 0xabcdef, 0xfffffff, 2, born);
    wide_slot_write(&wide, &block);
    block = wide_slot_read(&wide);
    assert(block.address == 0x7fff12345678 && block.size == 0xfedcba9876 && block.site == 0xabcdef);
    assert(block.context == 0xfffffff && block.hits == 2 && !block.is_measured && !block.is_piece);
    block.size = 512;
    small_slot_write(&small, &block);
    block = small_slot_read(&small, 16);
    assert(block.size == 512 && block.site == 0xabcdef && block.context == 0xfffffff);
    assert(block_born_at(&block, born + (1ul << 50)) == born);
    assert(block_born_at(&block, born - 4096) == born);
}

enum { BIT_COUNT = 5000 };
static bool bit_truth[BIT_COUNT];

static int64_t check_run(uint64_t first, uint64_t end)
{
    for (uint64_t number = first; number < end; number++)
        assert(bit_truth[number]);
    return (int64_t)(end - first);
}

static void bit_sets(void)
{
    static struct sparse_bits set = {.table_bits = 9};
    for (int round = 0; round < 300; round++) {
        uint64_t first = random_bits() % 4000, end = first + random_bits() % 1000, changes = 0;
        bool is_added = round % 2;
        for (uint64_t number = first; number < end; number++) {
            changes += bit_truth[number] != is_added;
            bit_truth[number] = is_added;
        }
        if (is_added)
            assert(sparse_bits_add(&set, first, end) == changes);
        else
            sparse_bits_remove(&set, first, end);
        int64_t count = 0;
        for (uint64_t number = 0; number < BIT_COUNT; count += bit_truth[number++])
            assert(sparse_bits_has(&set, number) == bit_truth[number]);
        assert(sparse_bits_sum(&set, check_run) == count);
    }
}

static void expressions(void)
{
    /* The frame address in a linker's stub: register 7 plus 8, and 8 more once register 0, in place
     * of the pc, is at its twelfth byte. */
    static const uint8_t stub[] = {0x77, 8, 0x70, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22};
    struct location location = {LOCATION_IS_EXPRESSION, sizeof stub, (int64_t)stub};
    for (uintptr_t pc = 0x1000, result = 0; pc < 0x1010; pc++) {
        struct registers registers = {{[0] = pc, [7] = 500}};
        assert(expression_evaluate(own_memory_begin(&own), &location, &registers, &result));
        assert(result == (pc < 0x100b ? 508 : 516));
    }
}

static struct module modules[32];
static size_t module_count;

static int add_module(struct dl_phdr_info *loaded, size_t size, void *memory)
{
    modules[module_count].id = (uint32_t)module_count;
    assert(size && image_from_segments(memory, loaded->dlpi_addr, (uintptr_t)loaded->dlpi_phdr,
                                       loaded->dlpi_phnum, &modules[module_count++].image));
    return 0;
}

static const struct module *find_module(void *context, uintptr_t address)
{
    for (size_t i = 0; i < module_count; i++)
        if (image_has_code_at(&modules[i].image, address))
            return &modules[i];
    return context;
}

static void symbols(void)
{
    struct memory *memory = own_memory_begin(&own);
    dl_iterate_phdr(add_module, memory);
    uintptr_t address = (uintptr_t)dlsym(RTLD_DEFAULT, "getppid");
    const struct image *libc = &find_module(NULL, address)->image;
    assert(image_symbol(memory, libc, "getppid") == address);
    assert(!image_symbol(memory, libc, "getppie"));
}

static struct native_frame frames[64];
static struct native_stack walked = {frames, COUNT_OF(frames)};
static uintptr_t returns[3];

static void walk(int signal_number)
{
    struct registers registers = {{(uintptr_t)signal_number}};
    registers_here(&registers);
    struct address_space space = {find_module, .rules = &cache};
    unwind_stack(&space, NULL, own_memory_begin(&own), registers, &walked);
}

KEEP static int descend(int depth)
{
    volatile char sized_at_run_time[depth * 100 + 1];
    returns[depth] = (uintptr_t)__builtin_return_address(0);
    sized_at_run_time[0] = (char)(depth ? descend(depth - 1) : raise(SIGUSR1));
    return sized_at_run_time[0];
}

static void unwinding(void)
{
    dl_iterate_phdr(add_module, own_memory_begin(&own));
    signal(SIGUSR1, walk);
    descend(2);
    size_t found = 0;
    for (size_t i = 0; i < walked.count && found < COUNT_OF(returns); i++)
        found += frames[i].frame ==
                 make_frame(FRAME_NATIVE, 0, returns[found] - 1 - modules[0].image.bias);
    assert(found == COUNT_OF(returns) && walked.is_complete);
}

static void merging(void)
{
    struct native_frame native[] = {{1, 1000}, {2, 2000}, {3, 3000}, {4, 4000}};
    struct python_frame python[] = {{11}, {12, .anchor = 1900}, {13, .anchor = 3900}};
    struct merged_frame scratch[9];
    for (int round = 0; round < 2; round++) /* A known stack is not written again. */
        stack_write(NULL, &(struct native_stack){native, 4, 4, true},
                    &(struct python_stack){python, 3, 3, true}, EVERY_FRAME, (struct footing){0},
                    scratch);
    const uint64_t outermost_first[] = {4, 13, 3, 2, 12, 11, 1};
    assert(node_count == COUNT_OF(outermost_first));
    for (size_t i = 0; i < node_count; i++)
        assert(nodes[i].frame == outermost_first[i] &&
               nodes[i].parent == (i ? nodes[i - 1].stack : 0));
}

static void addresses(void)
{
    enum { KEYS = 3000, STEPS = 200000, ALIGNMENT = 16 };
    static char *truth[KEYS];
    struct address_map map = {0};
    srand(1);
    for (int step = 1; step < STEPS; step++) {
        size_t index = (size_t)rand() % KEYS;
        uintptr_t key = (index + 1) * ALIGNMENT;
        assert(address_map_get(&map, key) == truth[index]);
        if (rand() % 2) {
            assert(address_map_put(&map, key, truth[index] = (char *)(uintptr_t)step));
        } else {
            assert(address_map_remove(&map, key) == truth[index]);
            truth[index] = NULL;
        }
    }
    size_t count = 0;
    for (size_t index = 0; index < KEYS; index++)
        count += truth[index] != NULL;
    assert(map.count == count);
}

#define RUN(unit) (strcmp(words[1], #unit) == 0 && (unit(), true))

int main(int count, char **words)
{
    return !(count == 2 &&
             (RUN(numbers) || RUN(reads) || RUN(wide_addresses) || RUN(forgetting) ||
              RUN(live_blocks) || RUN(new_blocks) || RUN(expressions) || RUN(symbols) ||
              RUN(unwinding) || RUN(merging) || RUN(addresses) || RUN(bit_sets)));
}
