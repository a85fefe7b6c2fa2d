/* A set of large numbers, with a bit for each, in tables that are made when first needed. It takes
 * no lock, so a signal handler can use it and a forked child can go on with it. */
#pragma once

#include "base/pages.h"

#include <stdbool.h>

enum { SPARSE_TABLE_COUNT = 1 << 14, BITS_IN_WORD = 64 };

struct sparse_bits {
    unsigned table_bits; /* A table has 2^this bits. Numbers past the last table are in no set. */
    _Atomic uint64_t *_Atomic tables[SPARSE_TABLE_COUNT];
};

static inline bool sparse_bits_has(const struct sparse_bits *set, uint64_t number)
{
    uint64_t table = number >> set->table_bits, bit = number - (table << set->table_bits);
    _Atomic uint64_t *words = table < SPARSE_TABLE_COUNT ? set->tables[table] : NULL;
    return words && words[bit / BITS_IN_WORD] >> bit % BITS_IN_WORD & 1;
}

/* Both take the numbers from `first` up to but not including `end`. Returns how many were new. */
uint64_t sparse_bits_add(struct sparse_bits *set, uint64_t first, uint64_t end);
void sparse_bits_remove(struct sparse_bits *set, uint64_t first, uint64_t end);

/* Sums what `visit` returns for each unbroken run of numbers. */
int64_t sparse_bits_sum(const struct sparse_bits *set,
                        int64_t (*visit)(uint64_t first, uint64_t end));

/* Empties it and frees its tables. No other thread may be using it. */
void sparse_bits_release(struct sparse_bits *set);
