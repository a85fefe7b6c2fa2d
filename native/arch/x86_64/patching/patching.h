/* The way from a patched function's entry to its probes, and back.
 *
 * The entry jumps to the function's *stub*, which the recorder has made (src/cutaway/patching):
 *
 *           .quad frame
 *     stub: call *patched_entry
 *           lea 8(%rsp), %rsp        takes the return address off
 *           jmp *-24(%rsp)           to a site, which calls the body
 *     body: the moved instructions, and a jump to the rest
 *
 * A *site* stands for one return address, for good. So the way back depends on no thread's state,
 * and survives longjmp, vfork and coroutines. The sites have unwind tables that lead to that
 * address, and every call is matched by a return, as the processor predicts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RETURN_SITE_COUNT 65536
enum { RETURN_SITE_BYTES = 16, JUMP_BYTES = 5, HOP_BYTES = 2 };
/* How far a stub may lie from anything in its binary. */
#define STUB_REACH 0x7fff0000ul

extern const char return_sites[] __attribute__((visibility("hidden")));
extern uintptr_t site_returns[RETURN_SITE_COUNT] __attribute__((visibility("hidden")));

/* The first two may use only general registers. `slot` is where the return address lies. */
extern struct patch_handlers {
    /* Returns the site to go through, or 0 to leave the return address as it is. */
    uintptr_t (*enter)(uint64_t frame, const uintptr_t *slot);
    void (*leave)(const uintptr_t *slot);
    /* An exception, or the end of a thread, is passing a site. */
    void (*unwind)(void);
} patch_handlers __attribute__((visibility("hidden")));

/* Must come before any patch. Returns what stubs are to call. */
uintptr_t patching_prepare(struct patch_handlers handlers);

/* A function that does nothing, with a stub and without. */
void patched_sample(void), plain_sample(void);

/* Defines `name`_keeping, which calls `name` and keeps all vector registers. A caller that knows
 * its callee may have values in any register, whatever the ABI says. */
#define DEFINE_KEEPING(name) \
    __asm__(".pushsection .text\n" \
            ".type " #name "_keeping, @function\n" #name "_keeping:\n" \
            "  .cfi_startproc\n" \
            "  lea " #name "(%rip), %r11\n" \
            "  jmp call_keeping_vectors\n" \
            "  .cfi_endproc\n" \
            ".size " #name "_keeping, . - " #name "_keeping\n" \
            ".popsection\n")

/* It would forbid the jumps that stand in for moved calls. Without one, this is no instruction. */
static inline bool has_shadow_stack(void)
{
    uintptr_t pointer = 0;
    __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" /* rdsspq %rax */ : "+a"(pointer));
    return pointer;
}

static inline void write_jump(uint8_t *at, const uint8_t *target)
{
    int32_t distance = (int32_t)(target - (at + JUMP_BYTES));
    at[0] = 0xe9;
    __builtin_memcpy(at + 1, &distance, sizeof distance);
}

static inline void write_hop(uint8_t *at, const uint8_t *target)
{
    at[0] = 0xeb;
    at[1] = (uint8_t)(target - (at + HOP_BYTES));
}

/* Other threads may be running it: one aligned store turns its first instruction into a hop to the
 * body, or back. */
static inline void switch_stub(uint8_t *stub, bool is_probed)
{
    enum { CALL_THROUGH_SLOT = 0x15ff, HOP_TO_BODY = 0x0deb };
    __atomic_store_n((uint16_t *)stub, is_probed ? CALL_THROUGH_SLOT : HOP_TO_BODY,
                     __ATOMIC_RELAXED);
}

/* Whether the compiler may, in the file at hand. */
#if defined(__SSE__) || defined(__MMX__)
#define MAY_USE_VECTOR_REGISTERS 1
#else
#define MAY_USE_VECTOR_REGISTERS 0
#endif
