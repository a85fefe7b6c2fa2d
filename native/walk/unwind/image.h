/* An ELF file as it lies loaded in a program's memory. */
#pragma once

#include "base/memory.h"

struct image {
    uintptr_t bias; /* an address in memory, less the same address in the file */
    /* The widest gap between segments. In a file that the kernel loaded, others may lie there. */
    uintptr_t gap_start, gap_end;
    uintptr_t start, first_segment_end;
    uintptr_t code_start, code_end;
    uintptr_t data_start, end; /* what stays writable */
    uintptr_t unwind_index;    /* .eh_frame_hdr, or 0 */
    uintptr_t dynamic;
    uint8_t build_id[32];
    uint8_t build_id_size;
};

static inline bool image_has_code_at(const struct image *image, uintptr_t address)
{
    return address >= image->code_start && address < image->code_end;
}

bool image_from_segments(struct memory *memory, uintptr_t bias, uintptr_t segments, size_t count,
                         struct image *image);

/* For an image whose file header is at its bias, as in every shared object. */
bool image_from_header(struct memory *memory, uintptr_t bias, struct image *image);

/* The address of a symbol that the image defines and exports, or 0. */
uintptr_t image_symbol(struct memory *memory, const struct image *image, const char *name);
/* The address of that symbol's Elf64_Sym. */
uintptr_t image_symbol_entry(struct memory *memory, const struct image *image, const char *name);
/* The address of a version of that symbol which is kept only for old programs, or 0. */
uintptr_t image_outdated_symbol(struct memory *memory, const struct image *image, const char *name);
/* Where an entry of the dynamic section points, or 0. */
uintptr_t image_dynamic_table(struct memory *memory, const struct image *image, int64_t tag);
