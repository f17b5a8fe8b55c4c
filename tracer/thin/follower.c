#include "thin/follower.h"

#include <stdlib.h>
#include <string.h>

#include "core/fork.h"
#include "core/thread.h"
#include "device/hooks.h"
#include "thin/channels.h"
#include "thin/device.h"
#include "thin/passes.h"

static struct gv_follower *followers[GV_MAX_THREADS];
static size_t follower_count;
static int64_t summed_calls;
static uint8_t classes[1 << GV_NODE_BITS]; /* by node */
static struct gv_rhythm rhythms[1 << 16];  /* the same, of the main thread */

/* Most requests end soon. They wait here, by their number, until another needs the place or their thread's turn ends. */
#define RECENT_REQUESTS 64
static struct gv_open_request recent[RECENT_REQUESTS];
static uint64_t recent_taken;

GV_AFTER_FORK { follower_count = recent_taken = summed_calls = 0; }

int64_t gv_summed_calls(void) { return summed_calls; }

struct gv_follower *gv_follower_at(size_t index) { return index < follower_count ? followers[index] : NULL; }

static void find_new_threads(void) {
    for (struct gv_thread *thread; (thread = gv_thread_at(follower_count));) {
        struct gv_follower *follower = calloc(1, sizeof *follower);
        if (!follower) return;
        follower->ring = &thread->ring;
        follower->index = follower_count;
        follower->position = follower->unwritten = GV_LOAD(thread->ring.tail, relaxed);
        followers[follower_count++] = follower;
    }
}

static GV_COLD enum gv_call_class classify(uint32_t node) {
    const char *name;
    enum gv_kind kind = gv_node_kind(node, &name);
    bool of_mpi = !strncmp(name, "MPI_", 4);
    if (kind == GV_KIND_LAUNCH) return gv_device_call_rests(name) ? GV_CLASS_RESTING_LAUNCH : GV_CLASS_LAUNCH;
    if (kind == GV_KIND_WAIT && !of_mpi) return GV_CLASS_DEVICE_WAIT;
    static const enum gv_call_class by_kind[GV_KIND_COMM_KERNEL + 1] = {
        [GV_KIND_IO] = GV_CLASS_IO,       [GV_KIND_POLL] = GV_CLASS_POLL,     [GV_KIND_SETUP] = GV_CLASS_SETUP,
        [GV_KIND_LOST] = GV_CLASS_LOST, [GV_KIND_REGION] = GV_CLASS_REGION};
    return by_kind[kind] ? by_kind[kind] : GV_CLASS_COMM;
}

GV_INLINE void begin_transfer(struct gv_follower *follower, const struct gv_slot *slot, const struct gv_slot *call, bool summed) {
    uint64_t number = follower->operations++;
    int64_t *ordinal = &follower->ordinals[number % GV_WINDOW_SLOTS];
    int32_t peer = slot->values[0], tag = slot->values[1], role = slot->detail;
    if (GV_UNLIKELY(role > GV_ROLE_POST_OTHER)) {
        *ordinal = 0;
        if (role == GV_ROLE_LOST && summed) gv_count(GV_TOTAL_LOST, 0, 0, slot->values[1], 0);
        if (role == GV_ROLE_LOST) gv_channels.uncounted |= peer != GV_ALL_COUNTED;
        else gv_number_transfers(role - GV_ROLE_SKIPPED_SEND + GV_ROLE_SEND, slot->small, peer, tag, slot->values[2]);
        return;
    }
    bool posted = role >= GV_ROLE_POST_SEND;
    role = ((role - 1) & 3) + 1;
    *ordinal = gv_number_transfers(role, slot->small, peer, tag, 1);
    if (summed && role != GV_ROLE_RECEIVE) follower->slicer.row.sent_bytes += slot->values[2];
    if (!posted) {
        if (summed) gv_count(GV_TOTAL_TRANSFERS, 0, call->small, 1, slot->values[2]);
        return;
    }
    size_t place = number % RECENT_REQUESTS;
    if (GV_UNLIKELY(recent_taken >> place & 1)) gv_keep_request(&recent[place]);
    recent_taken |= UINT64_C(1) << place;
    recent[place] = (struct gv_open_request){gv_request_key(follower->thread, number), *ordinal, slot->values[2], call->values[0],
                                             call->small, follower->index, role, slot->small, peer, tag};
}

/* A wildcard's channel is known only at its end. Its post gets the ordinal, if that can still go into a window. */
static void number_wildcard(const struct gv_open_request *request, uint32_t thread, uint64_t number, int32_t peer, int32_t tag) {
    int64_t ordinal = gv_number_transfers(GV_ROLE_RECEIVE, request->comm, peer, tag, 1);
    struct gv_follower *poster = followers[request->follower];
    if (poster->thread == thread && poster->operations - number <= GV_WINDOW_SLOTS) poster->ordinals[number % GV_WINDOW_SLOTS] = ordinal;
}

GV_INLINE void end_transfer(struct gv_follower *follower, const struct gv_slot *slot, const struct gv_slot *call, bool summed) {
    uint64_t own = follower->operations++, number = own - slot->values[1], place = number % RECENT_REQUESTS;
    uint32_t thread = follower->thread + slot->small;
    follower->ordinals[own % GV_WINDOW_SLOTS] = 0;
    uint64_t key = gv_request_key(thread, number);
    bool is_recent = recent_taken >> place & 1 && recent[place].key == key;
    struct gv_open_request *request = is_recent ? &recent[place] : gv_entry_find(&gv_channels.requests, sizeof *request, key);
    if (!request) return;
    bool completed = slot->detail == GV_ROLE_COMPLETE, received = completed && request->role == GV_ROLE_RECEIVE;
    int64_t bytes = received ? slot->values[2] : request->bytes;
    if (GV_UNLIKELY(slot->detail == GV_ROLE_CANCELLED)) {
        gv_number_transfers(request->role, request->comm, request->peer, request->tag, -1);
        bytes = 0;
    } else if (received && GV_UNLIKELY(request->peer == GV_PEER_ANY || request->tag == GV_TAG_ANY)) {
        number_wildcard(request, thread, number, slot->values[0] >> 32, (int32_t)slot->values[0]);
    }
    if (summed) gv_count(GV_TOTAL_TRANSFERS, completed && request->post_tick != call->values[0] ? call->small : 0, request->node, 1, bytes);
    if (is_recent) recent_taken &= ~(UINT64_C(1) << place);
    else gv_entry_remove(&gv_channels.requests, sizeof *request, request);
}

/* What is the same for all calls of a round. */
struct round {
    struct gv_clock_span span;
    int64_t other_share_ns, rested_tick;
};

GV_INLINE void sum_call(struct gv_follower *follower, const struct gv_slot *call, int64_t enter_ns, int64_t exit_ns,
                        enum gv_call_class class, const struct gv_readings *readings, const struct round *round) {
    struct gv_slicer *slicer = &follower->slicer;
    if (GV_UNLIKELY(!follower->exit_ns)) gv_start_slices(slicer, follower->thread, follower->progress_ns = follower->exit_ns = enter_ns);
    if (class != GV_CLASS_POLL) {
        slicer->row.pause_ns = gv_most(slicer->row.pause_ns, exit_ns - follower->progress_ns);
        follower->progress_ns = exit_ns;
    }
    /* Launches are seen only in windows now, so they count as a part of the gap there too. */
    if (GV_UNLIKELY(class == GV_CLASS_RESTING_LAUNCH && call->values[0] >= round->rested_tick)) {
        gv_slice(slicer, exit_ns - slicer->end_ns, 0, class, readings);
        return;
    }
    gv_slice(slicer, enter_ns - slicer->end_ns, exit_ns - enter_ns, class, readings);
    uint64_t key = follower->last_edge = gv_edge_key(follower->thread, follower->node, call->small);
    struct gv_edge *edge = gv_begin_pass(key, enter_ns - follower->exit_ns, exit_ns - enter_ns, exit_ns);
    if (edge) {
        edge->work += call->values[2];
        edge->polls = class == GV_CLASS_POLL;
        edge->call = 1 + (follower->calls += !edge->polls);
        if (GV_UNLIKELY(edge->count == 1)) edge->first_call = edge->call;
        if (!follower->thread) {
            edge->quick += gv_is_quick(&edge->rhythm, exit_ns);
            edge->quick_calls += gv_is_quick(&rhythms[call->small % GV_LENGTH(rhythms)], exit_ns);
        }
        if (GV_UNLIKELY(readings)) {
            const struct gv_sampled *gap = &readings->in_gap;
            edge->off_ns += gv_least(gap->queue_ns + gap->stolen_ns + gap->asleep_ns, enter_ns - follower->exit_ns);
            edge->counted += readings->counters[0];
            edge->counted_gaps += readings->counted;
        }
        gv_end_pass(edge, follower->thread ? round->other_share_ns : GV_MAIN_SHARE_NS);
    }
    if (!(follower->polls = class == GV_CLASS_POLL)) follower->progress_edge = key, summed_calls += class != GV_CLASS_RESTING_LAUNCH;
    follower->node = call->small;
    follower->exit_ns = exit_ns;
}

static GV_COLD void begin_thread(struct gv_follower *follower, uint32_t thread) {
    if (gv_thinned()) gv_flush_last_calls(follower);
    follower->thread = thread;
    follower->node = follower->operations = follower->calls = follower->exit_ns = follower->last_edge = follower->progress_edge = follower->polls = 0;
    follower->slicer = (struct gv_slicer){0};
    follower->unwritten = ++follower->position;
}

/* The slot of the next call, whose other slots lie before it; or `head`. */
GV_INLINE uint64_t next_call(struct gv_follower *follower) {
    const struct gv_slot *slots = follower->ring->slots;
    uint64_t mask = follower->ring->capacity - 1, at = follower->position;
    for (; at != follower->head && slots[at & mask].type != GV_SLOT_CALL; at++)
        if (GV_UNLIKELY(slots[at & mask].type == GV_SLOT_THREAD)) begin_thread(follower, slots[at & mask].small);
    return at;
}

/* `summed` is a constant, so that counting alone, before the trace is thinned, stays cheap. */
GV_INLINE void follow(struct gv_follower *follower, int64_t until, struct round *round, bool summed) {
    const struct gv_slot *slots = follower->ring->slots;
    const uint64_t mask = follower->ring->capacity - 1;
    struct gv_clock_span span = round->span; /* a copy, which no store can change */
    for (uint64_t end; (end = next_call(follower)) != follower->head && slots[end & mask].values[1] <= until; follower->position = end + 1) {
        const struct gv_slot *call = &slots[end & mask];
        __builtin_prefetch(call + 32);
        int64_t enter_ns = 0, exit_ns = 0;
        enum gv_call_class class = GV_CLASS_UNKNOWN;
        if (summed) {
            /* Ticks of two cores, or two anchors, may disagree by a few ns; time never runs backwards here. */
            uint64_t enter = call->values[0] - span.first_tick, exit = call->values[1] - span.first_tick;
            enter_ns = span.first_ns + gv_ticks_to_ns(&span, enter), exit_ns = span.first_ns + gv_ticks_to_ns(&span, exit);
            if (GV_UNLIKELY(enter > exit || exit > (uint64_t)(span.last_tick - span.first_tick) || enter_ns < follower->slicer.end_ns)) {
                enter_ns = gv_most(gv_tick_to_ns(&round->span, call->values[0]), follower->slicer.end_ns);
                exit_ns = gv_most(gv_tick_to_ns(&round->span, call->values[1]), enter_ns);
                span = round->span;
            }
            if (GV_UNLIKELY(!(class = classes[call->small]))) class = classes[call->small] = classify(call->small);
        }
        bool counted = summed && !(class == GV_CLASS_RESTING_LAUNCH && call->values[0] >= round->rested_tick), began_run = false;
        struct gv_readings storage, *readings = NULL;
        for (uint64_t at = follower->position; at != end; at++) {
            const struct gv_slot *slot = &slots[at & mask];
            if (slot->type == GV_SLOT_OPERATION) {
                begin_transfer(follower, slot, call, counted);
            } else if (slot->type == GV_SLOT_END) {
                end_transfer(follower, slot, call, summed);
            } else if (slot->type == GV_SLOT_POLLS) {
                follower->ordinals[follower->operations++ % GV_WINDOW_SLOTS] = 0;
                /* The run itself is a pass of its first node. */
                if (summed) gv_count(GV_TOTAL_POLLS, 0, slot->small, slot->values[0] - !began_run, 0);
                began_run = true;
            } else if (summed) {
                if (!readings) *(readings = &storage) = (struct gv_readings){0};
                if (slot->type == GV_SLOT_SAMPLE) gv_read_sample(slot, &slots[++at & mask], exit_ns - enter_ns, readings);
                else gv_read_counters(slot, readings);
            }
        }
        if (summed) sum_call(follower, call, enter_ns, exit_ns, class, readings, round);
    }
}

/* Threads may share a channel, or end each other's requests, so their calls are merged by time. */
void gv_follow_until(int64_t tick) {
    find_new_threads();
    int64_t others = 0;
    for (size_t i = 0; i < follower_count; i++) {
        followers[i]->head = GV_LOAD(followers[i]->ring->head, acquire);
        others += i && followers[i]->head != followers[i]->position;
    }
    struct round round = {.other_share_ns = GV_OTHER_SHARE_NS * gv_most(others, 1), .rested_tick = gv_rested_tick()};
    for (;;) {
        struct gv_follower *first = NULL;
        int64_t first_tick = tick, second_tick = tick;
        for (size_t i = 0; i < follower_count; i++) {
            uint64_t call = next_call(followers[i]);
            if (call == followers[i]->head) continue;
            int64_t exit = followers[i]->ring->slots[call & (followers[i]->ring->capacity - 1)].values[1];
            if (exit <= first_tick) second_tick = first_tick, first_tick = exit, first = followers[i];
            else second_tick = gv_least(second_tick, exit);
        }
        if (!first) return;
        if (gv_thinned()) follow(first, second_tick, &round, true);
        else follow(first, second_tick, &round, false);
        for (; recent_taken; recent_taken &= recent_taken - 1) gv_keep_request(&recent[__builtin_ctzll(recent_taken)]);
    }
}

void gv_flush_last_calls(struct gv_follower *follower) {
    gv_close_slice(&follower->slicer);
    if (follower->progress_edge) gv_flush_edge(gv_entry_find(&gv_edges, sizeof(struct gv_edge), follower->progress_edge));
    if (follower->last_edge) gv_flush_edge(gv_entry_find(&gv_edges, sizeof(struct gv_edge), follower->last_edge));
}
