/* What the core keeps for a thread that records. When the thread ends, the next new one takes it over. */
#pragma once
#include "core/clock.h"
#include "core/counters.h"
#include "core/ring.h"
#include "core/scheduler.h"
#include "core/sites.h"
#include "core/skipped.h"
#include "core/state.h"

#define GV_MAX_THREADS 1024 /* at one time */
#define GV_MAX_POLLED_NODES 8
#define GV_MAX_REGION_DEPTH 64
#define GV_GAP_MEMORY 8192
/* Beyond the limit of operations: enough for a run of polls, two samples, counters, the call and a loss. */
#define GV_RESERVED_SLOTS 32

/* Calls that become one row: failed polls, or lost calls. Times are ticks. */
struct gv_run {
    int64_t enter, exit;
    int64_t count; /* distinct nodes of polls, or lost calls; 0 if no run is open */
};

/* The poll that the thread may be spinning on; see spin.h. */
struct gv_spin {
    bool open; /* the open run is of this poll alone, and quick enough */
    const struct gv_function *function;
    void *return_address, *frame;
    uint32_t node, quick_polls;
    uint32_t unclocked; /* polls since the last one that read the clock, this one included */
    int64_t poll_ticks; /* of the last one that was timed */
};

struct gv_thread {
    bool inside, losing;
    uint32_t number, node;
    int64_t enter, exit, sample_due; /* ticks */
    uint64_t cursor;                 /* the next free slot */
    uint64_t attention;              /* a call that starts at this slot or later first looks at the writer */
    uint64_t limit;                  /* operations stay below this slot */
    uint64_t next_wake;
    int64_t operations;
    const char *region;
    int64_t work;
    void *const *frame; /* of the wrapper that is inside the real call, if its source tells; else NULL */
    void *frame_return;
    int *errno_address;
    int64_t thrown; /* when an exception left the call, if its source tells; else 0 */
    uintptr_t stack_low, stack_bytes;

    struct gv_run polls, lost;
    struct gv_spin spin;
    struct gv_polled {
        uint32_t node;
        int64_t count, ticks;
    } polled[GV_MAX_POLLED_NODES];

    struct gv_usage usage;
    int64_t chain_due; /* ticks */
    int64_t calm_samples; /* since it was last without its core */
    struct gv_descriptor schedstat; /* only the first thread has it */
    int64_t booked_queue_ns;        /* how much of `seen_queue_ns` its samples hold */
    struct gv_counter_set counters;
    bool counting; /* `counted` holds the counters at the start of this gap */
    int64_t counted[GV_MAX_COUNTERS];
    uint32_t gap_kind;

    size_t region_depth;
    struct {
        const struct gv_region *region;
        int64_t work;
    } regions[GV_MAX_REGION_DEPTH];

    /* What follows outlives the thread. */
    struct gv_ring ring;
    size_t index;
    _Atomic bool attached;
    _Atomic int32_t tid;
    _Atomic int64_t seen_queue_ns; /* its waits for a core, as the writer has added them up */
    _Atomic int32_t open_file; /* the descriptor, plus 1, of the file call that it is in; or 0 */
    int32_t usual_gap[GV_GAP_MEMORY]; /* ticks, by the call before the gap; 0 if not yet known */
    struct gv_site_cache sites;
    struct gv_skipped skipped;
};

extern __thread struct gv_thread *gv_self __attribute__((tls_model("initial-exec")));
/* Set while a thread attaches, and for good if it could not. */
extern __thread bool gv_thread_barred __attribute__((tls_model("initial-exec")));

/* attach.c */
bool gv_threads_start(void);
struct gv_thread *gv_attach_thread(void);

/* threads.c */
/* A fresh state for the calling thread, or NULL. */
struct gv_thread *gv_claim_thread(void);
/* NULL past the last one. */
struct gv_thread *gv_thread_at(size_t index);
bool gv_any_thread_attached(void);

/* escape.c */
void gv_find_stack(struct gv_thread *thread);
/* For a thread that is `inside`: false, with that call ended, if an exception or longjmp has left it.
 * `frame` is that of the function which the program has just called, or NULL. */
bool gv_still_inside(struct gv_thread *thread, const void *frame);

/* The calling thread, or NULL if it is not to record now. */
GV_INLINE struct gv_thread *gv_free_thread(void) {
    if (GV_UNLIKELY(!gv_tracing())) return NULL;
    struct gv_thread *thread = gv_self;
    if (GV_UNLIKELY(!thread)) return gv_attach_thread();
    return GV_UNLIKELY(thread->inside) && gv_still_inside(thread, NULL) ? NULL : thread;
}

GV_INLINE struct gv_slot *gv_put(struct gv_thread *thread, struct gv_slot slot) {
    struct gv_slot *place = &thread->ring.slots[thread->cursor++ & (thread->ring.capacity - 1)];
    *place = slot;
    return place;
}

GV_INLINE uint64_t gv_free_slots(const struct gv_thread *thread) {
    return thread->ring.capacity - (thread->cursor - GV_LOAD(thread->ring.tail, acquire));
}

/* Hands the slots since the last call to the writer. */
GV_INLINE void gv_commit(struct gv_thread *thread, uint32_t node, int64_t enter, int64_t exit) {
    struct gv_slot *place = gv_put(thread, (struct gv_slot){GV_SLOT_CALL, 0, node, {enter, exit, thread->work}});
    __builtin_prefetch(place + 16, 1); /* harmless beyond the buffer's end */
    GV_STORE(thread->ring.head, thread->cursor, release);
}

/* record.c */
uint32_t gv_find_node(struct gv_thread *thread, const struct gv_function *function, void *return_address);
int64_t gv_sample_at_entry(struct gv_thread *thread);
/* Commits a call that ends a run of polls, takes a sample or is lost. */
void gv_commit_rarely(struct gv_thread *thread);
void gv_estimate_entry(struct gv_thread *thread);
/* In place of the end of a request, where that or its post is not recorded. */
void gv_skip_end(struct gv_thread *thread, enum gv_role role, struct gv_request request, int32_t peer, int32_t tag, int64_t bytes);

/* runs.c */
void gv_close_polls(struct gv_thread *thread);
/* Wakes the writer, and decides whether the call that starts now fits. */
void gv_check_room(struct gv_thread *thread);
/* Whether one more operation fits, now that the cursor has reached the limit. */
bool gv_extend_limit(struct gv_thread *thread);
/* Ends the open runs, so that a flush writes them too. */
void gv_settle(struct gv_thread *thread);

/* sampling.c */
void gv_sampling_start(struct gv_thread *thread);
void gv_sampling_stop(struct gv_thread *thread);
void gv_take_sample(struct gv_thread *thread, bool at_return);
void gv_count_gap_begin(struct gv_thread *thread, bool after_failed_poll);
void gv_count_gap_end(struct gv_thread *thread);
