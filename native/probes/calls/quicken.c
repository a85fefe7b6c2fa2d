#include "probes/calls/quicken.h"

#include "capture/python_api.h"

/* 3.11's opcodes, which no longer change. */
enum { BINARY_SUBSCR = 25, LOAD_CONST = 100, LOAD_FAST = 124, STORE_FAST = 125, PRECALL = 166 };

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
    return opcode == PRECALL || (opcode == BINARY_SUBSCR && *PY(Py_Version) < 0x030b0700);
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

void quicken_except_calls(uintptr_t code)
{
    uint8_t *bytecode = &PYTHON_FIELD(uint8_t, code, code_bytecode);
    size_t size = 2 * PYTHON_FIELD(size_t, code, object_length);
    if (PYTHON_FIELD(short, code, code_warmup)) {
        PYTHON_FIELD(short, code, code_warmup) = 0;
        quicken(bytecode, size);
        return;
    }
    void *plain = PY(PyCode_GetCode)((void *)code);
    for (size_t at = 0; plain && at < size; at += 2)
        if (must_stay_plain((&PYTHON_FIELD(uint8_t, plain, bytes_data))[at]))
            bytecode[at] = (&PYTHON_FIELD(uint8_t, plain, bytes_data))[at];
    PY(Py_DecRef)(plain);
}
