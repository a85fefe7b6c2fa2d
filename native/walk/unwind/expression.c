#include "walk/unwind/expression.h"

#include "walk/unwind/cursor.h"

enum { DEEPEST_STACK = 16 };

static bool read_operand(struct cursor *cursor, uint64_t opcode, const struct registers *registers,
                         uintptr_t *value)
{
    if (opcode >= 0x30 && opcode <= 0x4f)
        *value = opcode - 0x30;
    else if (opcode >= 0x70 && opcode < 0x70 + REGISTER_COUNT)
        *value = registers->value[opcode - 0x70] + (uintptr_t)cursor_sleb(cursor);
    else if (opcode >= 0x08 && opcode <= 0x0f && opcode % 2 == 0)
        *value = cursor_unsigned(cursor, 1u << (opcode - 0x08) / 2);
    else if (opcode >= 0x08 && opcode <= 0x0f)
        *value = (uintptr_t)cursor_signed(cursor, 1u << (opcode - 0x08) / 2);
    else if (opcode == 0x10 || opcode == 0x11)
        *value = cursor_leb(cursor, opcode == 0x11);
    else
        return false;
    return true;
}

static bool apply_binary(uint64_t opcode, uintptr_t *left, uintptr_t right)
{
    switch (opcode) {
    case 0x13: break; /* drop */
    case 0x1a: *left &= right; break;
    case 0x1c: *left -= right; break;
    case 0x1e: *left *= right; break;
    case 0x21: *left |= right; break;
    case 0x22: *left += right; break;
    case 0x24: *left <<= right % 64; break;
    case 0x25: *left >>= right % 64; break;
    case 0x2a: *left = (intptr_t)*left >= (intptr_t)right; break;
    case 0x2d: *left = (intptr_t)*left < (intptr_t)right; break;
    default: return false;
    }
    return true;
}

bool expression_evaluate(struct memory *memory, const struct location *location,
                         const struct registers *registers, uintptr_t *result)
{
    struct cursor cursor =
        cursor_over(memory, (uintptr_t)location->operand, location->expression_size);
    uintptr_t stack[DEEPEST_STACK] = {*result}, *top = stack;
    while (cursor_has_more(&cursor)) {
        uint64_t opcode = cursor_unsigned(&cursor, 1);
        if (top == &stack[DEEPEST_STACK - 1])
            return false;
        if (read_operand(&cursor, opcode, registers, top + 1))
            top++;
        else if (opcode == 0x06) /* deref */
            cursor.failed |= !memory_read(memory, *top, top, sizeof *top);
        else if (opcode == 0x23) /* plus_uconst */
            *top += cursor_uleb(&cursor);
        else if (top > stack && apply_binary(opcode, top - 1, *top))
            top--;
        else
            return false;
    }
    *result = *top;
    return !cursor.failed;
}
