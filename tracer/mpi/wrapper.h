/* Turns a line of the table into MPI_X and PMPI_X. Fortran bindings call either, so both are
 * exported, and only the outermost of nested calls is recorded. Each passes on to the next definition
 * of its own name, so another profiling tool still gets its calls. */
#pragma once
#include <errno.h>
#include <stdlib.h>

#include "core/spin.h"
#include "failures/hooks.h"
#include "waits.h"

STEP void call_begin(struct call *call, word *scratch, enum form form, bool large) {
    *call = (struct call){.types_freed = __atomic_load_n(&types_freed, __ATOMIC_RELAXED), .peer = GV_PEER_NONE, .form = form,
                          .large = large, .scratch = scratch};
}

STEP bool passes_through(const void *frame) { return !mpi.family || gv_passing_through_at(frame); }

/* Only where passes_through is false. */
STEP void call_enter(struct call *call, const struct gv_function *function, void *site, void *frame) {
    call->thread = GV_UNLIKELY(!gv_self) ? gv_attach_thread() : gv_self;
    if (call->thread) gv_enter_thread(call->thread, function, site, call->comm_id, call->peer);
    if (call->thread && call->sized) gv_show_size(call->thread, call->items, call->item_bytes);
    if (call->flush) gv_flush();
    if (call->thread) gv_watch_frame(call->thread, frame, site);
}

/* True if the call's operations are to be recorded. */
STEP bool call_returned(struct call *call, int result) {
    if (call->thread) gv_returned(call->thread);
    call->errno_address = GV_UNLIKELY(!call->thread) ? &errno : call->thread->errno_address;
    call->saved_errno = *call->errno_address;
    if (!call->thread) return false;
    gv_unwatch_frame(call->thread);
    if (GV_UNLIKELY(result != 0)) {
        word statuses = call->status_per_request ? call->status : 0;
        if (call->watched) completed_despite_error(call->thread, call->request, call->watched, call->count, statuses);
        return false;
    }
    if (GV_UNLIKELY(call->unresolved)) {
        call->comm = resolve_object(call->handle, call->adoptable);
        call->comm_id = call->comm->id;
        call->peer = comm_peer(call->comm, call->rank);
    }
    return true;
}

GV_INLINE bool call_holds_comm(const struct call *call) { return call->comm && call->comm != world_comm; }

GV_INLINE void call_release(struct call *call) {
    if (call_holds_comm(call)) comm_release(call->comm);
    if (GV_UNLIKELY(call->heap)) free(call->heap);
}

STEP void call_leave(struct call *call) {
    call_release(call);
    if (call->thread && call->found_nothing)
        gv_leave_failed_poll(call->thread);
    else if (call->thread)
        gv_leave(call->thread);
    if (call->flush) gv_flush();
    *call->errno_address = call->saved_errno;
}

/* Enters a poll, and returns whether the thread spins on it. */
GV_INLINE bool poll_enter(struct call *call, const struct gv_function *function, void *site, void *frame) {
    if ((call->thread = gv_enter_spin(function, site, frame, call->comm_id, call->peer))) {
        gv_watch_frame(call->thread, frame, site);
        return true;
    }
    call_enter(call, function, site, frame);
    if (call->thread) gv_offer_spin(call->thread, function, site, frame);
    return false;
}

GV_INLINE void poll_leave_spin(struct call *call) {
    gv_unwatch_frame(call->thread);
    if (GV_UNLIKELY(call->heap || call_holds_comm(call))) {
        int saved_errno = *call->thread->errno_address;
        call_release(call);
        *call->thread->errno_address = saved_errno;
    }
    gv_leave_spin(call->thread);
}

/* clang-format off */
#define CALLER __builtin_return_address(0), __builtin_frame_address(0)
#define LIST(...) __VA_ARGS__
#define WORDS(...) PICK(__VA_ARGS__, W13, W12, W11, W10, W9, W8, W7, W6, W5, W4, W3, W2, W1, )(__VA_ARGS__)
#define PICK(a, b, c, d, e, f, g, h, i, j, k, l, m, picked, ...) picked
#define W1(a) word a
#define W2(a, ...) word a, W1(__VA_ARGS__)
#define W3(a, ...) word a, W2(__VA_ARGS__)
#define W4(a, ...) word a, W3(__VA_ARGS__)
#define W5(a, ...) word a, W4(__VA_ARGS__)
#define W6(a, ...) word a, W5(__VA_ARGS__)
#define W7(a, ...) word a, W6(__VA_ARGS__)
#define W8(a, ...) word a, W7(__VA_ARGS__)
#define W9(a, ...) word a, W8(__VA_ARGS__)
#define W10(a, ...) word a, W9(__VA_ARGS__)
#define W11(a, ...) word a, W10(__VA_ARGS__)
#define W12(a, ...) word a, W11(__VA_ARGS__)
#define W13(a, ...) word a, W12(__VA_ARGS__)

/* Opens the body that both spellings share, with `real` as the function to pass on to. */
#define EXPORT_BOTH(id, arguments)                                                                      \
    static struct symbol symbol_##id IN_SYMBOL_SECTION = {"PMPI_" #id, {NULL, NULL}};                   \
    __attribute__((noinline)) static int wrap_##id(WORDS arguments, enum spelling, void *, void *);     \
    GV_EXPORT int MPI_##id(WORDS arguments) {                                                           \
        return wrap_##id(LIST arguments, SPELLED_MPI, CALLER);                                          \
    }                                                                                                   \
    GV_EXPORT int PMPI_##id(WORDS arguments) {                                                          \
        return wrap_##id(LIST arguments, SPELLED_PMPI, CALLER);                                         \
    }                                                                                                   \
    static int wrap_##id(WORDS arguments, enum spelling spelling, void *site, void *frame) {            \
        int (*real)(WORDS arguments) = __atomic_load_n(&symbol_##id.next[spelling], __ATOMIC_ACQUIRE);  \
        if (GV_UNLIKELY(!real) && !(real = library_resolve(&symbol_##id, spelling, site)))              \
            return library_lacks(&symbol_##id);

/* The two ways to pass a call on. */
#define PASS_ON(arguments)                                                                              \
    call_enter(c, &function, site, frame);                                                              \
    int result = real arguments
#define PASS_POLL_ON(arguments, found)                                                                  \
    bool spins = poll_enter(c, &function, site, frame);                                                 \
    int result = real arguments;                                                                        \
    if (spins && result == 0 && !(found)) return poll_leave_spin(c), 0

#define WRAP(id, name, kind, form, large, arguments, before, after, untraced)                           \
    WRAP_WITH(PASS_ON(arguments), id, name, kind, form, large, arguments, before, after, untraced)
#define WRAP_WITH(pass_on, id, name, kind, form, large, arguments, before, after, untraced)             \
    EXPORT_BOTH(id, arguments)                                                                          \
        static const struct gv_function function = {"MPI_" #name, GV_KIND_##kind, NULL};                \
        if (GV_UNLIKELY(passes_through(frame))) {                                                       \
            untraced;                                                                                   \
            return real arguments;                                                                      \
        }                                                                                               \
        word scratch[SCRATCH_WORDS];                                                                    \
        struct call storage, *c = &storage;                                                             \
        call_begin(c, scratch, FORM_##form, large);                                                     \
        before;                                                                                         \
        pass_on;                                                                                        \
        if (call_returned(c, result)) {                                                                 \
            after;                                                                                      \
        }                                                                                               \
        call_leave(c);                                                                                  \
        return result;                                                                                  \
    }

/* A call that is not recorded, but of which we must know. */
#define OBSERVED(name, arguments, before) EXPORT_BOTH(name, arguments) (void)frame; before; return real arguments; }

/* A form appends the arguments that make a request. */
#define BLOCKING(id, name, kind, large, arguments, before, after)                                       \
    WRAP(id, name, kind, BLOCKING, large, arguments, before, after, )
#define IMMEDIATE(id, name, kind, large, arguments, before, after)                                      \
    WRAP(id, name, kind, IMMEDIATE, large, (LIST arguments, request), c->request = request; before, after, )
#define PERSISTENT(id, name, kind, large, arguments, before, after)                                     \
    WRAP(id, name, kind, PERSISTENT, large, (LIST arguments, request), c->request = request; before, after, )

/* A call that may find nothing. `after` runs only if `found` holds. */
#define POLLING(name, kind, arguments, before, found, after)                                            \
    WRAP_WITH(PASS_POLL_ON(arguments, found), name, name, kind, BLOCKING, false, arguments, before,     \
              if (found) { after; } else c->found_nothing = true;                                       \
              if (spins) gv_end_spin(c->thread), )

#define ON(comm) on_comm(c, comm, NO_RANK)
#define SIZE(count, type) with_size(c, count, type)
#define KEEP_STATUS status = keep_status(c, status)
#define IS_SET(flag) (*(const int *)(flag) != 0)
#define FOUND(condition) c->found_nothing = !(condition)

/* CALL_C also exports the large-count form, X_c, which is recorded as X. */
#define CALL(form, name, kind, arguments, before, after) form(name, name, kind, false, arguments, before, after)
#define CALL_C(form, name, kind, arguments, before, after)                                              \
    form(name, name, kind, false, arguments, before, after) form(name##_c, name, kind, true, arguments, before, after)
/* clang-format on */
