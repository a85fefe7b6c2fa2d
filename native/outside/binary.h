/* An ELF file that some process runs. Its code and tables are read from the file, which is still
 * there when a sample is looked at after the process has ended. */
#pragma once

#include "walk/unwind/go_table.h"

#include <elf.h>

struct binary {
    struct binary *next;
    uint64_t inode;
    char *path;
    uint32_t id; /* 0 until it is in the spool */
    uint64_t modified;
    int descriptor; /* stays open, so that names can be read from a file that has no path here */
    const uint8_t *bytes;
    size_t size;
    const Elf64_Phdr *segments;
    size_t segment_count;
    bool is_go;
    struct go_table go; /* at the file's own addresses */
    /* A static program has no .eh_frame_hdr, so one is made. It stands just below the image. */
    int32_t *index;
    size_t index_size;
    uintptr_t index_address;
};

/* NULL if the file is gone, or is no 64-bit ELF. */
struct binary *binary_for(int pid, uintptr_t start, uintptr_t end, uint64_t inode,
                          const char *path);

/* The bytes that the file has at an address of its own, unless the program can change them. */
const void *binary_view(const struct binary *binary, uintptr_t address, size_t size);
