#include "names/binary.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_SECTIONS 256
#define SYMBOLS_PER_PIECE 2048

size_t gv_read_section(const struct gv_binary *binary, const Elf64_Shdr *section, uint64_t offset, void *buffer, size_t size) {
    if (offset >= section->sh_size) return 0;
    if (size > section->sh_size - offset) size = section->sh_size - offset;
    return gv_most(pread(binary->file.fd, buffer, size, section->sh_offset + offset), 0);
}

static bool holds_build_id(const struct gv_binary *binary, const Elf64_Shdr *notes, const char *build_id) {
    uint8_t bytes[512];
    char hex[2 * sizeof bytes + 1] = "";
    for (size_t i = 0, count = gv_read_section(binary, notes, 0, bytes, sizeof bytes); i < count; i++)
        snprintf(hex + 2 * i, 3, "%02x", bytes[i]);
    return strstr(hex, build_id);
}

bool gv_open_binary(struct gv_binary *binary, const char *path, const char *build_id) {
    static Elf64_Shdr sections[MAX_SECTIONS];
    Elf64_Ehdr header;
    binary->file = gv_descriptor_of(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!binary->file.open || pread(binary->file.fd, &header, sizeof header, 0) != sizeof header) return false;
    ssize_t bytes = header.e_shnum * sizeof *sections;
    if (header.e_shnum > MAX_SECTIONS || header.e_shstrndx >= header.e_shnum ||
        pread(binary->file.fd, sections, bytes, header.e_shoff) != bytes)
        return false;
    bool same = !*build_id;
    for (const Elf64_Shdr *section = sections; section < sections + header.e_shnum; section++) {
        if (section->sh_type == SHT_NOBITS || section->sh_flags & SHF_COMPRESSED) continue;
        char name[32] = "";
        gv_read_section(binary, &sections[header.e_shstrndx], section->sh_name, name, sizeof name - 1);
        bool better_symbols = section->sh_type == SHT_SYMTAB || (section->sh_type == SHT_DYNSYM && !binary->symbols.sh_size);
        if (better_symbols && section->sh_link < header.e_shnum)
            binary->symbols = *section, binary->symbol_names = sections[section->sh_link];
        if (section->sh_type == SHT_NOTE) same = same || holds_build_id(binary, section, build_id);
        if (!strcmp(name, ".debug_line")) binary->lines = *section;
        if (!strcmp(name, ".debug_line_str")) binary->line_strings = *section;
        if (!strcmp(name, ".debug_str")) binary->strings = *section;
    }
    return same;
}

struct gv_place *gv_place_from(const struct gv_binary *binary, uint64_t address) {
    size_t low = 0, high = binary->place_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (binary->places[middle].address < address) low = middle + 1;
        else high = middle;
    }
    return binary->places + low;
}

/* Exported symbols follow local ones, so of two names for a function the better known one stays. */
uint64_t gv_find_functions(struct gv_binary *binary, uint64_t offset) {
    static Elf64_Sym symbols[SYMBOLS_PER_PIECE];
    size_t count = gv_read_section(binary, &binary->symbols, offset, symbols, sizeof symbols) / sizeof *symbols;
    const struct gv_place *end = binary->places + binary->place_count;
    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF) continue;
        struct gv_place *place = gv_place_from(binary, symbol->st_value);
        for (; place < end && place->address - symbol->st_value < symbol->st_size; place++)
            place->function_address = symbol->st_value, place->function_bytes = symbol->st_size, place->function_name = symbol->st_name;
    }
    return count ? offset + sizeof symbols : UINT64_MAX;
}
