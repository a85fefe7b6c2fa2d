#include "walk/unwind/eh_frame.h"

#include "walk/unwind/cursor.h"

enum { LARGEST_ENTRY = 1 << 20, DEEPEST_REMEMBERED = 4 };
enum { ENCODING_PC_RELATIVE = 0x10, ENCODING_INDEX_RELATIVE_32 = 0x3b };

/* What the entries of a compilation unit have in common: DWARF's CIE. */
struct common {
    uint64_t code_scale, data_scale;
    uint8_t address_encoding;
    bool has_augmentation, is_signal_frame;
    struct cursor instructions;
};

static uintptr_t read_encoded(struct cursor *cursor, uint8_t encoding)
{
    uintptr_t base = (encoding & 0x70) == ENCODING_PC_RELATIVE ? cursor->address : 0;
    switch (encoding & 0x0f) {
    case 0x00:
    case 0x04:
    case 0x0c: return base + cursor_unsigned(cursor, 8);
    case 0x01: return base + cursor_uleb(cursor);
    case 0x02: return base + cursor_unsigned(cursor, 2);
    case 0x03: return base + cursor_unsigned(cursor, 4);
    case 0x09: return base + (uintptr_t)cursor_sleb(cursor);
    case 0x0a: return base + (uintptr_t)cursor_signed(cursor, 2);
    case 0x0b: return base + (uintptr_t)cursor_signed(cursor, 4);
    default: cursor->failed = true; return 0;
    }
}

/* The address of the last entry that starts at or before pc, or 0. */
static uintptr_t search_index(struct memory *memory, uintptr_t index, uintptr_t pc)
{
    struct cursor header = cursor_over(memory, index, 20);
    uint64_t version = cursor_unsigned(&header, 1);
    uint8_t section_encoding = (uint8_t)cursor_unsigned(&header, 1);
    uint8_t count_encoding = (uint8_t)cursor_unsigned(&header, 1);
    uint64_t table_encoding = cursor_unsigned(&header, 1);
    read_encoded(&header, section_encoding);
    uintptr_t low = 0, high = (uint32_t)read_encoded(&header, count_encoding), found = 0;
    if (header.failed || version != 1 || table_encoding != ENCODING_INDEX_RELATIVE_32)
        return 0;
    while (low < high) {
        uintptr_t middle = low + (high - low) / 2;
        int32_t pair[2];
        if (!memory_read(memory, header.address + middle * sizeof pair, pair, sizeof pair))
            return 0;
        if (index + (uintptr_t)pair[0] <= pc) {
            found = index + (uintptr_t)pair[1];
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

static struct cursor open_entry(struct memory *memory, uintptr_t address)
{
    uint32_t size = memory_u32(memory, address);
    if (size < 4 || size > LARGEST_ENTRY)
        return (struct cursor){.failed = true};
    return cursor_over(memory, address + 4, size);
}

static bool read_common(struct memory *memory, uintptr_t address, struct common *common)
{
    struct cursor cursor = open_entry(memory, address);
    uint64_t id = cursor_unsigned(&cursor, 4), version = cursor_unsigned(&cursor, 1);
    const uint8_t *letters = cursor.at;
    while (cursor_unsigned(&cursor, 1)) {}
    *common = (struct common){.code_scale = cursor_uleb(&cursor)};
    common->data_scale = (uint64_t)cursor_sleb(&cursor);
    uint64_t return_register = version == 1 ? cursor_unsigned(&cursor, 1) : cursor_uleb(&cursor);
    if (cursor.failed || id != 0 || return_register != RETURN_ADDRESS_COLUMN ||
        (*letters && *letters != 'z'))
        return false;
    if (*letters) {
        common->has_augmentation = true;
        uint64_t size = cursor_uleb(&cursor);
        struct cursor data = cursor;
        cursor_skip(&cursor, size);
        while (*++letters)
            if (*letters == 'R')
                common->address_encoding = (uint8_t)cursor_unsigned(&data, 1);
            else if (*letters == 'P')
                read_encoded(&data, (uint8_t)cursor_unsigned(&data, 1));
            else if (*letters == 'L')
                cursor_skip(&data, 1);
            else if (*letters == 'S')
                common->is_signal_frame = true;
    }
    common->instructions = cursor;
    return !cursor.failed;
}

struct machine {
    const struct common *common;
    struct unwind_row row, initial, remembered[DEEPEST_REMEMBERED];
    int remembered_count;
    uintptr_t pc;
};

static void locate(struct machine *machine, uint64_t number, struct location location)
{
    if (number < REGISTER_COUNT) /* Vector registers play no part in finding the caller. */
        machine->row.saved[number] = location;
}

static void restore(struct machine *machine, uint64_t number)
{
    if (number < REGISTER_COUNT)
        machine->row.saved[number] = machine->initial.saved[number];
}

static struct location scaled(const struct machine *machine, enum location_kind kind, uint64_t by)
{
    return (struct location){kind, 0, (int64_t)(by * machine->common->data_scale)};
}

static struct location expression(struct cursor *cursor, enum location_kind kind)
{
    uint64_t size = cursor_uleb(cursor);
    struct location location = {kind, (uint32_t)size, (int64_t)cursor->address};
    cursor_skip(cursor, size);
    return location;
}

/* The instructions whose first operand is a register. */
static bool run_register_instruction(struct machine *m, struct cursor *cursor, uint64_t opcode)
{
    uint64_t number = cursor_uleb(cursor);
    switch (opcode) {
    case 0x05: locate(m, number, scaled(m, LOCATION_AT_OFFSET, cursor_uleb(cursor))); break;
    case 0x06: restore(m, number); break;
    case 0x07: locate(m, number, (struct location){LOCATION_UNDEFINED, 0, 0}); break;
    case 0x08: locate(m, number, (struct location){LOCATION_UNCHANGED, 0, 0}); break;
    case 0x09:
        locate(m, number, (struct location){LOCATION_IN_REGISTER, 0, (int64_t)cursor_uleb(cursor)});
        break;
    case 0x0c: /* def_cfa */
        m->row.frame_register = number;
        m->row.frame_address =
            (struct location){LOCATION_IS_OFFSET, 0, (int64_t)cursor_uleb(cursor)};
        break;
    case 0x0d: /* def_cfa_register */
        m->row.frame_register = number;
        if (m->row.frame_address.kind != LOCATION_IS_OFFSET)
            m->row.frame_address =
                (struct location){LOCATION_IS_OFFSET, 0, m->row.offset_before_expression};
        break;
    case 0x10: locate(m, number, expression(cursor, LOCATION_AT_EXPRESSION)); break;
    case 0x11: locate(m, number, scaled(m, LOCATION_AT_OFFSET, cursor_leb(cursor, true))); break;
    case 0x12: /* def_cfa_sf */
        m->row.frame_register = number;
        m->row.frame_address = scaled(m, LOCATION_IS_OFFSET, cursor_leb(cursor, true));
        break;
    case 0x14: locate(m, number, scaled(m, LOCATION_IS_OFFSET, cursor_uleb(cursor))); break;
    case 0x15: locate(m, number, scaled(m, LOCATION_IS_OFFSET, cursor_leb(cursor, true))); break;
    case 0x16: locate(m, number, expression(cursor, LOCATION_IS_EXPRESSION)); break;
    case 0x2f: locate(m, number, scaled(m, LOCATION_AT_OFFSET, -cursor_uleb(cursor))); break;
    default: return false;
    }
    return true;
}

static bool run_instruction(struct machine *m, struct cursor *cursor)
{
    uint64_t opcode = cursor_unsigned(cursor, 1), embedded = opcode & 0x3f;
    switch (opcode & 0xc0 ? opcode & 0xc0 : opcode) {
    case 0x00: break; /* nop */
    case 0x01: m->pc = read_encoded(cursor, m->common->address_encoding); break;
    case 0x02:
    case 0x03:
    case 0x04: /* advance by 1, 2 or 4 bytes */
        m->pc += cursor_unsigned(cursor, 1u << (opcode - 2)) * m->common->code_scale;
        break;
    case 0x0a: /* remember_state */
        if (m->remembered_count == DEEPEST_REMEMBERED)
            return false;
        m->remembered[m->remembered_count++] = m->row;
        break;
    case 0x0b: /* restore_state */
        if (m->remembered_count == 0)
            return false;
        m->row = m->remembered[--m->remembered_count];
        break;
    case 0x0e: m->row.frame_address.operand = (int64_t)cursor_uleb(cursor); break;
    case 0x0f:
        if (m->row.frame_address.kind == LOCATION_IS_OFFSET)
            m->row.offset_before_expression = m->row.frame_address.operand;
        m->row.frame_address = expression(cursor, LOCATION_IS_EXPRESSION);
        break;
    case 0x13:
        m->row.frame_address = scaled(m, LOCATION_IS_OFFSET, cursor_leb(cursor, true));
        break;
#if HAS_LINK_REGISTER
    case 0x2c:
    case 0x2d: break; /* negate_ra_state: every return address is stripped, signed or not */
#endif
    case 0x2e: cursor_uleb(cursor); break; /* GNU_args_size */
    case 0x40: m->pc += embedded * m->common->code_scale; break;
    case 0x80: locate(m, embedded, scaled(m, LOCATION_AT_OFFSET, cursor_uleb(cursor))); break;
    case 0xc0: restore(m, embedded); break;
    default: return run_register_instruction(m, cursor, opcode);
    }
    return true;
}

static bool run_until(struct machine *machine, struct cursor cursor, uintptr_t pc)
{
    while (cursor_has_more(&cursor) && machine->pc <= pc)
        if (!run_instruction(machine, &cursor))
            return false;
    return !cursor.failed;
}

bool eh_frame_find(struct memory *memory, uintptr_t index, uintptr_t pc, struct unwind_entry *entry)
{
    struct cursor cursor = open_entry(memory, search_index(memory, index, pc));
    uintptr_t common_address = cursor.address;
    common_address -= cursor_unsigned(&cursor, 4);
    struct common common;
    if (cursor.failed || !read_common(memory, common_address, &common))
        return false;
    uintptr_t start = read_encoded(&cursor, common.address_encoding);
    uintptr_t size = read_encoded(&cursor, common.address_encoding & 0x0f);
    if (common.has_augmentation)
        cursor_skip(&cursor, cursor_uleb(&cursor));
    if (cursor.failed || pc - start >= size)
        return false;

    struct machine machine = {.common = &common, .pc = start};
    if (!run_until(&machine, common.instructions, pc))
        return false;
    machine.initial = machine.row;
    if (!run_until(&machine, cursor, pc))
        return false;
    *entry = (struct unwind_entry){.row = machine.row,
                                   .function_start = start,
                                   .function_end = start + size,
                                   .is_signal_frame = common.is_signal_frame};
    return true;
}
