#include "stacks/tree.h"

#include <inttypes.h>

#include "core/clock.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/map.h"
#include "core/record.h"
#include "core/state.h"
#include "names/names.h"

/* Definitions may take this much at first, and then grow by 1.8 MB an hour. From half of that on, stacks get coarser. */
#define FIRST_BYTES (2 << 20)
#define NS_PER_BYTE 2000000
#define SIZE_SHARE 8      /* they take at most 1/8 of --max-size, or of --keep-last, which cannot drop them */
#define NAME_BYTES 100    /* about what a new address adds, once it has its name and line */
#define MAX_STACKS 500000 /* bounds the memory here and in the analysis */
#define MAX_REMEMBERED_PLACES 65536

/* As in the trace: a module's id and an address, or a code's negated id and a line. */
struct frame {
    int64_t owner, at;
    struct gv_module *module;
};

static struct {
    struct gv_map stacks, codes, places;
    int64_t start_ns, bytes;
} self;

GV_AFTER_FORK { self = (typeof(self)){0}; }

static int64_t allowed_bytes(void) {
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC);
    if (!self.start_ns) self.start_ns = now_ns;
    int64_t size_bytes = gv_process.keep_last_bytes ?: gv_process.max_bytes;
    return gv_least(FIRST_BYTES + (now_ns - self.start_ns) / NS_PER_BYTE, size_bytes / SIZE_SHARE);
}

static bool has_room(void) {
    if (self.stacks.count < MAX_STACKS && self.codes.count < MAX_STACKS) return self.bytes < allowed_bytes();
    gv_warn("there are over %d different stacks; the time of further ones goes to their nearest known caller.", MAX_STACKS);
    return false;
}

static bool is_short_of_room(void) { return 2 * self.bytes > allowed_bytes(); }

static void define(struct gv_text *line) {
    self.bytes += line->length;
    gv_define(line);
}

static uint64_t key_of(uint32_t caller, struct frame frame) { return gv_hash(gv_hash(gv_hash(0, caller), frame.owner), frame.at); }

/* `frames` are outermost first. Without room, this is the part of the stack that is known. */
static uint32_t stack_id(uint32_t stack, const struct frame *frames, int count) {
    int next = 0;
    for (uint32_t known; next < count && (known = gv_map_get(&self.stacks, key_of(stack, frames[next]))); next++) stack = known;
    if (next == count || !has_room()) return stack;
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"stack\",\"id\":%zu,\"caller\":%u,\"frames\":[", self.stacks.count + 1, stack);
    for (int i = next; i < count && gv_map_put(&self.stacks, key_of(stack, frames[i]), self.stacks.count + 1); i++) {
        stack = self.stacks.count;
        gv_text_printf(&line, "%s[%" PRId64 ",%" PRId64 "]", i > next ? "," : "", frames[i].owner, frames[i].at);
        if (frames[i].module && gv_name_sampled(frames[i].module, frames[i].at)) self.bytes += NAME_BYTES;
    }
    gv_text_printf(&line, "]");
    define(&line);
    return stack;
}

uint32_t gv_native_stack_id(uint32_t caller, const struct gv_native_frame *native, int count) {
    struct frame frames[GV_MAX_NATIVE_FRAMES];
    bool coarse = is_short_of_room();
    int kept = 0;
    for (int i = count; i--;) {
        struct gv_module *module = native[i].module;
        /* A recursion counts once. Nobody asks for the lines of MPI or of an interpreter. */
        if (i && module == native[i - 1].module && native[i].function == native[i - 1].function) continue;
        bool exact = module && module->role == GV_MODULE_PROGRAM && (i || !coarse);
        frames[kept++] = (struct frame){module ? gv_module_id(module) : 0, exact ? native[i].address : native[i].function, module};
    }
    return stack_id(caller, frames, kept);
}

/* 0 without room. */
static uint32_t code_id(const struct py_place *place) {
    uint64_t key = gv_hash_text(gv_hash_text(0, place->function), place->file);
    uint32_t id = gv_map_get(&self.codes, key);
    if (id || !has_room() || !gv_map_put(&self.codes, key, self.codes.count + 1)) return id;
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"code\",\"id\":%zu", self.codes.count);
    gv_text_field(&line, "function", place->function);
    gv_text_field(&line, "file", place->file);
    define(&line);
    return self.codes.count;
}

/* Its code's id in the upper half, and its line in the lower one; or 0. */
static uint64_t place_of(const struct py_process *process, const struct py_frame *frame) {
    uint64_t key = gv_hash(frame->code, frame->unit), known = gv_map_get(&self.places, key);
    struct py_place place;
    if (known || !py_read_place(process, frame, &place) || !(known = code_id(&place))) return known;
    known = known << 32 | (uint32_t)gv_most(place.line, 0);
    if (self.places.count == MAX_REMEMBERED_PLACES) gv_map_clear(&self.places);
    gv_map_put(&self.places, key, known);
    return known;
}

uint32_t gv_python_stack_id(const struct py_process *process, const struct py_frame *python, int count) {
    struct frame frames[PY_MAX_FRAMES];
    int kept = 0;
    for (int i = count; i--;) {
        if (i && python[i].code == python[i - 1].code) continue;
        uint64_t place = place_of(process, &python[i]);
        if (!place) break;
        frames[kept++] = (struct frame){-(int64_t)(place >> 32), (uint32_t)place, NULL};
    }
    return stack_id(0, frames, kept);
}
