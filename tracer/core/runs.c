/* Rows that stand for many calls: failed polls, and the calls that found the buffer full. */
#include "core/thread.h"
#include "core/wakeup.h"

void gv_close_polls(struct gv_thread *thread) {
    for (int i = 0; i < thread->polls.count; i++) {
        const struct gv_polled *polled = &thread->polled[i];
        gv_put(thread, (struct gv_slot){GV_SLOT_POLLS, 0, gv_poll_node(polled->node),
                                        {polled->count, polled->ticks, thread->polls.exit}});
    }
    thread->operations += thread->polls.count;
    thread->polls.count = 0;
    thread->spin.open = false;
    gv_commit(thread, gv_poll_node(thread->polled[0].node), thread->polls.enter, thread->polls.exit);
}

static void close_loss(struct gv_thread *thread) {
    int32_t counted = gv_put_skipped(thread, gv_free_slots(thread) - 2) ? GV_ALL_COUNTED : GV_PEER_NONE;
    gv_put(thread, (struct gv_slot){GV_SLOT_OPERATION, GV_ROLE_LOST, 0, {counted, thread->lost.count, 0}});
    thread->operations++;
    thread->lost.count = 0;
    gv_commit(thread, gv_lost_node(), thread->lost.enter, thread->lost.exit);
}

/* Allows up to `most` further operations, if the buffer has room for them. */
static void set_limit(struct gv_thread *thread, uint64_t most) {
    uint64_t room = gv_free_slots(thread);
    room = room > GV_RESERVED_SLOTS ? room - GV_RESERVED_SLOTS : 0;
    thread->limit = thread->cursor + (room < most ? room : most);
}

void gv_check_room(struct gv_thread *thread) {
    uint64_t capacity = thread->ring.capacity, room = gv_free_slots(thread);
    /* A call starts only with room for thousands of operations. Recording resumes with more than that,
     * so that an overload leaves a few long holes between usable stretches. */
    bool losing = room < (thread->losing ? capacity / 2 : capacity / 16);
    if (thread->cursor >= thread->next_wake || (losing && !thread->losing)) {
        GV_PROTECT_CALLER;
        thread->next_wake = thread->cursor + gv_wake_slots(&thread->ring);
        gv_writer_wake();
    }
    thread->losing = losing;
    if (losing) {
        if (thread->polls.count) gv_close_polls(thread);
        thread->attention = thread->limit = 0;
        return;
    }
    if (thread->lost.count) close_loss(thread);
    thread->attention = thread->cursor + capacity / 64;
    set_limit(thread, GV_MAX_CALL_OPERATIONS);
}

bool gv_extend_limit(struct gv_thread *thread) {
    if (thread->losing) return false;
    uint64_t used = thread->cursor - GV_LOAD(thread->ring.head, relaxed);
    set_limit(thread, used < GV_MAX_CALL_OPERATIONS ? GV_MAX_CALL_OPERATIONS - used : 0);
    if (thread->cursor < thread->limit) return true;
    gv_warn("a call started or completed more requests than fit in the buffer (at most %d); the rest of them are "
            "not recorded.", GV_MAX_CALL_OPERATIONS);
    return false;
}

void gv_settle(struct gv_thread *thread) {
    if (thread->polls.count) gv_close_polls(thread);
    if (thread->lost.count && gv_free_slots(thread) >= 2) close_loss(thread);
}
