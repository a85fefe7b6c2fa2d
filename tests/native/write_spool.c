/* write_spool SPOOL: writes as its input says, a letter at a time, and echoes each when it is done.
 *   r: a hundred records, numbered on   b: a block   k: a known name   f: finishes its extents */
#include "spool/facts.h"
#include "spool/known.h"

#include <assert.h>
#include <stdio.h>

static struct spool_writer records, blocks;

static void write_records(void)
{
    static int64_t number;
    for (int i = 0; i < 100; i++)
        spool_write(&records, &(struct pace_record){.type = RECORD_PACE, .duration = number++});
}

static void write_block(void)
{
    static const struct heap_totals zeros;
    struct heap_totals *totals = spool_take_block(&blocks, sizeof zeros);
    if (!totals && spool_begin_blocks(&blocks, BLOCK_HEAP_TOTALS, sizeof zeros, 1))
        totals = spool_take_block(&blocks, sizeof zeros);
    assert(totals && memcmp(totals, &zeros, sizeof zeros) == 0);
    totals->bytes = 1;
}

static void write_known(void)
{
    static int number;
    char name[16];
    snprintf(name, sizeof name, "%d", number++);
    struct known_id known = known_find(digest_add_field(FACT_OBJECT_TYPE, string_field(name)));
    const struct object_type_fact fact = {.id = known.id, .name = string_field(name)};
    if (!known.is_told && write_object_type_fact(&records, fact))
        known_mark_told(known);
}

int main(int count, char **words)
{
    assert(count == 2 && spool_open(words[1]));
    for (int letter; (letter = getchar()) != EOF; fflush(stdout)) {
        if (letter == 'r')
            write_records();
        if (letter == 'b')
            write_block();
        if (letter == 'k')
            write_known();
        if (letter == 'f') {
            spool_finish(&records);
            spool_finish(&blocks);
        }
        putchar(letter);
    }
}
