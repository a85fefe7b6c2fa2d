/* A list of entries that threads take and give back. Entries are never freed and never unlinked, so
 * it takes no lock, and anyone may walk it at any time.
 *
 * An entry has `next` and an atomic `is_taken`, and the list is an atomic pointer to the newest.
 * Clearing `is_taken` gives an entry back, and publishes what it holds to the next taker. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* An entry that was free and is now the caller's, or NULL. */
#define REUSABLE_TAKE(list) \
    __extension__({ \
        __typeof__((list)->next) spare = (list); \
        while (spare && (spare->is_taken || atomic_exchange(&spare->is_taken, true))) \
            spare = spare->next; \
        spare; \
    })

/* The entry is the caller's. Whoever finds it in the list sees all that was stored in it before. */
#define REUSABLE_ADD(list, entry) \
    do { \
        (entry)->is_taken = true; \
        (entry)->next = (list); \
        while (!atomic_compare_exchange_weak(&(list), &(entry)->next, (entry))) {} \
    } while (0)
