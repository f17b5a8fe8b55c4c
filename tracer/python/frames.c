#include "python/frames.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/record.h"
#include "core/text.h"

#define MAX_HEADER_BYTES 256 /* of a frame or a code object, as far as it is read */
#define AT(type, object, offset) (*(type const *)((object) + (offset)))
#define POINTER_TAG 3 /* 3.14 keeps flags in a reference's lowest bits */

static GV_COLD bool copy(void *to, const char *from, size_t bytes) {
    GV_PROTECT_CALLER;
    static _Atomic bool refused;
    struct iovec local = {to, bytes}, remote = {(void *)from, bytes};
    if (refused) return false;
    ssize_t copied = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
    if (copied < 0 && (errno == EPERM || errno == ENOSYS) && !atomic_exchange(&refused, true))
        gv_warn("the Python stack of a stuck rank is not recorded. Allow process_vm_readv in the container's seccomp profile.");
    return copied == (ssize_t)bytes;
}

/* Where the bytes at `address` can be read, or NULL. */
GV_INLINE const char *view(const struct py_walk *walk, const char *address, size_t bytes, void *buffer) {
    if (walk->own || !address) return address;
    return copy(buffer, address, bytes) ? buffer : NULL;
}

static const char *pointer_at(const struct py_walk *walk, const char *object, int offset) {
    void *buffer;
    const char *field = object ? view(walk, object + offset, sizeof buffer, &buffer) : NULL;
    return field ? AT(char *, field, 0) : NULL;
}

const char *py_own_state(void) { return py.Py_IsInitialized() ? py.PyGILState_GetThisThreadState() : NULL; }

struct py_walk py_walk_from(const char *state, bool own) {
    struct py_walk walk = {.own = own};
    walk.next = pointer_at(&walk, state, py.layout->state_frame);
    if (py.layout->minor == 11 || py.layout->minor == 12) walk.next = pointer_at(&walk, walk.next, py.layout->cframe_frame);
    return walk;
}

bool py_next_frame(struct py_walk *walk, struct py_frame *frame) {
    const struct py_layout *at = py.layout;
    _Alignas(8) char frame_copy[MAX_HEADER_BYTES], code_copy[MAX_HEADER_BYTES];
    size_t frame_bytes = at->frame_owner ? at->frame_owner + 1u : at->frame_position + sizeof(int);
    const char *raw;
    while (walk->depth++ < PY_MAX_FRAMES && (raw = view(walk, walk->next, frame_bytes, frame_copy))) {
        walk->next = AT(char *, raw, at->frame_back);
        if (at->frame_owner && raw[at->frame_owner] >= PY_FIRST_FOREIGN_OWNER) continue;
        const char *address = (char *)(AT(uintptr_t, raw, at->frame_code) & ~(uintptr_t)POINTER_TAG);
        const char *code = view(walk, address, at->code_lines + sizeof(void *), code_copy);
        if (!code || AT(void *, code, PY_OBJECT_TYPE) != py.code_type) continue;
        frame->unit = at->code_units ? (AT(intptr_t, raw, at->frame_position) - (intptr_t)address - at->code_units) / 2
                                     : AT(int, raw, at->frame_position);
        frame->first_line = AT(int, code, at->code_first_line);
        frame->name = AT(char *, code, at->code_name);
        frame->file = AT(char *, code, at->code_file);
        frame->lines = AT(char *, code, at->code_lines);
        frame->code = gv_hash((uintptr_t)address * 31 + (uintptr_t)frame->name * 0x9e3779b97f4a7c15,
                              (uintptr_t)frame->file * 0xa0761d6478bd642f + (uintptr_t)frame->lines * 33 + frame->first_line);
        return true;
    }
    return false;
}

/* A string of code, which is always in one piece: 1, 2 or 4 bytes a character, after the header. */
static void read_text(const struct py_walk *walk, const char *string, char *text, size_t capacity) {
    _Alignas(8) char header_copy[PY_STRING_STATE + 4];
    uint32_t characters_copy[sizeof((struct py_place *)0)->file];
    const char *header = view(walk, string, sizeof header_copy, header_copy);
    strcpy(text, "?");
    if (!header) return;
    unsigned state = AT(uint8_t, header, PY_STRING_STATE), width = state >> 2 & 7;
    bool compact = state >> 5 & 1, ascii = state >> 6 & 1;
    if (!compact || (width != 1 && width != 2 && width != 4)) return;
    size_t count = AT(size_t, header, PY_OBJECT_LENGTH), length = 0;
    if (count >= capacity) count = capacity - 1;
    const char *first = string + (ascii ? py.layout->ascii_text : py.layout->wide_text);
    const char *characters = view(walk, first, count * width, characters_copy);
    if (!characters) return;
    for (size_t i = 0; i < count && length + GV_MAX_UTF8_BYTES < capacity; i++) {
        uint32_t character = 0;
        memcpy(&character, characters + i * width, width);
        length += gv_encode_utf8(text + length, character);
    }
    text[length] = 0;
}

/* A code object's table of lines, read piece by piece. */
struct table {
    const struct py_walk *walk;
    const char *next, *piece;
    size_t remaining, in_piece;
    char buffer[512];
};

/* -1 at the end. */
static int next_byte(struct table *table) {
    if (!table->in_piece) {
        size_t bytes = table->remaining < sizeof table->buffer ? table->remaining : sizeof table->buffer;
        if (!bytes || !(table->piece = view(table->walk, table->next, bytes, table->buffer))) return -1;
        table->next += bytes, table->remaining -= bytes, table->in_piece = bytes;
    }
    table->in_piece--;
    return (uint8_t)*table->piece++;
}

/* 3.10: pairs of a length in bytes and a change of line. */
static int64_t lines_in_pairs(struct table *table, int unit) {
    enum { NO_LINE = -128 };
    int64_t lines = 0, end = 0;
    for (int length; end <= 2 * (int64_t)unit && (length = next_byte(table)) >= 0; end += length) {
        int8_t change = next_byte(table);
        if (change != NO_LINE) lines += change;
    }
    return lines;
}

/* Six bits a byte, the lowest first; the seventh says that more follow. The number's lowest bit is its sign. */
static int64_t next_signed(struct table *table) {
    int64_t value = 0;
    int byte = 64;
    for (int shift = 0; byte & 64 && shift < 32 && (byte = next_byte(table)) >= 0; shift += 6) value |= (int64_t)(byte & 63) << shift;
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: only an entry's first byte has its highest bit set. It holds the entry's form and its length in units. */
static int64_t lines_in_entries(struct table *table, int unit) {
    enum { ONE_LINE_ON = 11, TWO_LINES_ON = 12, NO_COLUMNS = 13, LONG = 14 };
    int64_t lines = 0, end = 0;
    for (int byte; end <= unit && (byte = next_byte(table)) >= 0;) {
        if (!(byte & 128)) continue;
        int form = byte >> 3 & 15;
        end += (byte & 7) + 1;
        lines += form == NO_COLUMNS || form == LONG ? next_signed(table) : (form == ONE_LINE_ON) + 2 * (form == TWO_LINES_ON);
    }
    return lines;
}

struct py_place py_place_of(const struct py_walk *walk, const struct py_frame *frame) {
    enum { MAX_TABLE_BYTES = 1 << 24 }; /* a freed table may claim any length */
    struct py_place place;
    read_text(walk, frame->name, place.function, sizeof place.function);
    read_text(walk, frame->file, place.file, sizeof place.file);
    size_t bytes = (size_t)pointer_at(walk, frame->lines, PY_OBJECT_LENGTH);
    struct table table = {.walk = walk, .next = frame->lines + PY_BYTES_DATA, .remaining = bytes < MAX_TABLE_BYTES ? bytes : 0};
    place.line = frame->first_line + (py.layout->code_units ? lines_in_entries : lines_in_pairs)(&table, frame->unit);
    return place;
}
