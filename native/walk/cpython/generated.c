#include "walk/cpython/generated.h"

#include "spool/known.h"
#include "walk/cpython/frames.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { MOST_BASES = 32, MOST_CELLS = 4, LONGEST_PATH = 512 };
enum { MOST_LINES = 1 << 15, LINES_IN_A_NOTE = 16, LINES_DIGESTED = 256 };
enum { LINES_IN_ENTRY = 2 }; /* linecache keeps (size, time, lines, name). */

static uintptr_t attribute(struct python_reader reader, uintptr_t object, const char *name)
{
    return items_find(reader, python_attributes(reader, object), name);
}

/* A cell's content, or the function of a static or bound method; after that, the method's self. */
static uintptr_t word_of_body(struct python_reader reader, uintptr_t object, uint32_t index)
{
    return python_word(reader, object, reader.python->at.object_length + index * sizeof object);
}

static uintptr_t imported_module(struct python_reader reader, struct text name)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t modules =
        python_word(reader, python_main_interpreter(reader), at->interpreter_modules);
    return items_find_text(reader, python_dict_items(reader, modules), name);
}

struct text generated_file_of_module(struct python_reader reader, struct text name)
{
    return python_text(reader, attribute(reader, imported_module(reader, name), "__file__"));
}

static bool runs(struct python_reader reader, uintptr_t function, uintptr_t code)
{
    return python_word(reader, function, reader.python->at.function_code) == code;
}

/* A namedtuple's __new__ is a static method, and a dataclass's __repr__ is wrapped in a closure. */
static bool leads_to(struct python_reader reader, uintptr_t value, uintptr_t code)
{
    if (runs(reader, value, code) || runs(reader, word_of_body(reader, value, 0), code))
        return true;
    struct sequence cells =
        python_sequence(reader, python_word(reader, value, reader.python->at.function_closure));
    for (size_t i = 0; i < cells.count && i < MOST_CELLS; i++)
        if (runs(reader, word_of_body(reader, sequence_item(reader, cells, i), 0), code))
            return true;
    return false;
}

static bool note_if_defined_by(struct python_reader reader, struct code_notes *notes,
                               const struct running_code *code, uintptr_t type)
{
    const struct offsets *at = &reader.python->at;
    if (!(python_word(reader, type, at->type_flags) & TYPE_IS_ON_HEAP))
        return false;
    struct items members = python_dict_items(reader, python_word(reader, type, at->type_dict));
    for (size_t i = 0; i < members.count; i++) {
        struct text name = python_text(reader, items_key(reader, members, i));
        if (!text_ends_with(name, "__") ||
            !leads_to(reader, items_value(reader, members, i), code->address))
            continue;
        struct text owner = python_text(reader, python_word(reader, type, at->type_qualified_name));
        struct text module = python_text(reader, items_find(reader, members, "__module__"));
        struct text file = generated_file_of_module(reader, module);
        notes->method = (struct generated_method_fact){
            .owner = owner, .name = name, .module = module, .file = file};
        return true;
    }
    return false;
}

/* The first argument may be of a subclass, so the class is the one that holds this very code. */
static void note_method(struct python_reader reader, struct code_notes *notes,
                        const struct running_code *code)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t self = python_local(reader, code->frame, 0);
    uintptr_t type =
        python_is_type(reader, self) ? self : python_word(reader, self, at->object_type);
    struct sequence bases = python_sequence(reader, python_word(reader, type, at->type_order));
    for (size_t i = 0; i < bases.count && i < MOST_BASES; i++)
        if (note_if_defined_by(reader, notes, code, sequence_item(reader, bases, i)))
            return;
}

/* A kernel names a cell's file by a hash, and its compiler keeps the cell's number. */
static void note_cell(struct python_reader reader, struct code_notes *notes,
                      const struct running_code *code)
{
    const struct offsets *at = &reader.python->at;
    struct items globals =
        python_dict_items(reader, python_word(reader, code->frame, at->frame_globals));
    uintptr_t shell = word_of_body(reader, items_find(reader, globals, "get_ipython"), 1);
    uintptr_t numbers = attribute(reader, attribute(reader, shell, "compile"), "_filename_map");
    uintptr_t number = items_find_text(reader, python_dict_items(reader, numbers), code->file);
    notes->cell_number = python_small_number(reader, number);
}

/* One name may be given to one text after another, even at the same address. */
static uint64_t digest_of_lines(struct python_reader reader, struct sequence lines)
{
    uint64_t digest = mix(lines.count + (lines.count > LINES_DIGESTED ? lines.items : 0));
    for (size_t i = 0; i < lines.count && i < LINES_DIGESTED; i++) {
        struct field line = python_text(reader, sequence_item(reader, lines, i)).characters;
        digest = mix(digest + digest_of(line.bytes, line.size));
    }
    return digest;
}

static bool write_lines(struct python_reader reader, struct spool_writer *writer,
                        struct sequence lines, uint64_t digest)
{
    for (uint32_t first = 0; first < lines.count; first += LINES_IN_A_NOTE) {
        struct text texts[LINES_IN_A_NOTE];
        size_t count = 0;
        for (; count < LINES_IN_A_NOTE && first + count < lines.count; count++)
            texts[count] = python_text(reader, sequence_item(reader, lines, first + count));
        const struct generated_lines_fact fact = {
            .digest = digest, .first_index = first, .lines = {.items = texts, .count = count}};
        if (!write_generated_lines_fact(writer, fact))
            return false;
    }
    return true;
}

static bool is_new(struct cache *known, uint64_t key)
{
    bool is_known;
    return !cache_get(known, key, &is_known, sizeof is_known);
}

static void remember(struct cache *known, uint64_t key)
{
    cache_put(known, key, &(bool){true}, sizeof(bool));
}

/* Returns whether linecache has the text. */
static bool note_text(struct python_reader reader, struct code_notes *notes,
                      const struct running_code *code)
{
    uintptr_t linecache =
        imported_module(reader, (struct text){.characters = string_field("linecache"), .width = 1});
    struct items entries = python_dict_items(reader, attribute(reader, linecache, "cache"));
    struct sequence entry = python_sequence(reader, items_find_text(reader, entries, code->file));
    struct sequence lines = python_sequence(reader, sequence_item(reader, entry, LINES_IN_ENTRY));
    if (!lines.count || lines.count > MOST_LINES)
        return false;
    notes->lines = lines;
    notes->text_digest = digest_of_lines(reader, lines);
    return true;
}

/* A path through a zip archive fails with another error. */
static bool may_be_made_up(struct text file)
{
    char path[LONGEST_PATH];
    struct stat status;
    if (file.width != 1 || file.characters.size >= sizeof path)
        return true;
    *(char *)mempcpy(path, file.characters.bytes, file.characters.size) = 0;
    return SYSCALL(SYS_newfstatat, AT_FDCWD, path, &status, 0) == -ENOENT;
}

struct code_notes generated_describe(struct python_reader reader, struct cache *known,
                                     const struct running_code *code)
{
    struct code_notes notes = {0};
    struct text file = code->file;
    if (text_contains(file, "<frozen "))
        return notes;
    if (text_ends_with(file, ">")) {
        if (code->frame &&
            (text_ends_with(code->name, "__") || text_ends_with(code->name, "<lambda>")))
            note_method(reader, &notes, code);
        /* Every exec has this name, so what linecache has under it is some other code's text. */
        if (!text_equals(file, "<string>"))
            note_text(reader, &notes, code);
        return notes;
    }
    if (text_contains(file, "/ipykernel_"))
        note_cell(reader, &notes, code);
    uint64_t ordinary = mix(digest_of(file.characters.bytes, file.characters.size));
    if (is_new(known, ordinary) && !(may_be_made_up(file) && note_text(reader, &notes, code)))
        remember(known, ordinary);
    return notes;
}

uint64_t generated_digest(const struct code_notes *notes)
{
    uint64_t digest = digest_add(notes->text_digest, notes->cell_number);
    digest = digest_add_text(digest_add_text(digest, notes->method.owner), notes->method.name);
    return digest_add_text(digest_add_text(digest, notes->method.module), notes->method.file);
}

static bool write_text(struct python_reader reader, struct cache *known,
                       struct spool_writer *writer, const struct code_notes *notes,
                       uint32_t code_id)
{
    if (is_new(known, notes->text_digest)) {
        if (!write_lines(reader, writer, notes->lines, notes->text_digest))
            return false;
        remember(known, notes->text_digest);
    }
    return write_generated_text_fact(
        writer, (struct generated_text_fact){.code = code_id, .digest = notes->text_digest});
}

bool generated_write(struct python_reader reader, struct cache *known, struct spool_writer *writer,
                     const struct code_notes *notes, uint32_t code_id)
{
    struct generated_method_fact method = notes->method;
    method.code = code_id;
    const struct notebook_cell_fact cell = {.code = code_id, .number = notes->cell_number};
    return (!method.name.characters.bytes || write_generated_method_fact(writer, method)) &&
           (!cell.number || write_notebook_cell_fact(writer, cell)) &&
           (!notes->lines.count || write_text(reader, known, writer, notes, code_id));
}
