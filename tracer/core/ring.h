/* The hand-over between a thread and the writer. The thread fills one part of a circular buffer while the
 * writer drains the other. Each side stores only its own position, so neither ever waits. */
#pragma once
#include "core/base.h"

/* A call's slot comes after all that belongs to it, and `head` moves only past whole calls. */
enum gv_slot_type {
    GV_SLOT_CALL,      /* small: node; values: entry and return in ticks, work */
    GV_SLOT_OPERATION, /* detail: role; small: comm; values: peer, tag, bytes */
    GV_SLOT_END,       /* detail: role; small: request_thread; values: peer and tag in halves, request_back, bytes */
    GV_SLOT_POLLS,     /* small: node; values: count, ticks inside them, the tick when they ended */
    GV_SLOT_SAMPLE,    /* detail: 1 at the return; small: cpu; values: span, CPU and queue time */
    GV_SLOT_EVENTS,    /* follows a sample; detail, small: ticks of the chain and the reference loop; values: sleeps, minor faults, gv_pack_faults */
    GV_SLOT_COUNTERS,  /* detail: the first counter's index; values: three counters */
    GV_SLOT_THREAD,    /* small: the number of the thread that has the buffer from here on */
};

struct gv_slot {
    uint16_t type, detail;
    int32_t small;
    int64_t values[3];
};

/* Major faults share a value with the ticks of the probe of memory. */
GV_INLINE int64_t gv_pack_faults(int64_t major_faults, int64_t memory_ticks) { return gv_least(memory_ticks, INT32_MAX) << 32 | (uint32_t)major_faults; }
GV_INLINE int64_t gv_major_faults_of(const struct gv_slot *events) { return (int32_t)events->values[2]; }
GV_INLINE int64_t gv_memory_ticks_of(const struct gv_slot *events) { return events->values[2] >> 32; }

#define GV_MAX_CALL_OPERATIONS 65536

/* The call that has not returned. `enter` is 0 if there is none, and is stored last. */
struct gv_pending {
    _Atomic int64_t enter;
    _Atomic uint32_t thread, node;
    _Atomic int32_t comm, peer;
    /* The size of its buffer, if `sized_enter` equals `enter`. An item's size is 0 where it is not known yet. */
    _Atomic int64_t items, item_bytes, sized_enter;
};

/* Where the writer stands in a thread's calls. */
struct gv_drained {
    uint32_t thread, node;
    int64_t exit_ns, operations;
};

struct gv_ring {
    struct gv_slot *slots;
    uint64_t capacity; /* a power of two; positions count on for ever */
    _Atomic uint64_t head;
    struct gv_pending pending;
    _Alignas(64) _Atomic uint64_t tail;
    struct gv_drained drained;
};

/* Waking the writer well before the buffer is half full leaves it several time slices to get a core. */
static inline uint64_t gv_wake_slots(const struct gv_ring *ring) { return ring->capacity / 8; }

/* These turn the calls up to `head` into chunks, and are for the writer only. */
void gv_drain(struct gv_ring *ring, uint64_t head);
/* `ordinals` has those of the last `count` operations, each at its number modulo that count. */
void gv_drain_window(struct gv_ring *ring, uint64_t head, const int64_t *ordinals, size_t count);
