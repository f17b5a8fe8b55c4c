/* Runs one line-number program of DWARF 2 to 5, as section 6.2 of that standard describes it. */
#include <stdlib.h>
#include <string.h>

#include "names/binary.h"

#define MAX_UNIT_BYTES (4 << 20) /* a larger one would hold the writer up for tens of milliseconds */

enum { EXTENDED, COPY, ADVANCE_PC, ADVANCE_LINE, SET_FILE, CONST_ADD_PC = 8, FIXED_ADVANCE_PC };
enum { END_SEQUENCE = 1, SET_ADDRESS };
enum { CONTENT_PATH = 1 };
enum { DATA2 = 0x05, DATA4, DATA8, STRING, BLOCK, DATA1 = 0x0b, STRP = 0x0e, UDATA, DATA16 = 0x1e, LINE_STRP };

/* Reading past the end gives zeros. */
struct cursor {
    const uint8_t *next, *end;
};

static void skip(struct cursor *at, uint64_t bytes) { at->next = bytes < (uint64_t)(at->end - at->next) ? at->next + bytes : at->end; }

static uint64_t fixed(struct cursor *at, unsigned bytes) {
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes && at->next < at->end; i++) value |= (uint64_t)*at->next++ << 8 * i;
    return value;
}

static uint64_t varying(struct cursor *at, bool is_signed) {
    uint64_t value = 0, shift = 0, byte;
    do {
        byte = fixed(at, 1);
        if (shift < 64) value |= (byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

/* The unit's buffer ends with a zero of ours. */
static const char *string(struct cursor *at) {
    const char *text = (const char *)at->next;
    skip(at, strlen(text) + 1);
    return text;
}

struct unit {
    struct gv_binary *binary;
    unsigned version, offset_bytes, instruction_bytes, line_range, opcode_base;
    int line_base;
    const uint8_t *operand_counts;
    struct cursor tables; /* of directories and files */
};

/* Returns the value if it is a `wanted` text, else NULL. */
static const char *read_form(const struct unit *unit, struct cursor *at, uint64_t form, bool wanted) {
    static char text[GV_MAX_NAME_BYTES];
    if (form == STRING) return string(at);
    if (form == STRP || form == LINE_STRP) {
        const Elf64_Shdr *section = form == STRP ? &unit->binary->strings : &unit->binary->line_strings;
        uint64_t offset = fixed(at, unit->offset_bytes);
        if (wanted) text[gv_read_section(unit->binary, section, offset, text, sizeof text - 1)] = 0;
        return wanted ? text : NULL;
    }
    if (form == UDATA) varying(at, false);
    else if (form == BLOCK) skip(at, varying(at, false));
    else skip(at, form == DATA1 ? 1 : form == DATA2 ? 2 : form == DATA4 ? 4 : form == DATA8 ? 8 : form == DATA16 ? 16 : UINT64_MAX);
    return NULL;
}

/* Walks a table of DWARF 5 up to the path of its entry `index`, or to its end. */
static const char *path_in_table(const struct unit *unit, struct cursor *at, uint64_t index) {
    unsigned fields = fixed(at, 1);
    struct cursor formats = *at;
    for (unsigned i = 0; i < 2 * fields; i++) varying(at, false);
    for (uint64_t entry = 0, count = varying(at, false); fields && entry < count && at->next < at->end; entry++) {
        struct cursor format = formats;
        for (unsigned i = 0; i < fields; i++) {
            bool wanted = varying(&format, false) == CONTENT_PATH && entry == index;
            const char *path = read_form(unit, at, varying(&format, false), wanted);
            if (wanted) return path;
        }
    }
    return NULL;
}

static const char *file_path(const struct unit *unit, uint64_t index) {
    struct cursor at = unit->tables;
    if (unit->version >= 5) {
        path_in_table(unit, &at, UINT64_MAX);
        return path_in_table(unit, &at, index);
    }
    while (at.next < at.end && *string(&at)) continue;
    const char *path;
    for (uint64_t entry = 1; at.next < at.end && *(path = string(&at)); entry++) {
        if (entry == index) return path;
        for (int field = 0; field < 3; field++) varying(&at, false); /* its directory, time and size */
    }
    return NULL;
}

struct row {
    uint64_t address, file, line;
};

static void cover(const struct unit *unit, struct row row, uint64_t end_address) {
    const struct gv_place *end = unit->binary->places + unit->binary->place_count;
    for (struct gv_place *place = gv_place_from(unit->binary, row.address); place < end && place->address < end_address; place++) {
        const char *path = row.line && !place->file ? file_path(unit, row.file) : NULL;
        if (path && (place->file = strdup(basename(path)))) place->line = row.line;
    }
}

static void run_program(const struct unit *unit, struct cursor at) {
    const struct row first = {0, 1, 1};
    struct row row = first, previous = {0};
    bool discarded = false; /* the linker leaves the lines of code that it has dropped at address 0 or -1 */
    while (at.next < at.end) {
        unsigned opcode = fixed(&at, 1), special = (opcode == CONST_ADD_PC ? 255 : opcode) - unit->opcode_base;
        bool emits = opcode >= unit->opcode_base || opcode == COPY, ends = false;
        if (opcode >= unit->opcode_base || opcode == CONST_ADD_PC) {
            row.address += special / unit->line_range * unit->instruction_bytes;
            if (emits) row.line += unit->line_base + (int)(special % unit->line_range);
        } else if (opcode == EXTENDED) {
            uint64_t bytes = varying(&at, false);
            struct cursor operands = at;
            skip(&at, bytes);
            unsigned extended = fixed(&operands, 1);
            emits = ends = extended == END_SEQUENCE;
            if (extended == SET_ADDRESS) row.address = fixed(&operands, 8), discarded = (int64_t)row.address <= 0;
        } else if (opcode == ADVANCE_PC) row.address += varying(&at, false) * unit->instruction_bytes;
        else if (opcode == FIXED_ADVANCE_PC) row.address += fixed(&at, 2);
        else if (opcode == ADVANCE_LINE) row.line += varying(&at, true);
        else if (opcode == SET_FILE) row.file = varying(&at, false);
        else
            for (unsigned i = 0; i < unit->operand_counts[opcode - 1]; i++) varying(&at, false);
        if (!emits) continue;
        if (previous.address && !discarded) cover(unit, previous, row.address);
        previous = ends ? (struct row){0} : row;
        if (ends) row = first;
    }
}

static void run_unit(struct unit *unit, struct cursor at) {
    unit->version = fixed(&at, 2);
    if (unit->version >= 5) skip(&at, 2); /* the sizes of an address and a segment */
    uint64_t header_bytes = fixed(&at, unit->offset_bytes);
    struct cursor program = at;
    skip(&program, header_bytes);
    unit->instruction_bytes = fixed(&at, 1);
    skip(&at, unit->version >= 4 ? 2 : 1); /* operations per instruction, and whether rows are statements */
    unit->line_base = (int8_t)fixed(&at, 1);
    unit->line_range = fixed(&at, 1);
    unit->opcode_base = fixed(&at, 1);
    unit->operand_counts = at.next;
    skip(&at, unit->opcode_base - 1);
    unit->tables = at;
    if (unit->version >= 2 && unit->version <= 5 && unit->line_range && at.next < at.end) run_program(unit, program);
}

uint64_t gv_find_lines(struct gv_binary *binary, uint64_t offset) {
    uint8_t start[12];
    struct cursor at = {start, start + gv_read_section(binary, &binary->lines, offset, start, sizeof start)};
    struct unit unit = {.binary = binary, .offset_bytes = 4};
    uint64_t bytes = fixed(&at, 4);
    if (bytes == UINT32_MAX) bytes = fixed(&at, unit.offset_bytes = 8);
    offset += at.next - start;
    if (!bytes || bytes > binary->lines.sh_size) return UINT64_MAX;
    uint8_t *data = bytes <= MAX_UNIT_BYTES ? malloc(bytes + 1) : NULL;
    if (data && gv_read_section(binary, &binary->lines, offset, data, bytes) == bytes) {
        data[bytes] = 0;
        run_unit(&unit, (struct cursor){data, data + bytes});
    }
    free(data);
    return offset + bytes;
}
