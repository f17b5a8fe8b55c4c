#include "python/frames.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/secrets.h"
#include "core/record.h"
#include "core/text.h"

GV_COLD bool py_copy(int pid, void *to, const char *from, size_t bytes) {
    GV_PROTECT_CALLER;
    static _Atomic bool refused;
    struct iovec local = {to, bytes}, remote = {(void *)from, bytes};
    if (refused) return false;
    ssize_t copied = process_vm_readv(pid ? pid : getpid(), &local, 1, &remote, 1, 0);
    if (copied < 0 && (!pid || pid == getpid()) && (errno == EPERM || errno == ENOSYS) && !atomic_exchange(&refused, true))
        gv_warn("Python's stacks are not sampled, nor recorded for a stuck rank. Allow process_vm_readv in the container's seccomp profile.");
    return copied == (ssize_t)bytes;
}

/* Where the bytes at `address` can be read, or NULL. */
GV_INLINE const char *view(const struct py_walk *walk, const char *address, size_t bytes, void *buffer) {
    if (walk->own || !address) return address;
    return py_copy(walk->pid, buffer, address, bytes) ? buffer : NULL;
}

static const char *pointer_at(const struct py_walk *walk, const char *object, int offset) {
    void *buffer;
    const char *field = object ? view(walk, object + offset, sizeof buffer, &buffer) : NULL;
    return field ? PY_AT(char *, field, 0) : NULL;
}

const char *py_own_state(void) { return py.Py_IsInitialized() ? py.PyGILState_GetThisThreadState() : NULL; }

struct py_walk py_walk_from(const char *state, bool own) {
    struct py_walk walk = {.own = own};
    walk.next = pointer_at(&walk, state, py.layout->state_frame);
    if (py.layout->minor == 11 || py.layout->minor == 12) walk.next = pointer_at(&walk, walk.next, py.layout->cframe_frame);
    return walk;
}

bool py_next_frame(struct py_walk *walk, struct py_frame *frame) {
    _Alignas(8) char frame_copy[PY_MAX_FRAME_BYTES], code_copy[PY_MAX_HEADER_BYTES];
    const char *raw;
    while (walk->depth++ < PY_MAX_FRAMES && (raw = view(walk, walk->next, py_frame_bytes(), frame_copy))) {
        walk->next = PY_AT(char *, raw, py.layout->frame_back);
        const char *code = py_is_foreign_frame(raw) ? NULL : view(walk, py_code_of(raw), py_code_bytes(), code_copy);
        if (!code || PY_AT(void *, code, PY_OBJECT_TYPE) != py.code_type) continue;
        *frame = py_frame_of(raw, code);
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
    unsigned state = PY_AT(uint8_t, header, PY_STRING_STATE), width = state >> 2 & 7;
    bool compact = state >> 5 & 1, ascii = state >> 6 & 1;
    if (!compact || (width != 1 && width != 2 && width != 4)) return;
    size_t count = PY_AT(size_t, header, PY_OBJECT_LENGTH), length = 0;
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
    gv_mask_file_name(place.file, sizeof place.file);
    size_t bytes = (size_t)pointer_at(walk, frame->lines, PY_OBJECT_LENGTH);
    struct table table = {.walk = walk, .next = (const char *)((uintptr_t)frame->lines + PY_BYTES_DATA), .remaining = bytes < MAX_TABLE_BYTES ? bytes : 0};
    place.line = frame->first_line + (py.layout->code_units ? lines_in_entries : lines_in_pairs)(&table, frame->unit);
    return place;
}
