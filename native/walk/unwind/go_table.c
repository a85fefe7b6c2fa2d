#include "walk/unwind/go_table.h"

#include "arch/arch.h"

static const uint32_t MAGIC_OF_1_18 = 0xfffffff0, MAGIC_OF_1_20 = 0xfffffff1;

/* These follow the runtime's pcHeader, moduledata, functab and _func. */
struct header {
    uint32_t magic;
    uint8_t padding[2], instruction_unit, pointer_size;
    uint64_t function_count, file_count, unused;
    uint64_t names, units, files, values, functions; /* offsets from the header */
};

struct slice {
    uintptr_t start, length, capacity;
};

struct module_data {
    uintptr_t header;
    struct slice names, units, files, values, functions, index;
    uintptr_t buckets, lowest_pc, highest_pc, text;
};

struct index_entry {
    uint32_t entry, record;
};

struct record {
    uint32_t entry, name, argument_bytes, defer_return, frame_sizes, files, lines, table_count,
        unit;
};
enum { FLAG_AFTER_RECORD = 1, START_LINE_BYTES = 4, WRITES_SP = 2 };

static bool read_header(struct memory *memory, uintptr_t address, struct header *header)
{
    return memory_read(memory, address, header, sizeof *header) &&
           (header->magic == MAGIC_OF_1_18 || header->magic == MAGIC_OF_1_20) &&
           header->pointer_size == sizeof(uintptr_t);
}

static struct go_table table_described_at(struct memory *memory, const struct image *image,
                                          uintptr_t address)
{
    struct module_data module;
    struct header header;
    if (memory_read(memory, address, &module, sizeof module) &&
        read_header(memory, module.header, &header) &&
        module.names.start == module.header + header.names &&
        module.functions.start == module.header + header.functions &&
        image_has_code_at(image, module.text))
        return (struct go_table){.start = module.header,
                                 .end = module.functions.start + module.functions.length,
                                 .text = module.text};
    return (struct go_table){0};
}

struct go_table go_table_find(struct memory *memory, const struct image *image)
{
    enum { LONGEST_SEARCH = 32 << 20, FARTHEST_NAMES = 256 };
    uintptr_t previous = 0, at = image->data_start / sizeof at * sizeof at;
    for (; at < image->end && at < image->data_start + LONGEST_SEARCH; at += sizeof at) {
        /* It begins with two pointers: to the header, and to the names just after that. */
        uintptr_t word = memory_word(memory, at);
        if (previous >= image->start && previous < image->end && word > previous &&
            word - previous <= FARTHEST_NAMES) {
            struct go_table table = table_described_at(memory, image, at - sizeof at);
            if (table.start)
                return table;
        }
        previous = word;
    }
    return (struct go_table){0};
}

static bool read_function(struct memory *memory, const struct go_table *table,
                          const struct header *header, uint64_t number,
                          struct go_function *function)
{
    uintptr_t functions = table->start + header->functions;
    struct index_entry own_and_next[2];
    struct record record;
    if (!memory_read(memory, functions + number * sizeof *own_and_next, own_and_next,
                     sizeof own_and_next) ||
        !memory_read(memory, functions + own_and_next[0].record, &record, sizeof record))
        return false;
    uintptr_t flag = functions + own_and_next[0].record + sizeof record + FLAG_AFTER_RECORD +
                     (header->magic == MAGIC_OF_1_20 ? START_LINE_BYTES : 0);
    *function = (struct go_function){
        .entry = table->text + own_and_next[0].entry,
        .end = table->text + own_and_next[1].entry,
        .name = table->start + header->names + record.name,
        .frame_sizes = record.frame_sizes ? table->start + header->values + record.frame_sizes : 0,
        .writes_sp = memory_byte(memory, flag) & WRITES_SP};
    return true;
}

bool go_function_at(struct memory *memory, const struct go_table *table, uintptr_t pc,
                    struct go_function *function)
{
    struct header header;
    if (!table->start || pc < table->text || !read_header(memory, table->start, &header))
        return false;
    uintptr_t index = table->start + header.functions;
    uint64_t low = 0, high = header.function_count;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (memory_u32(memory, index + middle * sizeof(struct index_entry)) <= pc - table->text)
            low = middle;
        else
            high = middle;
    }
    return read_function(memory, table, &header, low, function) && pc >= function->entry &&
           pc < function->end;
}

bool go_function_is(struct memory *memory, const struct go_function *function, const char *name)
{
    size_t size = strlen(name) + 1;
    const char *own = memory_view(memory, function->name, size);
    return own && memcmp(own, name, size) == 0;
}

bool go_function_named(struct memory *memory, const struct go_table *table, const char *name,
                       struct go_function *function)
{
    struct header header;
    if (!table->start || !read_header(memory, table->start, &header))
        return false;
    for (uint64_t i = 0;
         i < header.function_count && read_function(memory, table, &header, i, function); i++)
        if (go_function_is(memory, function, name))
            return true;
    return false;
}

/* Seven bits to a byte, the lowest first. */
static uint32_t take_number(struct memory *memory, uintptr_t *at)
{
    uint32_t number = 0, byte = 0x80;
    for (unsigned bits = 0; byte & 0x80 && bits < 32; bits += 7) {
        byte = memory_byte(memory, (*at)++);
        number |= (byte & 0x7f) << bits;
    }
    return number;
}

/* The table is pairs: a change of the value, whose lowest bit is its sign, and how long it holds.
 */
int32_t go_frame_bytes(struct memory *memory, const struct go_function *function, uintptr_t pc)
{
    uint32_t value = UINT32_MAX;
    for (uintptr_t at = function->frame_sizes, end = function->entry; at;) {
        uint32_t change = take_number(memory, &at);
        uint32_t length = take_number(memory, &at);
        if ((!change && end != function->entry) || !length)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += (uintptr_t)length * GO_INSTRUCTION_UNIT;
        if (pc < end)
            return (int32_t)value;
    }
    return -1;
}
