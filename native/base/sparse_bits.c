#include "base/sparse_bits.h"

static uint64_t bits_in_table(const struct sparse_bits *set)
{
    return 1ul << set->table_bits;
}

static _Atomic uint64_t *word_for(struct sparse_bits *set, uint64_t number, bool may_create)
{
    if (number >> set->table_bits >= SPARSE_TABLE_COUNT)
        return NULL;
    _Atomic uint64_t *_Atomic *table = &set->tables[number >> set->table_bits];
    _Atomic uint64_t *fresh = *table || !may_create ? NULL : allocate_pages(bits_in_table(set) / 8);
    if (fresh && !atomic_compare_exchange_strong(table, &(_Atomic uint64_t *){NULL}, fresh))
        release_pages((void *)fresh, bits_in_table(set) / 8);
    return *table ? *table + number % bits_in_table(set) / BITS_IN_WORD : NULL;
}

/* Those of the range's bits that are in the word of its first. */
static uint64_t mask_for(uint64_t first, uint64_t end)
{
    uint64_t from_first = UINT64_MAX << first % BITS_IN_WORD;
    bool ends_here = end / BITS_IN_WORD == first / BITS_IN_WORD;
    return ends_here ? from_first & ~(UINT64_MAX << end % BITS_IN_WORD) : from_first;
}

static uint64_t next_multiple(uint64_t number, uint64_t step)
{
    return (number / step + 1) * step;
}

uint64_t sparse_bits_add(struct sparse_bits *set, uint64_t first, uint64_t end)
{
    uint64_t new_count = 0;
    for (; first < end; first = next_multiple(first, BITS_IN_WORD)) {
        _Atomic uint64_t *word = word_for(set, first, true);
        if (!word)
            break;
        uint64_t lacking = mask_for(first, end) & ~*word;
        if (lacking) {
            *word |= lacking;
            new_count += (uint64_t)__builtin_popcountll(lacking);
        }
    }
    return new_count;
}

void sparse_bits_remove(struct sparse_bits *set, uint64_t first, uint64_t end)
{
    while (first < end && first >> set->table_bits < SPARSE_TABLE_COUNT) {
        _Atomic uint64_t *word = word_for(set, first, false);
        if (word && *word & mask_for(first, end))
            *word &= ~mask_for(first, end);
        first = next_multiple(first, word ? BITS_IN_WORD : bits_in_table(set));
    }
}

int64_t sparse_bits_sum(const struct sparse_bits *set,
                        int64_t (*visit)(uint64_t first, uint64_t end))
{
    int64_t sum = 0;
    for (uint64_t table = 0; table < SPARSE_TABLE_COUNT; table++) {
        _Atomic uint64_t *words = set->tables[table];
        uint64_t base = table << set->table_bits, first = 0;
        bool is_in_run = false;
        for (uint64_t bit = 0; words && bit < bits_in_table(set);) {
            uint64_t word = words[bit / BITS_IN_WORD];
            uint64_t changes = (is_in_run ? ~word : word) >> bit % BITS_IN_WORD;
            if (!changes) {
                bit = next_multiple(bit, BITS_IN_WORD);
                continue;
            }
            bit += (uint64_t)__builtin_ctzll(changes);
            sum += is_in_run ? visit(base + first, base + bit) : 0;
            first = bit;
            is_in_run = !is_in_run;
        }
        sum += is_in_run ? visit(base + first, base + bits_in_table(set)) : 0;
    }
    return sum;
}

void sparse_bits_release(struct sparse_bits *set)
{
    for (size_t table = 0; table < SPARSE_TABLE_COUNT; table++)
        if (set->tables[table])
            release_pages((void *)atomic_exchange(&set->tables[table], NULL),
                          bits_in_table(set) / 8);
}
