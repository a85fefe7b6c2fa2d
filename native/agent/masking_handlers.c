#include "agent/masking_handlers.h"

#include "agent/methods.h"
#include "base/system.h"

/* The kernel passes all three arguments, whether or not a handler takes them. */
typedef void full_handler(int number, siginfo_t *info, void *context);
#define AS(type, function) ((type)(void (*)(void))(function))

/* A stand-in keeps its handler for good: a program may have learnt of it by a way that has no hook,
 * and call it later. */
enum { SLOT_COUNT = 8 };
static _Atomic sighandler_t handlers[SLOT_COUNT];

#define STAND_IN(slot) \
    static void stand_in_##slot(int number, siginfo_t *info, void *context) \
    { \
        AS(full_handler *, handlers[slot])(number, info, context); \
        methods_end_masking_handler(); \
    }
STAND_IN(0)
STAND_IN(1)
STAND_IN(2)
STAND_IN(3)
STAND_IN(4)
STAND_IN(5)
STAND_IN(6)
STAND_IN(7)
static full_handler *const STAND_INS[SLOT_COUNT] = {stand_in_0, stand_in_1, stand_in_2, stand_in_3,
                                                    stand_in_4, stand_in_5, stand_in_6, stand_in_7};

sighandler_t masking_handler_wrap(sighandler_t handler)
{
    if (handler == SIG_DFL || handler == SIG_IGN)
        return handler;
    handler = masking_handler_unwrap(handler);
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        sighandler_t occupant = NULL;
        if (atomic_compare_exchange_strong(&handlers[slot], &occupant, handler) ||
            occupant == handler)
            return AS(sighandler_t, STAND_INS[slot]);
    }
    return handler;
}

sighandler_t masking_handler_unwrap(sighandler_t handler)
{
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        if (handler == AS(sighandler_t, STAND_INS[slot]))
            return handlers[slot];
    return handler;
}
