/* All threads share one queue, since activities are few and most threads have no buffer of their own. */
#include "core/activities.h"

#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/crowds.h"
#include "core/evidence.h"
#include "core/fork.h"
#include "core/record.h"
#include "core/state.h"
#include "core/wakeup.h"
#include "thin/hooks.h"

#define QUEUE_ENTRIES 4096
/* Activities that fit into this time together become one row. That keeps a busy thread to about 1 KB a second. */
#define MERGE_NS 20000000
#define THINNED_MERGE_NS 200000000
#define OPEN_ROWS 64

static struct entry {
    _Atomic uint64_t filled; /* the entry's position plus 1, stored last */
    struct gv_activity_record record;
    char label[GV_MAX_LABEL_BYTES + 1];
} *_Atomic queue;
static _Atomic uint64_t head, tail;
static _Atomic bool overflowed;

static struct gv_activities open_rows[OPEN_ROWS];
static size_t open_count;

/* Positions go on, so that no entry of the parent's looks filled. */
GV_AFTER_FORK {
    tail = head;
    open_count = overflowed = 0;
}

bool gv_start_activities(void) { return queue || (queue = calloc(QUEUE_ENTRIES, sizeof(struct entry))); }

static void copy_end(char to[GV_MAX_LABEL_BYTES + 1], const char *label) {
    size_t length = strlen(label);
    if (length <= GV_MAX_LABEL_BYTES) {
        memcpy(to, label, length + 1);
        return;
    }
    label += length - GV_MAX_LABEL_BYTES + strlen("...");
    while ((*label & 0xc0) == 0x80) label++; /* a cut must not fall inside a UTF-8 character */
    strcpy(stpcpy(to, "..."), label);
}

void gv_queue_activity(struct gv_activity_record record, const char *label) {
    if (GV_LOAD(gv_state, acquire) != GV_RECORDING || !queue) return;
    uint64_t position = GV_LOAD(head, relaxed);
    do {
        if ((int64_t)(position - GV_LOAD(tail, acquire)) >= QUEUE_ENTRIES) {
            overflowed = true;
            return;
        }
    } while (!atomic_compare_exchange_weak(&head, &position, position + 1));
    struct entry *entry = &queue[position % QUEUE_ENTRIES];
    entry->record = record;
    copy_end(entry->label, label ? label : "");
    GV_STORE(entry->filled, position + 1, release);
    if ((position + 1) % (QUEUE_ENTRIES / 4)) return;
    GV_PROTECT_CALLER;
    gv_writer_wake();
}

void gv_record_activity_of(struct gv_actor actor, enum gv_activity kind, int64_t start, int64_t end, const char *label,
                           int64_t bytes, uint32_t node) {
    gv_queue_activity((struct gv_activity_record){actor, kind, node, start, end, end - start, bytes, 1}, label);
}

void gv_record_activity(enum gv_activity kind, int64_t start, int64_t end, const char *label, int64_t bytes, uint32_t node) {
    if (GV_LOAD(gv_state, acquire) == GV_RECORDING) gv_record_activity_of(gv_this_actor(), kind, start, end, label, bytes, node);
}

static struct gv_activities row_of(struct entry *entry) {
    const struct gv_activity_record *record = &entry->record;
    if (record->kind <= GV_ACTIVITY_FILE_CLOSE) gv_bound_file_name(entry->label);
    struct gv_clock_span span = {0};
    int64_t start_ns = gv_tick_to_ns(&span, record->start);
    int64_t duration_ns = gv_most(gv_tick_to_ns(&span, record->end) - start_ns, 0);
    bool whole = record->busy >= record->end - record->start;
    int64_t busy_ns = whole ? duration_ns : gv_least(gv_ticks_to_ns(&span, gv_most(record->busy, 0)), duration_ns);
    return (struct gv_activities){start_ns, duration_ns, busy_ns, record->actor.thread, record->kind, gv_label_id(entry->label),
                                  gv_most(record->bytes, 0), record->node, record->calls, record->actor.tid};
}

static void close_row(size_t index) {
    gv_add_evidence(GV_TABLE_ACTIVITIES, &open_rows[index]);
    memmove(open_rows + index, open_rows + index + 1, (--open_count - index) * sizeof *open_rows);
}

static bool same_series(const struct gv_activities *a, const struct gv_activities *b) {
    return a->tid == b->tid && a->thread == b->thread && a->kind == b->kind && a->label == b->label && a->node == b->node;
}

static void add_row(struct gv_activities row) {
    int64_t merge_ns = gv_thinned() ? THINNED_MERGE_NS : MERGE_NS;
    if (row.kind == GV_ACTIVITY_STEP) gv_thin_step(row.start_ns + row.duration_ns);
    size_t index = 0;
    while (index < open_count && !same_series(&open_rows[index], &row)) index++;
    if (index < open_count) {
        struct gv_activities *open = &open_rows[index];
        int64_t duration_ns = row.start_ns + row.duration_ns - open->start_ns;
        if (row.kind != GV_ACTIVITY_STEP && row.start_ns >= open->start_ns + open->duration_ns && duration_ns <= merge_ns) {
            open->duration_ns = duration_ns;
            open->busy_ns += row.busy_ns;
            open->bytes += row.bytes;
            open->calls += row.calls;
            return;
        }
        close_row(index);
    }
    if (open_count == OPEN_ROWS) close_row(0);
    open_rows[open_count++] = row;
}

void gv_drain_activities(bool all) {
    uint64_t end = GV_LOAD(tail, relaxed), position = end;
    while (queue && GV_LOAD(queue[end % QUEUE_ENTRIES].filled, acquire) == end + 1) end++;
    if (position != end) gv_clock_anchor();
    for (; position != end; position++) {
        struct gv_activities row = row_of(&queue[position % QUEUE_ENTRIES]);
        GV_STORE(tail, position + 1, release);
        add_row(row);
    }
    while (all && open_count) close_row(0);
    if (atomic_exchange(&overflowed, false))
        gv_warn("some file calls or pauses are not recorded: they came faster than the trace was written.");
}
