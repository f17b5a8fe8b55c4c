/* Whether a launch finds its stream free. If so, and the GPU runs nothing of this process, a late start is somebody
 * else's doing.
 *
 * A hold is a wait that leaves no record. It can reach other streams, through events, the default stream or a shared
 * hardware queue. So after each hold, the first launch on every stream proves nothing. Later ones queue behind that
 * launch, which has a record. */
#include "device/streams.h"

#include "core/state.h"

#define MARK_BITS 8

static _Atomic uint64_t holds;
static _Atomic bool events_may_be_foreign, graphs_may_wait;
static _Atomic uintptr_t first_context;
static _Atomic int captures;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mark {
    uint64_t key, holds; /* how many there had been at the stream's last launch */
    bool held;
} marks[1 << MARK_BITS];

/* A stream that displaces another's mark starts as one that has never launched. */
static struct mark *mark_of(struct gv_stream stream) {
    uint64_t key = gv_hash(0, stream.handle);
    /* Each GPU has a default stream, and each thread may have. */
    if (stream.handle == GV_DEFAULT_STREAM) key = gv_hash(gv_hash(key, stream.context), (uintptr_t)pthread_self());
    struct mark *mark = &marks[key >> (64 - MARK_BITS)];
    if (mark->key != key) *mark = (struct mark){.key = key};
    return mark;
}

static void note_context(uintptr_t context) {
    uintptr_t first = GV_LOAD(first_context, relaxed);
    if (!context || first == context) return;
    if (first || (!atomic_compare_exchange_strong(&first_context, &first, context) && first != context)) gv_foreign_event_opened();
}

void gv_stream_held(struct gv_stream stream) {
    if (!gv_tracing()) return;
    if (gv_capturing()) gv_graph_may_wait();
    pthread_mutex_lock(&lock);
    holds++;
    if (stream.handle) mark_of(stream)->held = true;
    pthread_mutex_unlock(&lock);
}

void gv_stream_awaits_event(struct gv_stream stream) {
    note_context(stream.context);
    /* An event of the process's own may lie behind a hold. */
    if (GV_LOAD(events_may_be_foreign, relaxed) || GV_LOAD(holds, relaxed)) gv_stream_held(stream);
}

void gv_foreign_event_opened(void) { GV_STORE(events_may_be_foreign, true, relaxed); }

void gv_graph_may_wait(void) { graphs_may_wait = true; }

void gv_stream_capture(bool begins) {
    if (begins) captures++;
    else if (captures > 0) captures--;
}

bool gv_capturing(void) { return GV_LOAD(captures, relaxed) > 0; }

static GV_COLD enum gv_stream_state state_after_holds(struct gv_stream stream) {
    if (!stream.handle) return GV_STREAM_UNKNOWN;
    pthread_mutex_lock(&lock);
    struct mark *mark = mark_of(stream);
    enum gv_stream_state state = mark->held ? GV_STREAM_WAITED : mark->holds == holds ? GV_STREAM_FREE : GV_STREAM_UNKNOWN;
    /* A launch that is captured never runs, so it leaves the mark to the next. */
    if (!gv_capturing()) mark->holds = holds, mark->held = false;
    pthread_mutex_unlock(&lock);
    return state;
}

enum gv_stream_state gv_stream_state_at(const struct gv_device_call *call) {
    note_context(call->stream.context);
    enum gv_stream_state state = GV_LOAD(holds, relaxed) ? state_after_holds(call->stream) : GV_STREAM_FREE;
    if (!call->is_graph || state != GV_STREAM_FREE) return state;
    return graphs_may_wait ? GV_STREAM_UNKNOWN : GV_STREAM_GRAPH;
}
