#include "methods/calls/quicken.h"

#include "agent/capture/python_api.h"
#include "base/array.h"

/* 3.11's opcodes, which no longer change. */
enum { BINARY_SUBSCR = 25, LOAD_CONST = 100, LOAD_FAST = 124, STORE_FAST = 125, PRECALL = 166 };

enum { VERSION_3_11_7 = 0x030b0700 };

struct held_back {
    uintptr_t code;
    uint32_t serial;
};
static struct pages held_back;
static size_t held_back_count;

static const uint8_t QUICK[256] = {
    [25] = 17,   /* BINARY_SUBSCR */
    [60] = 168,  /* STORE_SUBSCR */
    [92] = 177,  /* UNPACK_SEQUENCE */
    [95] = 153,  /* STORE_ATTR */
    [106] = 39,  /* LOAD_ATTR */
    [107] = 26,  /* COMPARE_OP */
    [116] = 47,  /* LOAD_GLOBAL */
    [122] = 3,   /* BINARY_OP */
    [140] = 38,  /* JUMP_BACKWARD */
    [144] = 34,  /* EXTENDED_ARG */
    [151] = 150, /* RESUME */
    [160] = 56,  /* LOAD_METHOD */
    [166] = 64,  /* PRECALL */
};

static const struct {
    uint8_t first, second, both;
} PAIRS[] = {{LOAD_CONST, LOAD_FAST, 44},
             {LOAD_FAST, LOAD_CONST, 45},
             {LOAD_FAST, LOAD_FAST, 46},
             {STORE_FAST, LOAD_FAST, 161},
             {STORE_FAST, STORE_FAST, 167}};

static bool must_stay_plain(uint8_t opcode)
{
    /* Early releases run a specialised __getitem__ without asking the evaluator's hook. */
    return opcode == PRECALL || (opcode == BINARY_SUBSCR && *PY(Py_Version) < VERSION_3_11_7);
}

/* The interpreter would do this once the code is warm, and to PRECALL too. Caches hold zeros. */
static void quicken(uint8_t *bytecode, size_t size)
{
    for (size_t at = 0; at < size; at += 2) {
        uint8_t opcode = bytecode[at], next = at + 2 < size ? bytecode[at + 2] : 0;
        bytecode[at] = QUICK[opcode] && !must_stay_plain(opcode) ? QUICK[opcode] : opcode;
        for (size_t i = 0; i < COUNT_OF(PAIRS); i++)
            if (PAIRS[i].first == opcode && PAIRS[i].second == next)
                bytecode[at] = PAIRS[i].both;
    }
}

/* Caches may hold anything by now, so the instructions are found in a clean copy. */
static void set_calls(uintptr_t code, bool is_quick)
{
    uint8_t *bytecode = &PYTHON_FIELD(uint8_t, code, code_bytecode);
    void *plain = PY(PyCode_GetCode)((void *)code);
    for (size_t at = 0; plain && at < 2 * PYTHON_FIELD(size_t, code, object_length); at += 2) {
        uint8_t opcode = (&PYTHON_FIELD(uint8_t, plain, bytes_data))[at];
        if (must_stay_plain(opcode))
            bytecode[at] = is_quick ? QUICK[opcode] : opcode;
    }
    PY(Py_DecRef)(plain);
}

void quicken_except_calls(uintptr_t code, uint32_t serial)
{
    if (pages_reserve(&held_back, (held_back_count + 1) * sizeof(struct held_back)))
        ((struct held_back *)held_back.start)[held_back_count++] =
            (struct held_back){.code = code, .serial = serial};
    if (PYTHON_FIELD(short, code, code_warmup)) {
        PYTHON_FIELD(short, code, code_warmup) = 0;
        quicken(&PYTHON_FIELD(uint8_t, code, code_bytecode),
                2 * PYTHON_FIELD(size_t, code, object_length));
    } else {
        set_calls(code, false);
    }
}

void quicken_calls_too(void)
{
    while (held_back_count) {
        const struct held_back each = ((struct held_back *)held_back.start)[--held_back_count];
        if (python_code_is_alive(each.code, each.serial))
            set_calls(each.code, true);
    }
    pages_release(&held_back);
}
