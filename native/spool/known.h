/* Ids from content: all processes give one id to the same module, code, built-in or type, so their
 * stacks hash alike, and only the first tells of it.
 *
 * A table in the spool holds digests, and a digest's slot is its id. The slot is marked as told
 * only once the fact is written. Until then whoever comes by writes the fact too, so nobody waits,
 * and a process that is killed half-way loses nothing. */
#pragma once

#include "base/hash.h"
#include "spool/writer.h"

struct known_id {
    uint32_t id;
    bool is_told;
    _Atomic uint64_t *slot; /* NULL if the table had no room, and the id is a fresh one */
};

/* The digest starts from the type of the fact that tells of the thing. */
struct known_id known_find(uint64_t digest);
/* For labels and titles, of which a program may make up a new one for each request. In a recording
 * without end only the first get slots, and the others are told of at each use. */
struct known_id known_find_name(uint64_t digest, enum fact_type type);
void known_mark_told(struct known_id known);

static inline uint64_t digest_add_field(uint64_t digest, struct field field)
{
    return digest_add(digest, digest_of(field.bytes, field.size));
}

static inline uint64_t digest_add_text(uint64_t digest, struct text text)
{
    return digest_add_field(digest_add(digest, text.width), text.characters);
}
