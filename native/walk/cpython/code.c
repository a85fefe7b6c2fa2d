#include "walk/cpython/code.h"

#include "spool/known.h"
#include "walk/cpython/generated.h"

enum { CODE_UNIT = 2, LARGEST_BYTECODE = 1 << 22 };

static bool is_live_code(struct python_reader reader, uintptr_t address)
{
    if (python_word(reader, address, reader.python->at.object_type) != reader.python->code_type)
        return false;
    /* A freed object keeps its type, but a free-list link takes the place of its count. */
    uintptr_t references = python_word(reader, address, 0);
    /* Above its 32 bits, a count has 16 that are zero, and then perhaps flags. */
    bool is_count = references && (uint16_t)upper_half(references) == 0;
    return reader.python->is_free_threaded || is_count;
}

static struct field bytecode_of(struct python_reader reader, uintptr_t address, struct code *code)
{
    const struct offsets *at = &reader.python->at;
    if (reader.python->minor == 10) {
        uintptr_t bytes = python_word(reader, address, at->code_bytecode);
        code->size = (uint32_t)python_word(reader, bytes, at->object_length);
        return python_bytes(reader, bytes);
    }
    code->size = CODE_UNIT * (uint32_t)python_word(reader, address, at->object_length);
    code->first_traceable =
        CODE_UNIT * memory_u32(reader.memory, address + at->code_first_traceable);
    const void *bytes = code->size <= LARGEST_BYTECODE
                            ? memory_view(reader.memory, address + at->code_bytecode, code->size)
                            : NULL;
    return (struct field){bytes, bytes ? code->size : 0};
}

/* From 3.11 bytecode changes as it runs, but the line table has each instruction's columns. */
static uint64_t digest_of_code(const struct code_fact *fact)
{
    uint64_t digest = digest_add(digest_add(FACT_CODE, fact->minor), fact->first_line);
    digest = digest_add_text(digest_add_text(digest, fact->name), fact->file);
    digest = digest_add_field(digest, fact->line_table);
    return fact->minor == 10 ? digest_add_field(digest, fact->bytecode)
                             : digest_add(digest, fact->bytecode.size);
}

static bool copy_code(struct python_reader reader, struct cache *known, struct spool_writer *writer,
                      uintptr_t address, uintptr_t frame, struct code *code)
{
    const struct offsets *at = &reader.python->at;
    if (!is_live_code(reader, address))
        return false;
    struct text name = python_text(reader, python_word(reader, address, at->code_name));
    struct text file = python_text(reader, python_word(reader, address, at->code_file));
    struct field lines = python_bytes(reader, python_word(reader, address, at->code_line_table));
    if (!name.characters.bytes || !file.characters.bytes)
        return false;
    static _Atomic uint32_t last_serial;
    *code = (struct code){.serial = ++last_serial,
                          .role = role_of_code(reader, address),
                          .seems_the_users = code_seems_the_users(reader, address)};
    struct code_fact fact = {.minor = reader.python->minor,
                             .first_line = memory_u32(reader.memory, address + at->code_first_line),
                             .name = name,
                             .file = file,
                             .line_table = lines,
                             .bytecode = bytecode_of(reader, address, code)};
    const struct code_notes notes = generated_describe(
        reader, known,
        &(struct running_code){.address = address, .frame = frame, .name = name, .file = file});
    struct known_id identity =
        known_find(digest_add(digest_of_code(&fact), generated_digest(&notes)));
    code->id = fact.id = identity.id;
    if (identity.is_told)
        return true;
    if (!write_code_fact(writer, fact))
        return false;
    if (generated_write(reader, known, writer, &notes, code->id))
        known_mark_told(identity);
    return true;
}

/* From outside nothing tells that a code object was freed, so its content is part of the key. */
static uint64_t key_of(struct python_reader reader, uintptr_t address)
{
    if (reader.memory->is_own)
        return address;
    const struct offsets *at = &reader.python->at;
    struct text name = python_text(reader, python_word(reader, address, at->code_name));
    const uint64_t parts[] = {address,
                              python_word(reader, address, at->code_file),
                              python_word(reader, address, at->code_line_table),
                              memory_u32(reader.memory, address + at->code_first_line),
                              python_word(reader, address, at->object_length),
                              digest_of(name.characters.bytes, name.characters.size)};
    uint64_t key = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        key = digest_add(key, parts[i]);
    return key;
}

bool code_identify(struct python_reader reader, struct cache *known, struct spool_writer *writer,
                   uintptr_t address, uintptr_t frame, struct code *code)
{
    uint64_t key = key_of(reader, address);
    if (address && cache_get(known, key, code, sizeof *code))
        return true;
    bool was_trusting = reader.memory->trusting;
    reader.memory->trusting = false;
    bool is_copied = copy_code(reader, known, writer, address, frame, code);
    reader.memory->trusting = was_trusting;
    if (is_copied)
        cache_put(known, key, code, sizeof *code);
    return is_copied;
}
