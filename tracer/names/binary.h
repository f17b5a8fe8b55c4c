/* Looks addresses up in an ELF file, a piece at a time. The file may be damaged, and may change meanwhile. */
#pragma once
#include <elf.h>

#include "core/descriptor.h"

struct gv_place {
    uint64_t address; /* of the call's last byte */
    uint64_t function_address, function_bytes;
    uint32_t function_name; /* where it lies in the string table, or 0 */
    uint32_t line;
    char *file;
};

struct gv_binary {
    struct gv_descriptor file;
    Elf64_Shdr symbols, symbol_names, lines, line_strings, strings; /* those that it lacks have no size */
    struct gv_place *places;                                        /* ordered by address */
    size_t place_count;
};

/* False if the file cannot be read, or has another build id. */
bool gv_open_binary(struct gv_binary *binary, const char *path, const char *build_id);
/* From `offset` in the section on. Returns how many bytes there were. */
size_t gv_read_section(const struct gv_binary *binary, const Elf64_Shdr *section, uint64_t offset, void *buffer, size_t size);
/* The first place at or above the address. */
struct gv_place *gv_place_from(const struct gv_binary *binary, uint64_t address);

/* These two work on the piece at `offset` in their section, and return where the next one lies. */
uint64_t gv_find_functions(struct gv_binary *binary, uint64_t offset);
uint64_t gv_find_lines(struct gv_binary *binary, uint64_t offset);
